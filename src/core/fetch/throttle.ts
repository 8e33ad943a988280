import type { KafkaPort } from '../common/index.js';
import { halfOf, PREFETCH_OVERHEAD_BYTES, type Budget } from '../records/index.js';
import type { Fetcher } from './fetcher.js';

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

  constructor(bufferBytes: number, fetchBytes: number, kafka: KafkaPort, budget: Budget) {
    this.#kafka = kafka;
    this.#budget = budget;
    this.#limitBytes = halfOf(bufferBytes);
    this.#fetchBytes = fetchBytes;
  }

  /** Notes that a partition's queue took this much memory. */
  observe(fetcher: Fetcher, bytes: number): void {
    if (bytes > fetcher.prefetchBytes) fetcher.notePrefetch((this.#typicalBytes = bytes));
  }

  /** `anyWaiting`: some partition has room, and must wait for its turn. */
  plan(fetchers: readonly Fetcher[], nowMs: number): { pause: Fetcher[]; resume: Fetcher[]; anyWaiting: boolean } {
    const fetching: Fetcher[] = [];
    const waiting: Fetcher[] = [];
    const resume: Fetcher[] = [];
    for (const fetcher of fetchers) {
      if (fetcher.held) this.observe(fetcher, this.#kafka.queued(fetcher.partition));
      if (!fetcher.paused) {
        if (fetcher.held || hasBacklog(fetcher)) fetching.push(fetcher);
      } else if (fetcher.seekAtMs === Infinity && this.#budget.room(fetcher.partition, fetcher.recordBytes) > 0) {
        (hasBacklog(fetcher) ? waiting : resume).push(fetcher);
      }
    }
    const longestFirst = (a: Fetcher, b: Fetcher): number => a.changedAtMs - b.changedAtMs;
    const sum = (list: Fetcher[]): number => list.reduce((bytes, fetcher) => bytes + this.#cost(fetcher), 0);
    let usedBytes = sum(fetching);
    let wantedBytes = sum(waiting);
    // With turns, queues are emptied out of step, and each pins the whole response that it came in. That costs as much again.
    const resumeBytes = usedBytes + wantedBytes > this.#limitBytes ? this.#limitBytes / 2 : this.#limitBytes;

    const pause: Fetcher[] = [];
    for (const fetcher of fetching.sort(longestFirst)) {
      const crowded = wantedBytes > 0 && usedBytes + wantedBytes > this.#limitBytes;
      const overdrawn = usedBytes > this.#limitBytes && pause.length < fetching.length - 1;
      if (!overdrawn && !shouldYield(fetcher, crowded, nowMs)) continue;
      pause.push(fetcher);
      usedBytes -= this.#cost(fetcher);
    }
    for (const fetcher of waiting.sort(longestFirst)) {
      wantedBytes = this.#cost(fetcher);
      if (usedBytes > 0 && usedBytes + wantedBytes > resumeBytes) return { pause, resume, anyWaiting: true };
      resume.push(fetcher);
      usedBytes += wantedBytes;
    }
    return { pause, resume, anyWaiting: false };
  }

  #cost(fetcher: Fetcher): number {
    const { logEnd, tracker } = fetcher.partition;
    const perRecord = fetcher.recordBytes + PREFETCH_OVERHEAD_BYTES;
    const likely = Math.max(2 * this.#fetchBytes, fetcher.prefetchBytes || this.#typicalBytes);
    return Math.ceil(Math.min(likely, Math.max(1, logEnd - tracker.next) * perRecord));
  }
}

function hasBacklog(fetcher: Fetcher): boolean {
  const { logEnd, tracker } = fetcher.partition;
  return (logEnd - tracker.next) * fetcher.recordBytes > BACKLOG_BYTES;
}

function shouldYield(fetcher: Fetcher, crowded: boolean, nowMs: number): boolean {
  const turnMs = nowMs - fetcher.changedAtMs;
  if (fetcher.held) return Math.min(turnMs, nowMs - fetcher.dequeuedAtMs) >= (crowded ? TURN_MS : HOLD_MS);
  // Pausing an empty queue wastes nothing, once the turn has brought something.
  const served = fetcher.dequeuedAtMs > fetcher.changedAtMs && !fetcher.readable;
  return crowded && turnMs >= (served ? TURN_MS : 20 * TURN_MS);
}
