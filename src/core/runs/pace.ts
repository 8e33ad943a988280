/** Enough that a pause for garbage collection does not make a quick handler look slow. */
const WINDOW_RECORDS = 32_768;

/** How long a route's handler has lately taken for a record, waiting included. */
export class Pace {
  readonly #leastRecords: number;
  #records = 0;
  #sumMs = 0;

  constructor(leastRecords: number) {
    this.#leastRecords = leastRecords;
  }

  /** Infinity until enough calls have ended. */
  get recordMs(): number {
    return this.#records < this.#leastRecords ? Infinity : this.#sumMs / this.#records;
  }

  note(records: number, durationMs: number): void {
    this.#sumMs += durationMs;
    if ((this.#records += records) < 2 * WINDOW_RECORDS) return;
    this.#records >>= 1;
    this.#sumMs /= 2;
  }
}
