import { NO_KEY } from '../../protocol/record-columns.js';
import { ENTRY_LANE, ENTRY_RECORD, NONE } from '../../protocol/slab.js';
import type { BatchSettings } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { Placement } from '../lanes/index.js';
import type { RecordBuffer } from '../records/index.js';

/** Why a run has no more records: it is full, none is left, or the next one's key has a lane or is parked. */
export type RunEnd = 'full' | 'dry' | 'lane';

/** Chooses the records of one run at a time, and writes its slab's entries. */
export class Packer {
  /** What `gather` has found. `stopId` is the record after the last. */
  count = 0;
  end: RunEnd = 'dry';
  stopId = NONE;
  readonly entryWords: number;

  readonly #buffer: RecordBuffer;
  readonly #placement: Placement;
  readonly #batch: BatchSettings | undefined;
  /** In offset order. */
  readonly #ids: Int32Array;
  readonly #entries: Int32Array;
  /** For a batch, by place in `#ids`: the next place of the same key, and whether it is its key's first. */
  readonly #nextOfKey: Int32Array;
  readonly #isFirst: Uint8Array;
  /** A hash table of each key's last place. */
  readonly #lastOfKey: Int32Array;

  constructor(buffer: RecordBuffer, placement: Placement, mostRecords: number, batch: BatchSettings | undefined) {
    this.#buffer = buffer;
    this.#placement = placement;
    this.#batch = batch;
    this.#ids = new Int32Array(mostRecords);
    this.entryWords = 1 + (batch ? ENTRY_LANE : ENTRY_RECORD);
    this.#entries = batch ? new Int32Array(mostRecords * this.entryWords) : this.#ids;
    this.#nextOfKey = new Int32Array(batch ? mostRecords : 0);
    this.#isFirst = new Uint8Array(batch ? mostRecords : 0);
    this.#lastOfKey = new Int32Array(batch ? 4 << Math.log2(mostRecords) : 0);
  }

  get lastId(): number {
    return this.#ids[this.count - 1];
  }

  /** Takes waiting records from `firstId` on. A batch ends at its own limits, and not at `mostCharge`. */
  gather(partition: Partition, firstId: number, most: number, mostCharge: number): void {
    const { tracker } = partition;
    const buffer = this.#buffer;
    const ids = this.#ids;
    const batch = this.#batch;
    const anyLane = this.#placement.lanes.count > 0 || tracker.parked.size > 0;
    let room = batch ? batch.bytes : mostCharge;
    let count = 0;
    let id = firstId;
    for (this.end = 'full'; count < most && id !== NONE; id = tracker.after(id)) {
      // A record that is too large goes alone.
      if ((room -= batch ? buffer.bytesOf(id) : buffer.table.chargeOf(id)) < 0 && count > 0) break;
      if (anyLane && this.#needsLane(id, partition)) {
        this.end = 'lane';
        break;
      }
      ids[count++] = id;
    }
    if (id === NONE && count < most && room > 0) this.end = 'dry';
    this.count = count;
    this.stopId = id;
  }

  /** The entries of what it has gathered. They last until the next call. */
  entries(): Int32Array {
    if (this.#batch) this.#groupByKey();
    return this.#entries.subarray(0, this.count * this.entryWords);
  }

  /** The partition's first waiting records, in the order in which their call has been given them. */
  recordsOfCall(partition: Partition, count: number): number[] {
    const { tracker } = partition;
    for (let i = 0, id = tracker.waiting; i < count; id = tracker.after(id)) this.#ids[i++] = id;
    this.count = count;
    const entries = this.entries();
    return Array.from({ length: count }, (_, i) => entries[i * this.entryWords + ENTRY_RECORD]);
  }

  #needsLane(id: number, partition: Partition): boolean {
    if (this.#placement.findLane(id, partition) !== NONE) return true;
    const { parked } = partition.tracker;
    return parked.size > 0 && parked.get(this.#buffer.table.hashOf(id)) !== undefined;
  }

  /** A batch has each key's records side by side. The place of the first stands for their lane. */
  #groupByKey(): void {
    const { count } = this;
    const ids = this.#ids;
    const entries = this.#entries;
    const nextOfKey = this.#nextOfKey.fill(NONE);
    const lastOfKey = this.#lastOfKey.fill(NONE);
    const isFirst = this.#isFirst.fill(1);
    const placement = this.#placement;
    const mask = lastOfKey.length - 1;
    for (let place = 0; place < count; place++) {
      const key = placement.keyOf(ids[place]);
      if (key === NO_KEY) continue;
      let bucket = key & mask;
      while (lastOfKey[bucket] !== NONE && placement.keyOf(ids[lastOfKey[bucket]]) !== key)
        bucket = (bucket + 1) & mask;
      if (lastOfKey[bucket] !== NONE) {
        nextOfKey[lastOfKey[bucket]] = place;
        isFirst[place] = 0;
      }
      lastOfKey[bucket] = place;
    }
    for (let first = 0, at = 0; first < count; first++) {
      for (let place = isFirst[first] ? first : NONE; place !== NONE; place = nextOfKey[place], at += this.entryWords) {
        entries[at + ENTRY_RECORD] = ids[place];
        entries[at + ENTRY_LANE] = first;
      }
    }
  }
}
