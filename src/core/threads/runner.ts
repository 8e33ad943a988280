import {
  FAILED,
  FINISHED,
  OUTCOME_BITS,
  QUEUED,
  RETURNED,
  RUN_ENDS,
  RUN_GOES,
  RUN_WAITS,
  RUNNING,
  runState,
  type CallTable,
  type Outcome,
} from '../../protocol/call-table.js';
import { NONE } from '../../protocol/slab.js';
import { Arrivals } from './arrivals.js';
import { Pacer } from './pacer.js';
import type { Precedence } from './precedence.js';

/** After starting records for this long, a thread lets its timers, sockets and messages have a turn. */
const SLICE_MS = 2;

export interface RunnerHost {
  nowMs(): number;
  /** Runs the handler, and calls `settle` when it is over, which may be before this returns. `call` counts in a run. */
  start(ticket: number, call: number): void;
  /** True when the call is sure to outlast the promise reactions that are due. */
  waits(ticket: number): boolean;
  /** Nothing more will start under this ticket. */
  discard(ticket: number): void;
  /** Tells the main thread to read the ring. */
  notify(): void;
  /** Calls back once no promise reaction is left to run. */
  afterMicrotasks(callback: () => void): void;
  /** Calls back after the event loop has had a turn. */
  afterTurn(callback: () => void): void;
  afterMs(delayMs: number, callback: () => void): void;
}

/** A run, as its thread goes through it. */
interface Walk {
  readonly ticket: number;
  readonly calls: number;
  readonly timesMs: Float64Array;
  /** The one that is under way, or next. */
  call: number;
}

/**
 * A thread's side: it starts each ticket when the one before it has finished and a slot is free. A run makes one call
 * after another, and ends at the first that waits or does not simply finish.
 */
export class Runner {
  readonly #callTable: CallTable;
  readonly #slots: number;
  readonly #host: RunnerHost;
  readonly #arrivals: Arrivals;
  readonly #pacer: Pacer | undefined;
  readonly #precedence: Precedence | undefined;
  /** A timer is set for the next start. */
  #paced = false;
  /** By ticket, until the run ends. */
  readonly #walks: (Walk | undefined)[];
  /** The run that has a call under way. Nothing else starts meanwhile. */
  #walk: Walk | undefined;
  #running = 0;
  #written = 0;
  /** Entries of the ring that the main thread has not been told of, and whether it must see to any of them. */
  #untold = 0;
  #anyUnfinished = false;
  /** Inside the host's `start`: whether that call has ended, and whether its run's next call is to follow. */
  #starting = false;
  #ended = false;
  #goesOn = false;
  #resumeDue = false;
  #sliceEndMs = Infinity;
  #settledAtMs = 0;

  /** `sharesLoop`: the thread is the caller's, and has requests of its own to serve. */
  constructor(callTable: CallTable, slots: number, host: RunnerHost, sharesLoop = false, precedence?: Precedence) {
    this.#precedence = precedence;
    if (precedence) precedence.waiting = () => this.#arrivals.length > 0;
    this.#pacer = sharesLoop ? new Pacer() : undefined;
    this.#callTable = callTable;
    this.#slots = slots;
    this.#host = host;
    this.#arrivals = new Arrivals(callTable.states.length, (ticket) => this.#report(ticket, RETURNED));
    this.#walks = new Array<undefined>(callTable.states.length).fill(undefined);
  }

  /** Takes a call that must wait for the ticket `after`. Call `run` after the last of a slab. */
  accept(ticket: number, after: number): void {
    this.#arrivals.add(ticket, after, false);
  }

  acceptRun(ticket: number, after: number, slot: number, calls: number): void {
    this.#walks[ticket] = { ticket, calls, timesMs: this.#callTable.runTimesMs[slot], call: 0 };
    this.#arrivals.add(ticket, after, true);
  }

  /** Never from a promise reaction: a call that is under way now has shown that it waits. */
  run(): void {
    this.#cutWalk();
    this.#startAll(this.#host.nowMs());
  }

  settle(ticket: number, outcome: Outcome): void {
    const nowMs = (this.#settledAtMs = this.#host.nowMs());
    const walk = this.#walk;
    if (walk?.ticket !== ticket) {
      if (!this.#starting) this.#pacer?.ended(nowMs);
      this.#end(ticket, outcome, nowMs);
    } else if (outcome !== FINISHED || !this.#step(walk, nowMs)) {
      this.#endWalk(walk);
      this.#end(ticket, outcome, nowMs);
    }
    if (this.#starting) return void (this.#ended = true);
    if (this.#goesOn && walk && !this.#start(ticket, walk)) return;
    this.#startAll(this.#settledAtMs);
  }

  #startAll(nowMs: number): void {
    const { states, sinceMs, leaseMs } = this.#callTable;
    if (this.#sliceEndMs === Infinity) {
      this.#sliceEndMs = nowMs + SLICE_MS;
      this.#host.afterTurn(this.#endSlice);
    }
    while (this.#running < this.#slots && nowMs < this.#sliceEndMs && !this.#walk) {
      if (this.#pacer && this.#waitsForPacer(this.#pacer, nowMs)) return;
      if (this.#precedence && this.#arrivals.length > 0 && !this.#precedence.mayStart(nowMs)) return;
      const ticket = this.#arrivals.takeOldest();
      if (ticket === NONE) return;
      const walk = this.#walks[ticket];
      const queued = walk ? runState(walk.call, RUN_WAITS) : QUEUED;
      const running = walk ? runState(walk.call, RUN_GOES) : RUNNING;
      sinceMs[ticket] = nowMs;
      if (nowMs > leaseMs[0] || Atomics.compareExchange(states, ticket, queued, running) !== queued) {
        this.#arrivals.giveBack(ticket);
        continue;
      }
      this.#running++;
      this.#pacer?.started(nowMs);
      this.#walk = walk;
      if (this.#start(ticket, walk)) {
        nowMs = this.#settledAtMs;
      } else if (this.#resumeDue || !this.#hasWaiting()) {
        return;
      } else if (!walk && this.#host.waits(ticket)) {
        nowMs = this.#host.nowMs();
      } else {
        // An async handler that only computed has finished already. Learn that before the next one can kill the thread.
        this.#host.afterMicrotasks(this.#resume);
        this.#resumeDue = true;
        return;
      }
    }
  }

  #waitsForPacer(pacer: Pacer, nowMs: number): boolean {
    const waitMs = pacer.waitMs(nowMs);
    if (waitMs <= 0) return false;
    if (this.#hasWaiting()) {
      this.#paced = true;
      this.#host.afterMs(waitMs, () => {
        this.#paced = false;
        this.run();
      });
    }
    return true;
  }

  /** Makes a call, and the next ones of its run for as long as they end at once. False if it leaves one under way. */
  #start(ticket: number, walk: Walk | undefined): boolean {
    this.#starting = true;
    do {
      this.#ended = this.#goesOn = false;
      this.#host.start(ticket, walk ? walk.call : 0);
    } while (this.#goesOn);
    this.#starting = false;
    return this.#ended;
  }

  /** A run's call has finished. One swap says so, and starts the next. False when the main thread has stopped the run. */
  #step(walk: Walk, nowMs: number): boolean {
    const { states, sinceMs, leaseMs } = this.#callTable;
    const { ticket, call, timesMs } = walk;
    const startedAtMs = sinceMs[ticket];
    const goesOn = call + 1 < walk.calls && nowMs < this.#sliceEndMs && nowMs <= leaseMs[0];
    const running = runState(call, RUN_GOES);
    timesMs[2 * call] = startedAtMs;
    timesMs[2 * call + 1] = nowMs - startedAtMs;
    sinceMs[ticket] = nowMs;
    if (
      Atomics.compareExchange(states, ticket, running, runState(call + 1, goesOn ? RUN_GOES : RUN_WAITS)) !== running
    ) {
      sinceMs[ticket] = startedAtMs;
      return false;
    }
    walk.call++;
    if ((this.#goesOn = goesOn)) return true;
    this.#walk = undefined;
    if (walk.call === walk.calls) {
      this.#end(ticket, FINISHED, nowMs);
      // Quick runs would all be over before the slice is.
      if (2 * this.#untold >= this.#callTable.runTimesMs.length) this.#tell();
    } else {
      this.#running--;
      this.#arrivals.putBack(ticket);
    }
    return true;
  }

  #cutWalk(): void {
    const walk = this.#walk;
    if (!walk) return;
    const { ticket, call } = walk;
    Atomics.compareExchange(this.#callTable.states, ticket, runState(call, RUN_GOES), runState(call, RUN_ENDS));
    this.#endWalk(walk);
    this.#host.notify();
  }

  /** The call that is under way is its run's last, and an ordinary one from now on. */
  #endWalk({ ticket }: Walk): void {
    this.#walk = undefined;
    this.#anyUnfinished = true;
    this.#arrivals.cutShort(ticket);
  }

  #end(ticket: number, outcome: Outcome, nowMs: number): void {
    this.#callTable.durationsMs[ticket] = nowMs - this.#callTable.sinceMs[ticket];
    this.#running--;
    this.#report(ticket, outcome);
    this.#arrivals.ended(ticket, outcome !== FAILED);
  }

  readonly #resume = (): void => {
    this.#resumeDue = false;
    this.#cutWalk();
    if (this.#hasWaiting()) this.#startAll(this.#host.nowMs());
  };

  readonly #endSlice = (): void => {
    this.#sliceEndMs = Infinity;
    this.#pacer?.turnEnded(this.#settledAtMs);
    this.#precedence?.turnEnded(this.#host.nowMs(), this.#settledAtMs);
    this.#cutWalk();
    // With more left to start than it has done, it can wait until the main thread reads the ring unasked.
    if (this.#untold > this.#arrivals.length) this.#tell();
    if (this.#hasWaiting()) this.#startAll(this.#host.nowMs());
  };

  #tell(): void {
    if (this.#anyUnfinished || Atomics.load(this.#callTable.allSent, 0) === 0) this.#host.notify();
    this.#untold = 0;
    this.#anyUnfinished = false;
  }

  #hasWaiting(): boolean {
    return this.#running < this.#slots && this.#arrivals.length > 0 && !this.#paced;
  }

  #report(ticket: number, outcome: Outcome): void {
    const { ring, written } = this.#callTable;
    if (this.#precedence) this.#precedence.calls += this.#walks[ticket]?.call ?? Number(outcome !== RETURNED);
    this.#walks[ticket] = undefined;
    this.#host.discard(ticket);
    this.#anyUnfinished ||= outcome === FAILED || outcome === RETURNED;
    ring[this.#written & (ring.length - 1)] = (ticket << OUTCOME_BITS) | outcome;
    this.#written = (this.#written + 1) | 0;
    this.#untold++;
    Atomics.store(written, 0, this.#written);
  }
}
