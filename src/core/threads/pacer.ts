/** The event loop is late when calls have kept one of its turns for this long. */
const LATE_MS = 4;
/** Calls are then paced to take this share of its time, and less while it stays late. */
const MOST_SHARE = 0.9;
const LEAST_SHARE = 0.5;
const BACK_OFF = 1.05;
/** The pace has doubled after this long, and rises ever faster, in case calls have become cheap. */
const DOUBLING_MS = 3000;
/** Timers are no finer than this. */
const BURST_MS = 2;

/**
 * Spaces starts on a thread that also serves requests. Calls that start together end their waits together, and what
 * they then compute would hold the event loop for all that time.
 */
export class Pacer {
  #gapMs = 0;
  #lateAtMs = -Infinity;
  #nextAtMs = 0;
  /** These four are of the present turn. */
  #ends = 0;
  #firstEndMs = 0;
  #lastEndMs = 0;
  #longestMs = 0;

  /** Until the next call may start. */
  waitMs(nowMs: number): number {
    return this.#nextAtMs - nowMs;
  }

  started(nowMs: number): void {
    if (this.#gapMs > 0) this.#nextAtMs = Math.max(this.#nextAtMs, nowMs - BURST_MS) + this.#gapAt(nowMs);
  }

  ended(nowMs: number): void {
    if (this.#ends++ === 0) this.#firstEndMs = nowMs;
    else if (nowMs - this.#lastEndMs > this.#longestMs) this.#longestMs = nowMs - this.#lastEndMs;
    this.#lastEndMs = nowMs;
  }

  turnEnded(nowMs: number): void {
    // The longest gap may be the service's own work, or the garbage collector's.
    const busyMs = this.#lastEndMs - this.#firstEndMs - this.#longestMs;
    if (this.#ends > 2 && busyMs >= LATE_MS) {
      const callMs = busyMs / (this.#ends - 2);
      this.#gapMs = Math.min(callMs / LEAST_SHARE, Math.max(callMs / MOST_SHARE, BACK_OFF * this.#gapAt(nowMs)));
      this.#lateAtMs = nowMs;
    } else if (nowMs - this.#lateAtMs > 4 * DOUBLING_MS) {
      this.#gapMs = 0;
    }
    this.#ends = this.#longestMs = 0;
  }

  #gapAt(nowMs: number): number {
    return this.#gapMs / 2 ** (((nowMs - this.#lateAtMs) / DOUBLING_MS) ** 2);
  }
}
