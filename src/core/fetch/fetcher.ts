import type { Partition } from '../group/index.js';

const FIRST_SEEK_AGAIN_MS = 5;
const SLOWEST_SEEK_AGAIN_MS = 250;
/** A fetcher starts a moment after its assignment, or when the commits that were out then have been answered. */
const START_PATIENCE_MS = 5000;
/** It doubles each time, so that a fetch that is merely slow gets through. */
const FIRST_SILENCE_MS = 3000;
const LONGEST_SILENCE_MS = 60_000;
const ERROR_BACKOFF_MS = 1000;

/** What we know of librdkafka's fetcher and queue for one partition. */
export class Fetcher {
  readonly partition: Partition;
  /** When to move it to the partition's next offset. Infinity once it is there. */
  seekAtMs = 0;
  /** Its queue may have records. */
  readable = false;
  /** Its queue has records for which the buffer has no room. */
  held = false;
  paused = true;
  /** When it was last paused or resumed. */
  changedAtMs = 0;
  dequeuedAtMs = 0;
  recordBytes = 1024;
  /** What its prefetch has been seen to take. */
  prefetchBytes = 0;
  /** Why its last fetch failed, until it moves again. */
  problem: string | undefined;

  /** Since when its seeks have been refused, and whether one has ever been accepted. */
  #refusedAtMs: number | undefined;
  #placed = false;
  /** Since when it has had a backlog and brought nothing, and how often it was placed again for that. */
  #silentAtMs: number | undefined;
  #silences = 0;
  /** It is known to have outlived the changes of leader up to this one. */
  #provenEpoch = -1;

  constructor(partition: Partition) {
    this.partition = partition;
  }

  setReadable(readable: boolean): void {
    this.readable = readable;
  }

  setHeld(held: boolean): void {
    this.held = held;
  }

  notePrefetch(bytes: number): void {
    this.prefetchBytes = bytes;
  }

  notePaused(nowMs: number): void {
    this.paused = true;
    this.held = false;
    this.changedAtMs = nowMs;
  }

  noteResumed(nowMs: number): void {
    this.paused = false;
    this.readable = true;
    this.changedAtMs = nowMs;
    // The guess fades, so that one outsized fetch is not charged for ever.
    this.prefetchBytes *= 0.75;
  }

  noteRecords(meanBytes: number, nowMs: number): void {
    this.recordBytes = meanBytes;
    this.dequeuedAtMs = nowMs;
  }

  /** The partition's position has moved. */
  noteProgress(): void {
    this.#silentAtMs = undefined;
    this.#silences = 0;
    this.problem = undefined;
  }

  /** After any error librdkafka's own position may be past records that we never saw, so it is set again from ours. */
  noteError(message: string, nowMs: number): void {
    this.problem = message;
    this.seekAtMs = nowMs + ERROR_BACKOFF_MS;
  }

  /** Returns true when the refusal shows that the fetcher has stopped. */
  noteSeek(accepted: boolean, nowMs: number): boolean {
    if (accepted) {
      this.seekAtMs = Infinity;
      this.#placed = true;
      return false;
    }
    const refusedMs = nowMs - (this.#refusedAtMs ??= nowMs);
    this.seekAtMs = nowMs + Math.min(SLOWEST_SEEK_AGAIN_MS, FIRST_SEEK_AGAIN_MS + refusedMs / 4);
    return this.#placed || refusedMs >= START_PATIENCE_MS;
  }

  /**
   * True when it should have brought records or a reset by now, and is then due for a seek. A fetcher can stop before
   * its partition has started, or stay paused after a resume that failed, and a stopped one refuses a seek.
   */
  checkSilence(nowMs: number): boolean {
    const { logEnd, pastLogEnd, leaderEpoch, tracker } = this.partition;
    if (leaderEpoch > this.#provenEpoch) {
      const readEpoch = tracker.leaderEpochAt(tracker.next);
      if (readEpoch < 0 || readEpoch >= leaderEpoch) this.#provenEpoch = leaderEpoch;
    }
    // A new leader may have cut the log, and filled it to the same end again.
    const caughtUp = logEnd <= tracker.next && !pastLogEnd && leaderEpoch <= this.#provenEpoch;
    if (caughtUp) this.#silentAtMs = undefined;
    if (this.paused || this.readable || caughtUp) return false;
    const patienceMs = Math.min(LONGEST_SILENCE_MS, FIRST_SILENCE_MS * 2 ** this.#silences);
    if (nowMs - (this.#silentAtMs ??= nowMs) < patienceMs) return false;
    this.#silentAtMs = undefined;
    this.#silences++;
    this.#provenEpoch = Math.max(this.#provenEpoch, leaderEpoch);
    this.seekAtMs = nowMs;
    return true;
  }
}
