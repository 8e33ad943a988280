import { NO_KEY } from '../../protocol/record-columns.js';
import { NONE } from '../../protocol/slab.js';
import { grown } from '../common/grow.js';
import type { RecordTable } from '../records/record-table.js';

/** How many of a new lane's records may be in its thread at once. */
const FIRST_ALLOWANCE = 8;

/**
 * The lanes, in columns by lane number. A lane is the admitted records of one key of one partition, oldest first, and
 * exists only while it has some. It knows nothing of epochs, so a record still running from an earlier assignment
 * stays ahead of its key's new records.
 */
export class LaneTable {
  head = new Int32Array(0);
  depth = new Int32Array(0);
  /** The thread that has its first `sent` records, or NONE. */
  thread = new Int32Array(0);
  sent = new Int32Array(0);
  lastSent = new Int32Array(0);
  allowance = new Int32Array(0);
  count = 0;

  readonly #records: RecordTable;
  #tail = new Int32Array(0);
  #key = new Float64Array(0);
  #scope = new Int32Array(0);
  /** The next lane in the same bucket. */
  #chain = new Int32Array(0);
  #buckets = new Int32Array(0);
  #cursor = 0;

  constructor(records: RecordTable) {
    this.#records = records;
    this.#grow();
  }

  /** Adds a record to its key's lane in the partition `scope`, and returns the lane. With NO_KEY it gets its own. */
  append(id: number, scope: number, key: number): number {
    const records = this.#records;
    let lane = key === NO_KEY ? NONE : this.#buckets[this.#bucket(scope, key)];
    while (lane !== NONE && (this.#key[lane] !== key || this.#scope[lane] !== scope)) lane = this.#chain[lane];
    if (lane === NONE) {
      lane = this.#create(scope, key);
      this.head[lane] = id;
    } else {
      records.nextInLane[this.#tail[lane]] = id;
    }
    this.#tail[lane] = id;
    this.depth[lane]++;
    records.lane[id] = lane;
    records.nextInLane[id] = NONE;
    return lane;
  }

  /** The first record that its thread does not have, or NONE. */
  unsent(lane: number): number {
    return this.sent[lane] === 0 ? this.head[lane] : this.#records.nextInLane[this.lastSent[lane]];
  }

  /** Removes the first record. False when that was the end of the lane. */
  shift(lane: number): boolean {
    const id = this.head[lane];
    this.#records.lane[id] = NONE;
    this.head[lane] = this.#records.nextInLane[id];
    if (--this.depth[lane] > 0) return true;
    this.#remove(lane);
    return false;
  }

  /** Removes every record that its thread does not have. */
  dropUnsent(lane: number): void {
    const records = this.#records;
    for (let id = this.unsent(lane); id !== NONE; id = records.nextInLane[id]) records.lane[id] = NONE;
    this.depth[lane] = this.sent[lane];
    if (this.sent[lane] === 0) {
      this.#remove(lane);
    } else {
      this.#tail[lane] = this.lastSent[lane];
      records.nextInLane[this.lastSent[lane]] = NONE;
    }
  }

  #bucket(scope: number, key: number): number {
    return (key ^ Math.imul(scope, 0x9e3779b1)) & (this.#buckets.length - 1);
  }

  #create(scope: number, key: number): number {
    if (2 * this.count >= this.depth.length) this.#grow();
    // Numbers go round in order, so that lanes which start together share cache lines.
    const { depth } = this;
    let lane = this.#cursor;
    while (depth[lane] > 0) lane = (lane + 1) & (depth.length - 1);
    this.#cursor = (lane + 1) & (depth.length - 1);
    this.#key[lane] = key;
    this.#scope[lane] = scope;
    this.thread[lane] = NONE;
    this.sent[lane] = 0;
    this.allowance[lane] = FIRST_ALLOWANCE;
    this.#link(lane);
    this.count++;
    return lane;
  }

  #link(lane: number): void {
    if (this.#key[lane] === NO_KEY) return;
    const bucket = this.#bucket(this.#scope[lane], this.#key[lane]);
    this.#chain[lane] = this.#buckets[bucket];
    this.#buckets[bucket] = lane;
  }

  #remove(lane: number): void {
    const chain = this.#chain;
    if (this.#key[lane] !== NO_KEY) {
      const bucket = this.#bucket(this.#scope[lane], this.#key[lane]);
      let before = this.#buckets[bucket];
      if (before === lane) {
        this.#buckets[bucket] = chain[lane];
      } else {
        while (chain[before] !== lane) before = chain[before];
        chain[before] = chain[lane];
      }
    }
    this.thread[lane] = NONE;
    this.count--;
  }

  #grow(): void {
    const used = this.head.length;
    const length = Math.max(16, 2 * used);
    this.head = grown(this.head, length);
    this.depth = grown(this.depth, length);
    this.thread = grown(this.thread, length);
    this.sent = grown(this.sent, length);
    this.lastSent = grown(this.lastSent, length);
    this.allowance = grown(this.allowance, length);
    this.#tail = grown(this.#tail, length);
    this.#key = grown(this.#key, length);
    this.#scope = grown(this.#scope, length);
    this.#chain = grown(this.#chain, length);
    this.#buckets = new Int32Array(2 * length).fill(NONE);
    for (let lane = 0; lane < used; lane++) if (this.depth[lane] > 0) this.#link(lane);
  }
}
