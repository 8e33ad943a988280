/**
 * Whether a thread is on its way out, in one shared word that only ever rises. The main thread writes ENDING before it
 * ends a thread, and the thread when it ends by itself. Only native/thread-guard.h writes ABORTED.
 */
export type Fate = Int32Array;

const LIVING = 0;
/** It starts no more records, but stops only when the native calls that it has made are over. */
const ENDING = 1;
/** Native code aborted while it was ending. It runs nothing more, and never stops. */
const ABORTED = 2;

export function createFate(): Fate {
  return new Int32Array(new SharedArrayBuffer(4));
}

export function markEnding(fate: Fate): void {
  Atomics.compareExchange(fate, 0, LIVING, ENDING);
}

export function isEnding(fate: Fate): boolean {
  return Atomics.load(fate, 0) !== LIVING;
}

export function hasAborted(fate: Fate): boolean {
  return Atomics.load(fate, 0) === ABORTED;
}
