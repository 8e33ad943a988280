import type { Partition } from './partition.js';
import type { KafkaPort } from './ports.js';
import type { Reset } from './starter.js';

const INTERVAL_MS = 2000;

/**
 * Asks the broker what fetching does not tell: the log end of a partition that is held or paused, and whether a topic
 * is still the same one. librdkafka reads a recreated topic from the old offset if the new log is long enough.
 */
export class LogWatch {
  /** When the broker last answered, or when the first question that it has not answered was asked. */
  #silentSinceMs: number | undefined;
  readonly #kafka: KafkaPort;
  readonly #onReset: (partition: Partition, reset: Reset) => void;
  #askedAtMs = -Infinity;
  #questions = 0;
  #known: readonly Partition[] = [];

  constructor(kafka: KafkaPort, onReset: (partition: Partition, reset: Reset) => void) {
    this.#kafka = kafka;
    this.#onReset = onReset;
  }

  /** For how long the broker has left a question unanswered. */
  silentMs(nowMs: number): number {
    return nowMs - (this.#silentSinceMs ?? nowMs);
  }

  tick(active: readonly Partition[], nowMs: number): void {
    if (active.length === 0) this.#silentSinceMs = undefined;
    if (this.#questions > 0 || active.length === 0) return;
    if (active === this.#known && nowMs - this.#askedAtMs < INTERVAL_MS) return;
    this.#known = active;
    this.#askedAtMs = nowMs;
    this.#silentSinceMs ??= nowMs;
    this.#questions = 2;
    this.#kafka.offsets(active, 'end', (ends) => {
      this.#answered(ends);
      if (ends instanceof Error) return;
      active.forEach((partition, i) => (partition.logEnd = Math.max(partition.logEnd, ends[i])));
    });
    this.#kafka.topicIds([...new Set(active.map(({ topic }) => topic))], (ids) => {
      this.#answered(ids);
      if (ids instanceof Error) return;
      for (const partition of active) {
        const id = ids.get(partition.topic);
        partition.topicId ??= id;
        if (id === undefined || id === partition.topicId) continue;
        const from = partition.tracker.commitPoint;
        this.#onReset(partition, { reason: 'the topic was deleted and created again', from, to: 'start' });
      }
    });
  }

  #answered(answer: unknown): void {
    this.#questions--;
    if (!(answer instanceof Error)) this.#silentSinceMs = undefined;
  }
}
