import {
  FAILED,
  OUTCOME_BITS,
  QUEUED,
  RETURNED,
  RUNNING,
  type CallTable,
  type Outcome,
} from '../../protocol/call-table.js';
import { NONE } from '../../protocol/slab.js';
import { IntQueue } from '../common/index.js';

/** After starting records for this long, a thread lets its timers, sockets and messages have a turn. */
const SLICE_MS = 2;

const PENDING = 0;
const DONE = 1;
/** It failed or never started, so nothing behind it in its lane may start. */
const CLOSED = 2;

export interface RunnerHost {
  nowMs(): number;
  /** Runs the handler, and calls `settle` when it is over, which may be before this returns. */
  start(ticket: number): void;
  /** The record will not start. */
  discard(ticket: number): void;
  /** Tells the main thread to read the ring. */
  notify(): void;
  /** Calls back once no promise reaction is left to run. */
  afterMicrotasks(callback: () => void): void;
  /** Calls back after the event loop has had a turn. */
  afterTurn(callback: () => void): void;
}

/** A thread's side of the lanes: it starts each record when the one before it has finished and a slot is free. */
export class LaneRunner {
  readonly #callTable: CallTable;
  readonly #slots: number;
  readonly #host: RunnerHost;
  // By ticket. They are the thread's own, so they still describe a ticket that the main thread has reissued until
  // its new record arrives, which is after every record that names the old one.
  readonly #status: Uint8Array;
  readonly #successor: Int32Array;
  readonly #arrival: Float64Array;
  /** Records that could start on arrival, and those that had to wait for their lane. The older front goes first. */
  readonly #arrived = new IntQueue();
  readonly #unblocked = new IntQueue();
  #arrivals = 0;
  #running = 0;
  #written = 0;
  #notified = 0;
  /** Since then, a record has come back that the main thread must see to. */
  #anyUnfinished = false;
  #starting = false;
  #resumeDue = false;
  #sliceEndMs = Infinity;
  #settledAtMs = 0;

  constructor(callTable: CallTable, slots: number, host: RunnerHost) {
    this.#callTable = callTable;
    this.#slots = slots;
    this.#host = host;
    this.#status = new Uint8Array(callTable.states.length);
    this.#successor = new Int32Array(callTable.states.length);
    this.#arrival = new Float64Array(callTable.states.length);
  }

  /** Takes a record that must wait for the ticket `after`. Call `run` after the last of a slab. */
  accept(ticket: number, after: number): void {
    this.#status[ticket] = PENDING;
    this.#successor[ticket] = NONE;
    this.#arrival[ticket] = this.#arrivals++;
    if (after === NONE || this.#status[after] === DONE) {
      this.#arrived.push(ticket);
    } else if (this.#status[after] === CLOSED) {
      this.#giveBack(ticket);
    } else {
      // An earlier successor can only be one that was recalled.
      if (this.#successor[after] !== NONE) this.#giveBack(this.#successor[after]);
      this.#successor[after] = ticket;
    }
  }

  run(): void {
    this.#startAll(this.#host.nowMs());
  }

  settle(ticket: number, outcome: Outcome): void {
    const nowMs = (this.#settledAtMs = this.#host.nowMs());
    const successor = this.#successor[ticket];
    this.#callTable.durationsMs[ticket] = nowMs - this.#callTable.sinceMs[ticket];
    this.#running--;
    this.#report(ticket, outcome);
    this.#status[ticket] = outcome === FAILED ? CLOSED : DONE;
    if (outcome === FAILED) this.#giveBack(successor);
    else if (successor !== NONE) this.#unblocked.push(successor);
    if (!this.#starting) this.#startAll(nowMs);
  }

  #startAll(nowMs: number): void {
    const { states, sinceMs, leaseMs } = this.#callTable;
    if (this.#sliceEndMs === Infinity) {
      this.#sliceEndMs = nowMs + SLICE_MS;
      this.#host.afterTurn(this.#endSlice);
    }
    while (this.#running < this.#slots && nowMs < this.#sliceEndMs) {
      const ticket = this.#takeOldest();
      if (ticket === NONE) return;
      sinceMs[ticket] = nowMs;
      if (nowMs > leaseMs[0] || Atomics.compareExchange(states, ticket, QUEUED, RUNNING) !== QUEUED) {
        this.#giveBack(ticket);
        continue;
      }
      this.#running++;
      this.#starting = true;
      this.#host.start(ticket);
      this.#starting = false;
      if (this.#status[ticket] === PENDING) {
        // An async handler that only computed has finished already. Learn that before the next one can kill the thread.
        if (this.#resumeDue || !this.#hasWaiting()) return;
        this.#host.afterMicrotasks(this.#resume);
        this.#resumeDue = true;
        return;
      }
      nowMs = this.#settledAtMs;
    }
  }

  readonly #resume = (): void => {
    this.#resumeDue = false;
    if (this.#hasWaiting()) this.run();
  };

  readonly #endSlice = (): void => {
    this.#sliceEndMs = Infinity;
    // With more left to start than it has done, it can wait until the main thread reads the ring unasked.
    const runningLow = ((this.#written - this.#notified) | 0) > this.#arrived.length + this.#unblocked.length;
    if (runningLow) {
      if (this.#anyUnfinished || Atomics.load(this.#callTable.allSent, 0) === 0) this.#host.notify();
      this.#notified = this.#written;
      this.#anyUnfinished = false;
    }
    if (this.#hasWaiting()) this.run();
  };

  #hasWaiting(): boolean {
    return this.#running < this.#slots && this.#arrived.length + this.#unblocked.length > 0;
  }

  #takeOldest(): number {
    const arrived = this.#arrived;
    const unblocked = this.#unblocked;
    if (unblocked.length === 0) return arrived.length === 0 ? NONE : arrived.shift();
    const arrivedFirst = arrived.length > 0 && this.#arrival[arrived.peek()] < this.#arrival[unblocked.peek()];
    return arrivedFirst ? arrived.shift() : unblocked.shift();
  }

  /** Also after a failure with nothing behind it. */
  #giveBack(first: number): void {
    this.#anyUnfinished = true;
    for (let ticket = first; ticket !== NONE; ticket = this.#successor[ticket]) {
      this.#status[ticket] = CLOSED;
      this.#host.discard(ticket);
      this.#report(ticket, RETURNED);
    }
  }

  #report(ticket: number, outcome: Outcome): void {
    const { ring, written } = this.#callTable;
    ring[this.#written & (ring.length - 1)] = (ticket << OUTCOME_BITS) | outcome;
    this.#written = (this.#written + 1) | 0;
    Atomics.store(written, 0, this.#written);
  }
}
