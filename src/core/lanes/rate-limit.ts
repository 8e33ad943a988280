/** Tokens that are not used are kept for this long, which makes up for timers that fire late. */
const BURST_MS = 50;
/** Waking more often would cost more than it smooths. */
const LEAST_WAIT_MS = 2;

/** This member's share of a group's rate limit, as a bucket of tokens. It begins empty, so a restart brings no burst. */
export class RateLimit {
  /** Records a second. It is 0 until the share is known. */
  perSecond = 0;

  readonly #groupPerSecond: number;
  readonly #burstMs: number;
  #tokens = 0;
  #filledAtMs = 0;

  /** A batch that waits longer to fill may use all that came meanwhile. */
  constructor(groupPerSecond: number, batchWaitMs = 0) {
    this.#groupPerSecond = groupPerSecond;
    this.#burstMs = Math.max(BURST_MS, batchWaitMs);
  }

  /** The most that it ever has, in whole tokens. */
  get burst(): number {
    return Math.floor(this.#capacity);
  }

  get tokens(): number {
    return Math.floor(this.#tokens);
  }

  setShare(share: number): void {
    this.perSecond = share * this.#groupPerSecond;
  }

  fill(nowMs: number): void {
    this.#tokens = Math.min(this.#capacity, this.#tokens + ((nowMs - this.#filledAtMs) * this.perSecond) / 1000);
    this.#filledAtMs = nowMs;
  }

  /** It may go into debt. */
  spend(tokens: number): void {
    this.#tokens -= tokens;
  }

  /** When it will have so many. */
  dueAtMs(tokens: number): number {
    return this.#filledAtMs + Math.max(LEAST_WAIT_MS, (1000 * (tokens - this.#tokens)) / this.perSecond);
  }

  get #capacity(): number {
    return 1 + (this.perSecond * this.#burstMs) / 1000;
  }
}
