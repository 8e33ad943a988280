import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

// A service's tests may fake them for a while, and a turn that never comes would be the last.
const { setImmediate, clearImmediate, setTimeout, clearTimeout } = timers;

/** Calls `poll` when it is woken, and after as long as `poll` last said that it can wait. */
export class PollLoop {
  readonly #poll: () => number;
  readonly #failed: (error: unknown) => void;
  #immediate: NodeJS.Immediate | undefined;
  #timer: NodeJS.Timeout | undefined;
  #timerAtMs = Infinity;
  #running = false;

  constructor(poll: () => number, failed: (error: unknown) => void) {
    this.#failed = failed;
    this.#poll = poll;
  }

  start(): void {
    this.#running = true;
    this.wake();
  }

  /** Many wake-ups in one turn of the event loop make one poll. */
  wake(): void {
    if (this.#running) this.#immediate ??= setImmediate(this.#turn);
  }

  stop(): void {
    this.#running = false;
    clearImmediate(this.#immediate);
    clearTimeout(this.#timer);
  }

  readonly #turn = (): void => {
    this.#immediate = undefined;
    let waitMs: number;
    try {
      waitMs = this.#poll();
    } catch (error) {
      return this.#failed(error);
    }
    if (waitMs <= 0) return this.wake();
    // A timer that fires too early costs one poll. Setting it anew each time would cost more.
    const atMs = performance.now() + waitMs;
    if (atMs >= this.#timerAtMs || !this.#running) return;
    clearTimeout(this.#timer);
    this.#timerAtMs = atMs;
    this.#timer = setTimeout(this.#onTimer, Math.ceil(waitMs));
  };

  readonly #onTimer = (): void => {
    this.#timerAtMs = Infinity;
    this.wake();
  };
}
