/**
 * Whether a thread is on its way out, in a shared word that only ever rises. The main thread writes ENDING before it
 * ends a thread, and the thread when it ends by itself. Only native/thread-guard.h writes ABORTED. A second word says
 * that the guard is in place.
 */
export type Fate = Int32Array;

const LIVING = 0;
/** It starts no more records, but stops only when the native calls that it has made are over. */
const ENDING = 1;
/** Native code aborted while it was ending. It runs nothing more, and never stops. */
const ABORTED = 2;
const GUARDED_WORD = 1;
/** Only a module that Node preloads, and that never finishes loading, takes so long. */
const LONGEST_BOOT_MS = 30_000;

export function createFate(): Fate {
  return new Int32Array(new SharedArrayBuffer(8));
}

export function markGuarded(fate: Fate): void {
  Atomics.store(fate, GUARDED_WORD, 1);
}

/**
 * Terminating a thread that has no guard yet can abort the process: Node 20 does in a `require()` of an ES module, and
 * so can any native module. Such a thread ends itself as soon as it has one.
 */
export function endThread(fate: Fate, worker: { terminate(): unknown } | undefined, afterMs = 0): void {
  markEnding(fate);
  const guarded = Atomics.load(fate, GUARDED_WORD) === 1;
  setTimeout(() => void worker?.terminate(), guarded ? afterMs : LONGEST_BOOT_MS).unref();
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
