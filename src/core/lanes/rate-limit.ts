/** Tokens that are not used are kept for this long, which makes up for timers that fire late. */
const BURST_MS = 50;
/** Waking more often would cost more than it smooths. */
const LEAST_WAIT_MS = 2;

/** This member's share of a group's rate limit, as a bucket of tokens. It begins empty, so a restart brings no burst. */
export class RateLimit {
  /** Records a second. It is 0 until the share is known. */
  perSecond = 0;
  /** Since the start. */
  spent = 0;

  readonly #groupPerSecond: number;
  readonly #batchWaitMs: number;
  #burstMs = BURST_MS;
  #tokens = 0;
  #filledAtMs = 0;

  /** A batch that waits longer to fill may use all that came meanwhile. */
  constructor(groupPerSecond: number, batchWaitMs = 0) {
    this.#groupPerSecond = groupPerSecond;
    this.#batchWaitMs = batchWaitMs;
  }

  /** The most that it ever has, in whole tokens. */
  get burst(): number {
    return Math.floor(this.#capacity);
  }

  get tokens(): number {
    return Math.floor(this.#tokens);
  }

  /** How many more it could hold. */
  get room(): number {
    return Math.max(0, this.#capacity - this.#tokens);
  }

  /** So many `routes` have a bucket for this share, and each keeps less for that. */
  setShare(share: number, routes = 1): void {
    this.perSecond = share * this.#groupPerSecond;
    this.#burstMs = Math.max(BURST_MS * Math.min(1, 2 / routes), this.#batchWaitMs / routes);
  }

  /** Under a shared limit it is given `tokens`, in the place of all that the time since the last fill has brought. */
  fill(nowMs: number, tokens = ((nowMs - this.#filledAtMs) * this.perSecond) / 1000): void {
    this.#tokens = Math.min(this.#capacity, this.#tokens + tokens);
    this.#filledAtMs = nowMs;
  }

  /** It may go into debt. */
  spend(tokens: number): void {
    this.#tokens -= tokens;
    this.spent += tokens;
  }

  /** When it will have so many. */
  dueAtMs(tokens: number): number {
    return this.#filledAtMs + Math.max(LEAST_WAIT_MS, (1000 * (tokens - this.#tokens)) / this.perSecond);
  }

  get #capacity(): number {
    return 1 + (this.perSecond * this.#burstMs) / 1000;
  }
}
