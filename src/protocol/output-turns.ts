import { performance } from 'node:perf_hooks';

/** A thread can be killed during its turn. One that shows no sign of life for this long is passed over. */
const ABANDONED_MS = 500;

const NEXT_TURN = 0;
const TURN = 1;
/** Raised by the thread whose turn it is, for as long as it waits for the reader. */
const PULSE = 2;

export const createTurns = (): Int32Array => new Int32Array(new SharedArrayBuffer(12));

/** A place in the queue for one file. Threads take turns, because a full pipe takes part of a line. */
export class Turn {
  readonly #words: Int32Array;
  readonly #mine: number;
  #seen: { turn: number; pulse: number; atMs: number } | undefined;

  constructor(words: Int32Array) {
    this.#words = words;
    this.#mine = Atomics.add(words, NEXT_TURN, 1);
  }

  /** Whether it has come. Ask again and again until it has. */
  hasCome(): boolean {
    const turn = Atomics.load(this.#words, TURN);
    if (((this.#mine - turn) | 0) <= 0) return true;
    const pulse = Atomics.load(this.#words, PULSE);
    const atMs = performance.now();
    if (this.#seen?.turn !== turn || this.#seen.pulse !== pulse) this.#seen = { turn, pulse, atMs };
    else if (atMs - this.#seen.atMs >= ABANDONED_MS) this.#end(turn);
    return false;
  }

  wait(): void {
    while (!this.hasCome()) Atomics.wait(this.#words, TURN, this.#seen?.turn ?? 0, ABANDONED_MS);
  }

  keep(): void {
    Atomics.add(this.#words, PULSE, 1);
  }

  end(): void {
    this.#end(this.#mine);
  }

  #end(turn: number): void {
    Atomics.compareExchange(this.#words, TURN, turn, turn + 1);
    Atomics.notify(this.#words, TURN);
  }
}
