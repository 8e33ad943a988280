import type { KafkaPort } from '../common/index.js';
import type { Partition } from './partition.js';

const INTERVAL_MS = 2000;
const AGAIN_MS = 100;

/** Knows how many partitions the group reads, so that a member can take its share of a limit with no coordination. */
export class PartitionCounts {
  /** By topic. It is a new map whenever an answer has come. */
  counts: ReadonlyMap<string, number> = new Map();

  readonly #kafka: KafkaPort;
  #askedAtMs = -Infinity;
  #askedFor: readonly Partition[] = [];
  #open = false;

  constructor(kafka: KafkaPort) {
    this.#kafka = kafka;
  }

  /** Whether the last answer had this partition. */
  covers({ topic, partition }: Partition): boolean {
    return partition < (this.counts.get(topic) ?? 0);
  }

  tick(owned: readonly Partition[], nowMs: number): void {
    const ageMs = nowMs - this.#askedAtMs;
    if (this.#open || owned.length === 0 || ageMs < AGAIN_MS) return;
    // Any rebalance may be for new partitions, whose owners then take a part of our share.
    if (ageMs < INTERVAL_MS && owned === this.#askedFor && owned.every((partition) => this.covers(partition))) return;
    this.#askedAtMs = nowMs;
    this.#askedFor = owned;
    this.#open = true;
    this.#kafka.partitionCounts((counts) => {
      this.#open = false;
      if (!(counts instanceof Error)) this.counts = counts;
    });
  }
}
