import { backoffMs } from '../common/index.js';

const LEAST_SETUP_MS = 30_000;
const MOST_SETUP_MS = 600_000;
/** A thread that was up for this long has shown that it can stay up. */
const STEADY_MS = 10_000;
const FIRST_BACKOFF_MS = 100;
const MOST_BACKOFF_MS = 10_000;
/** A record may be the cause, and finding it takes several lives, while sound records wait. */
const MOST_BACKOFF_WITH_RECORDS_MS = 1000;

export interface Life {
  /** For how long it could take records. Undefined if it never could. */
  upMs: number | undefined;
  hadRecords: boolean;
}

/** Decides when a dead thread is replaced, and how long the new one has to set up. */
export class Restarts {
  readonly #chosenMs: number | undefined;
  #lastSetupMs: number | undefined;
  #timeouts = 0;
  #shortLives = 0;

  /** `setupTimeoutMs` is what the user chose: 0 for no limit. */
  constructor(setupTimeoutMs: number | undefined) {
    this.#chosenMs = setupTimeoutMs;
  }

  /** Unless one was chosen, the first setup has no limit and shows what is usual. A slow one gets through in the end. */
  get setupTimeoutMs(): number | undefined {
    if (this.#chosenMs !== undefined) return this.#chosenMs || undefined;
    if (this.#lastSetupMs === undefined) return undefined;
    const usualMs = Math.max(LEAST_SETUP_MS, Math.ceil(2 * this.#lastSetupMs));
    return Math.min(usualMs * 2 ** this.#timeouts, Math.max(usualMs, MOST_SETUP_MS));
  }

  setUp(durationMs: number): void {
    this.#lastSetupMs = durationMs;
    this.#timeouts = 0;
  }

  timedOut(): void {
    this.#timeouts++;
  }

  /** Returns how long to wait before the next life. */
  died({ upMs, hadRecords }: Life, random: number): number {
    if (upMs !== undefined && upMs >= STEADY_MS) this.#shortLives = 0;
    const earlier = this.#shortLives++;
    if (earlier === 0) return 0;
    const mostMs = hadRecords ? MOST_BACKOFF_WITH_RECORDS_MS : MOST_BACKOFF_MS;
    return Math.round(backoffMs(earlier, FIRST_BACKOFF_MS, mostMs, random));
  }
}
