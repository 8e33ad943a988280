/**
 * The memory that the main thread shares with one worker thread. A record in a thread is known by a ticket, an index
 * into these arrays. Every ticket comes back through the ring exactly once, and only then is it used again.
 */
export interface CallTable {
  /**
   * Written by both, in turns. The main thread stores QUEUED while the ticket is free. Then the thread swaps in RUNNING to
   * start the record, or the main thread RECALLED to take it back: only one swap succeeds, so no record runs in two
   * places. Only the thread turns RUNNING into OVERDUE. A run's ticket has a `runState`, which the thread moves on by a
   * swap for each call, until the main thread swaps in RUNNING or RECALLED.
   */
  readonly states: Int32Array;
  /**
   * When the record was sent, written by the main thread while the ticket is free. Then when it started, written by the
   * thread before its swap, so that whoever sees RUNNING never takes time in the queue for a timeout.
   */
  readonly sinceMs: Float64Array;
  /** Written by the thread, before the ticket enters the ring. */
  readonly durationsMs: Float64Array;
  /**
   * `ticket << OUTCOME_BITS | outcome`, written by the thread. It has room for every ticket, so nothing unread is
   * overwritten. It outlives the thread, so a dead thread's finished records are known.
   */
  readonly ring: Int32Array;
  /** How many entries the ring has had; it wraps. Stored by the thread after the entry, so none is read half made. */
  readonly written: Int32Array;
  /** No record starts after this time. Written by the main thread, and read before every start. */
  readonly leaseMs: Float64Array;
  /** 1 while nothing waits for a call to finish, so the thread need not wake the main thread. Written by that. */
  readonly allSent: Int32Array;
  /** One for each run in the thread: each call's start and duration, written before the swap that says it has finished. */
  readonly runTimesMs: readonly Float64Array[];
}

export const QUEUED = 1;
export const RUNNING = 2;
export const RECALLED = 3;
/** Still running, although its thread has fired its timeout signal. */
export const OVERDUE = 4;

/** The phases of a run's call: it has not started, it has, or it has and the thread will start no other. */
export const RUN_WAITS = 5;
export const RUN_GOES = 6;
export const RUN_ENDS = 7;

/** All calls before this one have finished. */
export function runState(call: number, phase: number): number {
  return (call << 3) | phase;
}

export function callOf(state: number): number {
  return state >> 3;
}

export function phaseOf(state: number): number {
  return state & 7;
}

export const MOST_RUN_CALLS = 1024;
/** Slabs that waited longer in a thread would outlive two young collections, and then be freed only by a full one. */
const MOST_RUNS = 16;

export const FINISHED = 0;
export const DUPLICATE = 1;
export const FAILED = 2;
/** Never started: recalled, behind a failure in its lane, or past the lease. */
export const RETURNED = 3;
export const OUTCOME_BITS = 2;

export type Outcome = typeof FINISHED | typeof DUPLICATE | typeof FAILED | typeof RETURNED;

/** Room for at least this many tickets. */
export function createCallTable(tickets: number, runs = MOST_RUNS, runCalls = MOST_RUN_CALLS): CallTable {
  const capacity = 2 ** Math.ceil(Math.log2(tickets));
  const ints = (length: number): Int32Array => new Int32Array(new SharedArrayBuffer(4 * length));
  const floats = (length: number): Float64Array => new Float64Array(new SharedArrayBuffer(8 * length));
  const times = floats(runs * 2 * runCalls);
  return {
    states: ints(capacity),
    sinceMs: floats(capacity),
    durationsMs: floats(capacity),
    ring: ints(capacity),
    written: ints(1),
    leaseMs: floats(1),
    allSent: ints(1),
    runTimesMs: Array.from({ length: runs }, (_, i) => times.subarray(i * 2 * runCalls, (i + 1) * 2 * runCalls)),
  };
}
