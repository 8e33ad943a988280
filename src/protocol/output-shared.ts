import { randomUUID } from 'node:crypto';
import { fstatSync } from 'node:fs';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { createTurns } from './output-turns.js';

export type Descriptor = 1 | 2;

/** What a thread posts while RELAYED is set. */
export type Relayed = [descriptor: Descriptor, data: string | Uint8Array];

/** Lines that were never written, by any thread. */
export const DROPPED = 0;
/** 1 once the main thread has found its streams' `write` replaced. Other threads then write by way of it. */
export const RELAYED = 1;
/** What they have posted, and it has not taken yet. */
export const RELAYED_BYTES = 2;

interface Shared {
  words: Int32Array;
  turns: Record<Descriptor, Int32Array>;
  /** The name of the BroadcastChannel. */
  channel: string;
}

function create(): Shared {
  // Node's realpath reads what the last plain stat has left. After a pipe's it follows no link, and modules load wrongly.
  const [out, err] = [1, 2].map((descriptor) => fstatSync(descriptor, { bigint: true }));
  const turns = createTurns();
  return {
    words: new Int32Array(new SharedArrayBuffer(12)),
    turns: { 1: turns, 2: out.dev === err.dev && out.ino === err.ino ? turns : createTurns() },
    channel: randomUUID(),
  };
}

const KEY = 'keylane.output';
/** Each new thread inherits it. */
export const shared = (getEnvironmentData(KEY) as Shared | undefined) ?? create();
setEnvironmentData(KEY, shared);

export function countDropped(): void {
  Atomics.add(shared.words, DROPPED, 1);
}

export function droppedLines(): number {
  return Atomics.load(shared.words, DROPPED) >>> 0;
}

const never = new Int32Array(new SharedArrayBuffer(4));

/** Blocks this thread. */
export function pause(ms: number): void {
  Atomics.wait(never, 0, 0, ms);
}
