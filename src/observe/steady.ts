import type { Reason, Verdict } from './verdict.js';

const HOLD_MS = 3000;
/** Judgements of pace, between which a worker near a threshold would go back and forth. */
const OF_PACE: readonly Reason[] = [
  'none',
  'hot_key',
  'hot_partition',
  'slow_handler',
  'slow_dependency',
  'busy_threads',
  'slow_fetch',
  'rate_limit',
  'batch_wait',
  'catching_up',
];

/** Keeps a headline from flickering. One cause of lag gives way to another only when it has not held for a while. */
export class Steady {
  #shown: { verdict: Verdict; heldAtMs: number } | undefined;

  next(verdict: Verdict, nowMs: number): Verdict {
    const shown = this.#shown;
    const stays =
      shown &&
      shown.verdict.reason !== verdict.reason &&
      // Bad news is never held back.
      shown.verdict.reason !== 'none' &&
      [shown.verdict, verdict].every(({ reason }) => OF_PACE.includes(reason)) &&
      nowMs - shown.heldAtMs < HOLD_MS;
    if (stays) return shown.verdict;
    this.#shown = { verdict, heldAtMs: nowMs };
    return verdict;
  }
}
