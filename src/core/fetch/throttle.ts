import { halfOf, partitionFetchBytes, PREFETCH_OVERHEAD_BYTES, type Budget } from '../records/budget.js';
import type { Partition } from '../group/partition.js';
import type { KafkaPort } from '../common/ports.js';

/** A partition that stays held for this long is paused. */
const HOLD_MS = 1000;
/** How long a partition fetches while others wait for the prefetch memory. */
const TURN_MS = 100;
/** A partition with less left in its log costs too little to be counted. */
const BACKLOG_BYTES = 16 * 1024;

/**
 * Decides which partitions librdkafka may fetch. Its prefetch limits count for each partition, so when the budget cannot
 * cover all that have a backlog, they take turns.
 */
export class Throttle {
  readonly #kafka: KafkaPort;
  readonly #budget: Budget;
  readonly #limitBytes: number;
  readonly #fetchBytes: number;
  /** The last prefetch that was seen, as a guess for partitions that have shown none. */
  #typicalBytes = 0;

  constructor(bufferBytes: number, kafka: KafkaPort, budget: Budget) {
    this.#kafka = kafka;
    this.#budget = budget;
    this.#limitBytes = halfOf(bufferBytes);
    this.#fetchBytes = partitionFetchBytes(bufferBytes);
  }

  /** Notes that a partition's queue held this many records. */
  observe({ fetch }: Partition, records: number): void {
    const bytes = records * (fetch.recordBytes + PREFETCH_OVERHEAD_BYTES);
    if (bytes > fetch.prefetchBytes) this.#typicalBytes = fetch.prefetchBytes = bytes;
  }

  plan(partitions: readonly Partition[], nowMs: number): { pause: Partition[]; resume: Partition[] } {
    const fetching: Partition[] = [];
    const waiting: Partition[] = [];
    const resume: Partition[] = [];
    for (const partition of partitions) {
      const { fetch } = partition;
      if (fetch.held) this.observe(partition, this.#kafka.queued(partition));
      if (!fetch.paused) {
        if (fetch.held || hasBacklog(partition)) fetching.push(partition);
      } else if (fetch.seekAtMs === Infinity && this.#budget.room(partition) > 0) {
        (hasBacklog(partition) ? waiting : resume).push(partition);
      }
    }
    const longestFirst = (a: Partition, b: Partition): number => a.fetch.changedAtMs - b.fetch.changedAtMs;
    const sum = (list: Partition[]): number => list.reduce((bytes, partition) => bytes + this.#cost(partition), 0);
    let usedBytes = sum(fetching);
    let wantedBytes = sum(waiting);

    const pause: Partition[] = [];
    for (const partition of fetching.sort(longestFirst)) {
      const crowded = wantedBytes > 0 && usedBytes + wantedBytes > this.#limitBytes;
      const overdrawn = usedBytes > this.#limitBytes && pause.length < fetching.length - 1;
      if (!overdrawn && !shouldYield(partition, crowded, nowMs)) continue;
      pause.push(partition);
      usedBytes -= this.#cost(partition);
    }
    for (const partition of waiting.sort(longestFirst)) {
      wantedBytes = this.#cost(partition);
      if (usedBytes > 0 && usedBytes + wantedBytes > this.#limitBytes) break;
      resume.push(partition);
      usedBytes += wantedBytes;
    }
    return { pause, resume };
  }

  #cost({ fetch, logEnd, tracker }: Partition): number {
    const perRecord = fetch.recordBytes + PREFETCH_OVERHEAD_BYTES;
    const least = (2 * this.#fetchBytes * perRecord) / fetch.recordBytes;
    const likely = Math.max(least, fetch.prefetchBytes || this.#typicalBytes);
    return Math.ceil(Math.min(likely, Math.max(1, logEnd - tracker.next) * perRecord));
  }
}

function hasBacklog({ logEnd, tracker, fetch }: Partition): boolean {
  return (logEnd - tracker.next) * fetch.recordBytes > BACKLOG_BYTES;
}

function shouldYield({ fetch }: Partition, crowded: boolean, nowMs: number): boolean {
  const turnMs = nowMs - fetch.changedAtMs;
  if (fetch.held) return Math.min(turnMs, nowMs - fetch.dequeuedAtMs) >= (crowded ? TURN_MS : HOLD_MS);
  // Pausing an empty queue wastes nothing, once the turn has brought something.
  const served = fetch.dequeuedAtMs > fetch.changedAtMs && !fetch.readable;
  return crowded && turnMs >= (served ? TURN_MS : 20 * TURN_MS);
}
