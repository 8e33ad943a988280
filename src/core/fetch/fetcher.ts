import type { Partition } from '../group/partition.js';
import type { Ports } from '../common/ports.js';

const FIRST_SEEK_AGAIN_MS = 5;
const SLOWEST_SEEK_AGAIN_MS = 250;
/** A fetcher starts a moment after its assignment, or when the commits that were out then have been answered. */
const START_PATIENCE_MS = 5000;
/** It doubles each time, so that a fetch that is merely slow gets through. */
const FIRST_SILENCE_MS = 3000;
const LONGEST_SILENCE_MS = 60_000;

/**
 * Puts each fetcher at its partition's next offset, and finds those that have stopped. A fetcher can stop before its
 * partition has started, or stay paused after a resume that failed. So silence is checked with a seek, which a stopped
 * fetcher refuses.
 */
export class Placer {
  readonly #ports: Ports;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** Returns the partitions whose fetcher has stopped. The others are placed, or have a time for another try. */
  seek(partitions: readonly Partition[], nowMs: number): Partition[] {
    const moved = this.#ports.kafka.seek(
      partitions.map(({ topic, partition, tracker }) => ({
        topic,
        partition,
        offset: tracker.next,
        leaderEpoch: tracker.leaderEpochAt(tracker.next),
      })),
    );
    return partitions.filter(({ fetch }, i) => {
      if (moved[i]) {
        fetch.seekAtMs = Infinity;
        fetch.placed = true;
        return false;
      }
      const refusedMs = nowMs - (fetch.refusedAtMs ??= nowMs);
      fetch.seekAtMs = nowMs + Math.min(SLOWEST_SEEK_AGAIN_MS, FIRST_SEEK_AGAIN_MS + refusedMs / 4);
      return fetch.placed || refusedMs >= START_PATIENCE_MS;
    });
  }

  /** The partition's position has moved. */
  heard({ fetch }: Partition): void {
    fetch.silentAtMs = undefined;
    fetch.silences = 0;
  }

  /** Returns the partitions that should have brought records by now. They are due for a seek, once they are paused. */
  silent(partitions: readonly Partition[], nowMs: number): Partition[] {
    return partitions.filter(({ fetch, logEnd, tracker }) => {
      if (fetch.paused || fetch.readable || logEnd <= tracker.next) return false;
      const patienceMs = Math.min(LONGEST_SILENCE_MS, FIRST_SILENCE_MS * 2 ** fetch.silences);
      if (nowMs - (fetch.silentAtMs ??= nowMs) < patienceMs) return false;
      fetch.silentAtMs = undefined;
      fetch.silences++;
      fetch.seekAtMs = nowMs;
      return true;
    });
  }
}
