import { RetryLaterError } from '../handler/errors.js';

const AT_ONCE = 4;
const FAILURES_PER_SECOND = 20;

/** Keeps a flood of records with different ids from becoming a flood of requests. Only failures are rationed. */
export class Throttle {
  readonly #longestWaitMs: number;
  readonly #waiting = new Set<() => void>();
  #running = 0;
  #secondEndsMs = 0;
  #failures = 0;
  #lastFailure = '';

  constructor(longestWaitMs: number) {
    this.#longestWaitMs = longestWaitMs;
  }

  async run<Result>(request: () => Promise<Result>): Promise<Result> {
    if (this.#running < AT_ONCE) this.#running++;
    else await this.#turn();
    try {
      if (this.#failures >= FAILURES_PER_SECOND && performance.now() < this.#secondEndsMs) {
        throw new RetryLaterError(
          `schema lookups pause for a second, as many have failed. The last: ${this.#lastFailure}`,
        );
      }
      return await request().catch((error: Error) => {
        this.#count(error);
        throw error;
      });
    } finally {
      // The place goes straight to the next in line, so that a newcomer cannot take it too.
      const [next] = this.#waiting;
      if (next) next();
      else this.#running--;
    }
  }

  /** The wait is bounded, because a handler that runs into its timeout uses up an attempt. */
  #turn(): Promise<void> {
    return new Promise((resolve, reject) => {
      const start = (): void => {
        this.#waiting.delete(start);
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(start);
        reject(new RetryLaterError('the schema registry is still busy with earlier lookups: check that it is healthy'));
      }, this.#longestWaitMs);
      this.#waiting.add(start);
    });
  }

  #count(error: Error): void {
    const nowMs = performance.now();
    if (nowMs >= this.#secondEndsMs) {
      this.#secondEndsMs = nowMs + 1000;
      this.#failures = 0;
    }
    this.#failures++;
    this.#lastFailure = error.message;
  }
}
