import type { RecordColumns } from '../../protocol/record-columns.js';
import { grown, invariant, Transitions } from '../common/index.js';

/** A record's row in the tables, here and in the addon. */
export const BOOKKEEPING_BYTES = 96;

/** A record is stored once, and copied once more while a thread has it. */
export function chargeFor(storedBytes: number): number {
  return 2 * storedBytes + BOOKKEEPING_BYTES;
}

export const RecordState = {
  /** The id is not in use. */
  Free: 0,
  /** Fetched, and waiting until its partition may admit it, or until a run has finished it. */
  Buffered: 1,
  /** In its lane, and with no thread. */
  InLane: 2,
  /** In its lane, and sent to a thread, where it waits or runs. */
  InThread: 3,
  /** Out of its lane for good: it has ended, or its partition is leaving. */
  Retired: 4,
  /** Out of its lane, because a later record of its key runs in its place. It finishes when that one does. */
  Superseded: 5,
} as const;
export type RecordState = (typeof RecordState)[keyof typeof RecordState];

const { Free, Buffered, InLane, InThread, Retired, Superseded } = RecordState;
const TRANSITIONS = new Transitions<RecordState>('record', RecordState, [
  [Free, [Buffered]],
  [Buffered, [InLane, Free]],
  [InLane, [InThread, Retired]],
  [InThread, [InLane, Retired]],
  [Retired, [Free, Superseded]],
  [Superseded, [InLane, Free]],
]);

/** What the core knows of each stored record, in columns by the record's id. An object for each would cost too much. */
export class RecordTable {
  #state = new Uint8Array(0);
  #timestamp = new Float64Array(0);
  #hash = new Float64Array(0);
  #charge = new Int32Array(0);
  #attempts = new Int32Array(0);

  /** Every id in use is below this. */
  get capacity(): number {
    return this.#state.length;
  }

  add(id: number, timestamp: number, hash: number, charge: number): void {
    if (id >= this.#state.length) this.#grow(Math.max(64, 2 * id));
    this.moveTo(id, Buffered);
    this.#timestamp[id] = timestamp;
    this.#hash[id] = hash;
    this.#charge[id] = charge;
    this.#attempts[id] = 0;
  }

  /** The same for the first `count` of a dequeue. Returns what they count for. */
  addAll({ ids, timestamps, hashes, sizes }: RecordColumns, count: number): number {
    let highest = 0;
    for (let i = 0; i < count; i++) highest = Math.max(highest, ids[i]);
    if (highest >= this.#state.length) this.#grow(Math.max(64, 2 * highest));
    const state = this.#state;
    const timestamp = this.#timestamp;
    const hash = this.#hash;
    const charge = this.#charge;
    const attempts = this.#attempts;
    let bytes = 0;
    for (let i = 0; i < count; i++) {
      const id = ids[i];
      if (state[id] !== Free) TRANSITIONS.check(id, state[id], Buffered);
      state[id] = Buffered;
      timestamp[id] = timestamps[i];
      hash[id] = hashes[i];
      attempts[id] = 0;
      bytes += charge[id] = chargeFor(sizes[i]);
    }
    return bytes;
  }

  /** Frees records that have finished in a run. Returns what they counted for. */
  freeBuffered(ids: Int32Array): number {
    const state = this.#state;
    const charge = this.#charge;
    let bytes = 0;
    for (let i = 0; i < ids.length; i++) {
      const id = ids[i];
      invariant(state[id] === Buffered, 'a run has finished a record that was not waiting', id);
      state[id] = Free;
      bytes += charge[id];
    }
    return bytes;
  }

  /** The one place where a single record's state changes. */
  moveTo(id: number, state: RecordState): void {
    TRANSITIONS.check(id, this.#state[id], state);
    this.#state[id] = state;
  }

  stateOf(id: number): RecordState {
    return this.#state[id] as RecordState;
  }

  timestampOf(id: number): number {
    return this.#timestamp[id];
  }

  /** Of its key, or NO_KEY. */
  hashOf(id: number): number {
    return this.#hash[id];
  }

  /** What it counts for against the buffer. */
  chargeOf(id: number): number {
    return this.#charge[id];
  }

  /** The attempts that it has used up. */
  attemptsOf(id: number): number {
    return this.#attempts[id];
  }

  /** RecordBuffer gives it those of earlier owners. After that only Attempts calls this. */
  setAttempts(id: number, attempts: number): void {
    this.#attempts[id] = attempts;
  }

  #grow(length: number): void {
    this.#state = grown(this.#state, length);
    this.#timestamp = grown(this.#timestamp, length);
    this.#hash = grown(this.#hash, length);
    this.#charge = grown(this.#charge, length);
    this.#attempts = grown(this.#attempts, length);
  }
}
