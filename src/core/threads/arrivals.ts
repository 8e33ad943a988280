import { NONE } from '../../protocol/slab.js';
import { IntQueue } from '../common/index.js';

const PENDING = 0;
const DONE = 1;
/** It failed or never started, so nothing behind it may start. */
const CLOSED = 2;

/**
 * The order in which a thread may start its tickets. All of this is the thread's own, so it still describes a ticket that
 * the main thread has reissued until the new one arrives, which is after every ticket that names the old one.
 */
export class Arrivals {
  readonly #returned: (ticket: number) => void;
  readonly #status: Uint8Array;
  /** 1 for a run that has not been cut short. Only such a one can have a run behind it. */
  readonly #isRun: Uint8Array;
  readonly #successor: Int32Array;
  readonly #arrival: Float64Array;
  /** Those that could start on arrival, and those that had to wait for another. The older front goes first. */
  readonly #arrived = new IntQueue();
  readonly #unblocked = new IntQueue();
  #arrivals = 0;

  /** `returned` hears of each ticket that will not start. */
  constructor(tickets: number, returned: (ticket: number) => void) {
    this.#returned = returned;
    this.#status = new Uint8Array(tickets);
    this.#isRun = new Uint8Array(tickets);
    this.#successor = new Int32Array(tickets);
    this.#arrival = new Float64Array(tickets);
  }

  /** How many could start. */
  get length(): number {
    return this.#arrived.length + this.#unblocked.length;
  }

  add(ticket: number, after: number, isRun: boolean): void {
    this.#status[ticket] = PENDING;
    this.#isRun[ticket] = Number(isRun);
    this.#successor[ticket] = NONE;
    this.#arrival[ticket] = this.#arrivals++;
    if (after !== NONE && (this.#status[after] === CLOSED || (isRun && !this.#isRun[after]))) {
      this.giveBack(ticket);
    } else if (after === NONE || this.#status[after] === DONE) {
      this.#arrived.push(ticket);
    } else {
      // An earlier successor can only be one that was recalled.
      this.giveBack(this.#successor[after]);
      this.#successor[after] = ticket;
    }
  }

  takeOldest(): number {
    const arrived = this.#arrived;
    const unblocked = this.#unblocked;
    if (unblocked.length === 0) return arrived.length === 0 ? NONE : arrived.shift();
    const arrivedFirst = arrived.length > 0 && this.#arrival[arrived.peek()] < this.#arrival[unblocked.peek()];
    return arrivedFirst ? arrived.shift() : unblocked.shift();
  }

  /** A run has stopped between two calls. */
  putBack(ticket: number): void {
    this.#unblocked.push(ticket);
  }

  /** The rest of this run will not start, so no run behind it may. */
  cutShort(ticket: number): void {
    const successor = this.#successor[ticket];
    this.#isRun[ticket] = 0;
    if (successor === NONE || !this.#isRun[successor]) return;
    this.#successor[ticket] = NONE;
    this.giveBack(successor);
  }

  ended(ticket: number, finished: boolean): void {
    const successor = this.#successor[ticket];
    this.#status[ticket] = finished ? DONE : CLOSED;
    if (!finished) this.giveBack(successor);
    else if (successor !== NONE) this.#unblocked.push(successor);
  }

  /** With all that waits behind it. */
  giveBack(first: number): void {
    for (let ticket = first; ticket !== NONE; ticket = this.#successor[ticket]) {
      this.#status[ticket] = CLOSED;
      this.#returned(ticket);
    }
  }
}
