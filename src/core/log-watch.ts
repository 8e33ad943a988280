import type { Partition } from './partition.js';
import type { KafkaPort, Ports } from './ports.js';
import type { Reset } from './start-position.js';

const INTERVAL_MS = 2000;
const RECREATED = 'the topic was deleted and created again';

/**
 * Asks the broker what fetching does not tell: the log end of a partition that is held or paused, and whether a topic
 * is still the same one. librdkafka reads a recreated topic from the old offset if the new log is long enough.
 */
export class LogWatch {
  /** When the broker last answered, or when the first question that it has not answered was asked. */
  #silentSinceMs: number | undefined;
  readonly #kafka: KafkaPort;
  readonly #ports: Ports;
  /** By id, each partition's latest assignment whose topic id is known. */
  readonly #latest = new Map<number, Partition>();
  readonly #onReset: (partition: Partition, reset: Reset) => void;
  #askedAtMs = -Infinity;
  #questions = 0;
  #known: readonly Partition[] = [];

  constructor(ports: Ports, onReset: (partition: Partition, reset: Reset) => void) {
    this.#kafka = ports.kafka;
    this.#ports = ports;
    this.#onReset = onReset;
  }

  /** For how long the broker has left a question unanswered. */
  silentMs(nowMs: number): number {
    return nowMs - (this.#silentSinceMs ?? nowMs);
  }

  /** The id that a partition's topic had when its start was chosen. A later one could be a new topic's already. */
  identify(partition: Partition, topicId: string): void {
    partition.topicId ??= this.#firstTopicId(partition, topicId);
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
        if (id === undefined || id === (partition.topicId ??= this.#firstTopicId(partition, id))) continue;
        // One that is on its way out cannot be reset, and is dealt with when it comes back.
        if (partition.state !== 'active') continue;
        this.#latest.delete(partition.id);
        const from = partition.tracker.commitPoint;
        this.#onReset(partition, { reason: RECREATED, from, to: 'start' });
      }
    });
  }

  /**
   * The id of the topic that a new assignment's position belongs to. Commits name their topic, so the last one of an
   * earlier assignment can have landed on a new topic of that name.
   */
  #firstTopicId(owner: Partition, presentId: string): string {
    const { id, topic, partition, startOffset } = owner;
    const earlier = this.#latest.get(id);
    this.#latest.set(id, owner);
    if (earlier?.topicId === undefined || earlier.topicId === presentId) return presentId;
    if (startOffset > 0) return startOffset === earlier.committedOffset ? earlier.topicId : presentId;
    this.#ports.emit({ type: 'offset-reset', topic, partition, reason: RECREATED, from: earlier.tracker.next, to: 0 });
    return presentId;
  }

  #answered(answer: unknown): void {
    this.#questions--;
    if (!(answer instanceof Error)) this.#silentSinceMs = undefined;
  }
}
