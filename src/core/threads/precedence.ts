import { LOWER_SHARE } from '../common/index.js';

/** A turn of the event loop that is over this soon shows that the thread has time to spare. */
const IDLE_TURN_MS = 0.5;
/** A lower route starts a call at least this often, unless its own calls are long. */
const PATIENCE_MS = 100;
const LONGEST_REST_MS = 10_000;
const RATIO = LOWER_SHARE / (1 - LOWER_SHARE);

/**
 * One route's standing among the others in its thread. While a higher one has calls to start and the thread is busy, it
 * gets a twentieth: of the calls, since one that has waited computes unseen, and of the time, since a call can be long.
 */
export class Precedence {
  /** Written by its Runner. */
  waiting: () => boolean = () => false;
  /** How many calls have ended. */
  calls = 0;

  #higher: readonly Precedence[] = [];
  /** How many calls it may start in this turn. */
  #allowed = 0;
  /** When it first started one so, in this turn. */
  #beganAtMs: number | undefined;
  #higherCalls = 0;
  #restsUntilMs = 0;
  #turnEndedAtMs = -Infinity;

  /** One for each route, or none if all are equal. */
  static of(priorities: readonly number[]): Precedence[] {
    if (new Set(priorities).size === 1) return [];
    const all = priorities.map(() => new Precedence());
    all.forEach((each, i) => (each.#higher = all.filter((_, other) => priorities[other] > priorities[i])));
    return all;
  }

  /** True uses up a start. */
  mayStart(nowMs: number): boolean {
    if (!this.#higher.some((each) => each.waiting())) return true;
    if (this.#allowed < 1) return false;
    this.#allowed--;
    this.#beganAtMs ??= nowMs;
    return true;
  }

  /** `settledAtMs` is when its last call ended. */
  turnEnded(nowMs: number, settledAtMs: number): void {
    const idle = nowMs - this.#turnEndedAtMs < IDLE_TURN_MS;
    const calls = this.#higher.reduce((sum, each) => sum + each.calls, 0);
    this.#turnEndedAtMs = nowMs;
    if (this.#beganAtMs !== undefined) {
      this.#restsUntilMs = nowMs + Math.min(LONGEST_REST_MS, Math.max(0, settledAtMs - this.#beganAtMs) / RATIO);
      this.#beganAtMs = undefined;
    }
    const earned = Math.floor(RATIO * (calls - this.#higherCalls));
    const isOwed = nowMs >= this.#restsUntilMs + (earned > 0 ? 0 : PATIENCE_MS);
    this.#allowed = idle ? Infinity : isOwed ? Math.max(1, earned) : 0;
    if (idle) this.#higherCalls = calls;
    else if (isOwed) this.#higherCalls += earned / RATIO;
  }
}
