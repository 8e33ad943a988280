import type { Env } from '../config/environment.js';
import { complaintOf, throwIfRefused } from '../harness/complaints.js';
import type { HistoryFile } from '../harness/history.js';
import { recorderEnv } from '../harness/recorder.js';
import { overriding } from '../harness/user-settings.js';
import { WorkerHandle } from '../harness/worker-handle.js';

export interface Member {
  name: string;
  worker: WorkerHandle;
  instanceId: string | undefined;
  /** The group must give it a share, and it must not exit. */
  counted: boolean;
  /** The partitions that its hooks say it has. */
  owned: Set<number>;
}

/** The worker processes of one scenario, and what their history says of them so far. */
export class Fleet {
  readonly members: Member[] = [];
  readonly #env: Env;
  readonly #history: HistoryFile;
  /** By partition: the lowest unfinished offset, and those that finished above it. */
  readonly #progress = new Map<number, { next: number; ahead: Set<number> }>();
  #eventsRead = 0;

  constructor(env: Env, history: HistoryFile) {
    this.#env = env;
    this.#history = history;
  }

  start(instanceId: string | undefined, changes: Env = {}): Member {
    const name = `worker ${this.members.length + 1}`;
    const own = { KAFKA_GROUP_INSTANCE_ID: instanceId, ...recorderEnv(this.#history, name), ...changes };
    const worker = new WorkerHandle(overriding(this.#env, own));
    void worker.exited.then(() => this.#history.append({ type: 'died', member: name }));
    const member = { name, worker, instanceId, counted: true, owned: new Set<number>() };
    this.members.push(member);
    return member;
  }

  stop(member: Member, signal: NodeJS.Signals = 'SIGTERM'): Promise<number | string> {
    member.counted = false;
    const exited = member.worker.stop(signal);
    member.worker.signal('SIGCONT');
    return exited;
  }

  /** Reads on in the history. Throws when a worker that should be running is not. */
  update(): void {
    const events = this.#history.read();
    for (const event of events.slice(this.#eventsRead)) {
      if (event.type === 'finish') {
        const progress = this.#progress.get(event.partition) ?? { next: 0, ahead: new Set() };
        this.#progress.set(event.partition, progress);
        if (event.offset >= progress.next) progress.ahead.add(event.offset);
        while (progress.ahead.delete(progress.next)) progress.next++;
      } else if ('partitions' in event) {
        const owned = this.members.find(({ name }) => name === event.member)?.owned;
        for (const { partition } of event.partitions) owned?.[event.type === 'assigned' ? 'add' : 'delete'](partition);
      }
    }
    this.#eventsRead = events.length;
    for (const { name, worker } of this.members.filter(({ counted }) => counted)) {
      throwIfRefused(worker);
      if (worker.status !== undefined) throw new Error(`${name} exited with ${worker.status}${complaintOf(worker)}`);
    }
  }

  /** Every partition has one owner, and the shares are even. */
  isSettled(partitions: number): boolean {
    const shares = this.members.filter(({ counted }) => counted).map(({ owned }) => [...owned]);
    const sizes = shares.map(({ length }) => length);
    const all = shares.flat();
    return (
      all.length === partitions && new Set(all).size === partitions && Math.max(...sizes) - Math.min(...sizes) <= 1
    );
  }

  /** Whether all records below these offsets have finished. */
  hasReached(ends: readonly number[]): boolean {
    return ends.every((end, partition) => (this.#progress.get(partition)?.next ?? 0) >= end);
  }
}
