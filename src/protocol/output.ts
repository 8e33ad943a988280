import { writeSync } from 'node:fs';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';

const FULL_PIPE_WAIT_MS = 1;
/** A thread can be killed during its turn. One that shows no sign of life for this long is passed over. */
const ABANDONED_MS = 500;

const NEXT_TURN = 0;
const TURN = 1;
/** Raised by the thread whose turn it is, for as long as it waits for the reader. */
const PULSE = 2;

const SHARED = 'keylane.output';
/** Threads take turns, because a full pipe takes part of a line, and so that no busy thread keeps the others out. */
const turns = (getEnvironmentData(SHARED) as Int32Array | undefined) ?? new Int32Array(new SharedArrayBuffer(12));
setEnvironmentData(SHARED, turns);

/** Writes to stdout or stderr from any thread. When it returns the system has the bytes, so no exit can lose them. */
export function writeOutput(descriptor: 1 | 2, data: string | Uint8Array): void {
  const bytes = typeof data === 'string' ? Buffer.from(data) : data;
  const turn = takeTurn();
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      // With no reader or no room on the disk, there is nowhere to say so.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') break;
      Atomics.wait(turns, PULSE, Atomics.add(turns, PULSE, 1) + 1, FULL_PIPE_WAIT_MS);
    }
  }
  endTurn(turn);
}

function takeTurn(): number {
  const mine = Atomics.add(turns, NEXT_TURN, 1);
  for (let turn; ((mine - (turn = Atomics.load(turns, TURN))) | 0) > 0;) {
    const pulse = Atomics.load(turns, PULSE);
    const silent = Atomics.wait(turns, TURN, turn, ABANDONED_MS) === 'timed-out';
    if (silent && pulse === Atomics.load(turns, PULSE)) endTurn(turn);
  }
  return mine;
}

function endTurn(turn: number): void {
  Atomics.compareExchange(turns, TURN, turn, turn + 1);
  Atomics.notify(turns, TURN);
}
