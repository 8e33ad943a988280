// What the fault soaks share.
import { expect, onTestFinished } from 'vitest';
import { until } from './scenario.js';

export const HOT_KEYS = 3;

/** The members of one scenario. `options` are those of each worker. */
export class Group {
  members = [];
  stopped = [];
  recoveriesMs = [];

  constructor(s, name, options) {
    this.s = s;
    this.name = name;
    this.options = options;
  }

  start() {
    this.members.push(this.s.worker(this.options));
  }

  stop(index, signal) {
    const [worker] = this.members.splice(index, 1);
    const { length } = worker.events('listening');
    worker.signal(signal);
    // One that has only just been spawned has no handler for the signal yet.
    if (signal === 'SIGTERM' && length > 0) this.stopped.push(worker);
  }

  /** Waits until each partition has finished a record that was written after the heal. */
  async recover(healedAtMs, ends) {
    const idle = new Set(ends.keys());
    let lastAtMs = healedAtMs;
    let seen = this.s.history.read().findLastIndex(({ atMs }) => atMs < healedAtMs) + 1;
    const moving = () => {
      for (const events = this.s.history.read(); seen < events.length; seen++) {
        const { type, partition, offset, atMs } = events[seen];
        if (type === 'finish' && offset >= ends[partition] && idle.delete(partition)) lastAtMs = atMs;
      }
      return idle.size === 0;
    };
    await until(`every partition of ${this.name} to move`, moving);
    this.recoveriesMs.push(lastAtMs - healedAtMs);
    expect(this.members.map(({ status }) => status)).toEqual(this.members.map(() => undefined));
  }
}

/** Unlike Traffic, it goes on writing to the other partitions while one has no leader. */
export function steadyTraffic({ cluster: client, topic }, { perSecond = 200, hotEvery = 3, hotBytes = 500 } = {}) {
  const traffic = { sent: 0, unanswered: 0 };
  const timer = setInterval(() => {
    for (let i = 0; i < perSecond / 20; i++) {
      const sent = traffic.sent++;
      const hot = sent % hotEvery === 0;
      const key = Buffer.from(hot ? `hot${(sent / hotEvery) % HOT_KEYS}` : `k${sent % 500}`);
      traffic.unanswered++;
      client.send(
        { topic, key, value: hot ? Buffer.alloc(hotBytes) : key, headerBlock: Buffer.alloc(0) },
        () => traffic.unanswered--,
      );
    }
  }, 50);
  onTestFinished(() => clearInterval(timer));
  return () => (clearInterval(timer), until('the last acknowledgements', () => traffic.unanswered === 0));
}
