/** A call is slow when it takes so many times the usual, and at least this long. */
const SLOW_FACTOR = 10;
const LEAST_SLOW_MS = 100;
/** Each call moves the usual time this much towards its own, which finds the median. */
const STEP = 1.05;
/** A healthy key has a slow call now and then. But a second call that is this long would cost too much. */
const STRIKES = 2;
const LONG_MS = 1000;
const MEMORY_MS = 600_000;
const MOST_KEYS = 100_000;
const LOW_BITS = 4095;

/**
 * Knows the keys that fail, hang or crawl, by a number for each. That outlasts a key's lane, or each new record of an
 * endpoint that hangs would count as healthy.
 */
export class TroubledKeys {
  /** What each one's last call took, and how many in a row were slow. The longest ago comes first. */
  readonly #calls = new Map<number, { durationMs: number; strikes: number; atMs: number }>();
  /** How many of them end in the same bits. Each healthy record asks three times, and a Map is slow for such numbers. */
  readonly #alike = new Int32Array(LOW_BITS + 1);
  #usualMs = Infinity;

  get any(): boolean {
    return this.#calls.size > 0;
  }

  /** No call is slow until one has succeeded. */
  get slowMs(): number {
    return Math.max(LEAST_SLOW_MS, SLOW_FACTOR * this.#usualMs);
  }

  /** Undefined for a healthy key. */
  lastCallMs(key: number): number | undefined {
    const last = this.#alike[key & LOW_BITS] === 0 ? undefined : this.#calls.get(key);
    return last && last.strikes >= STRIKES ? last.durationMs : undefined;
  }

  /** It is troubled, or its last call was slow. */
  has(key: number): boolean {
    return this.#calls.has(key);
  }

  /** Takes a call that has succeeded. True if it was slow. */
  noteSuccess(durationMs: number): boolean {
    const usualMs = this.#usualMs;
    if (usualMs === Infinity) this.#usualMs = Math.max(1, durationMs);
    else if (durationMs > usualMs) this.#usualMs = usualMs * STEP;
    else if (usualMs > 1) this.#usualMs = usualMs / STEP;
    return durationMs >= LEAST_SLOW_MS && durationMs >= this.slowMs;
  }

  /** Healthy keys fail now and then, so one quick failure is no trouble. */
  noteFailure(key: number, durationMs: number, again: boolean, nowMs: number): void {
    if (again || durationMs >= LEAST_SLOW_MS) this.add(key, durationMs, STRIKES, nowMs);
  }

  /** A call that still runs is no strike yet, unless it is long. */
  add(key: number, durationMs: number, moreStrikes: number, nowMs: number): void {
    const strikes = durationMs >= LONG_MS ? STRIKES : moreStrikes + (this.#calls.get(key)?.strikes ?? 0);
    if (!this.#calls.delete(key)) this.#alike[key & LOW_BITS]++;
    this.#calls.set(key, { durationMs, strikes, atMs: nowMs });
  }

  remove(key: number): void {
    if (this.#alike[key & LOW_BITS] > 0 && this.#calls.delete(key)) this.#alike[key & LOW_BITS]--;
  }

  expire(nowMs: number): void {
    for (const [key, { atMs }] of this.#calls) {
      if (nowMs - atMs < MEMORY_MS && this.#calls.size <= MOST_KEYS) return;
      this.remove(key);
    }
  }
}
