import { NO_KEY } from '../../protocol/record-columns.js';
import { NONE } from '../../protocol/slab.js';
import { grown } from '../common/index.js';

/** Finds a lane by its partition and its key's hash. It is a hash table in columns by lane number. */
export class LaneIndex {
  #key = new Float64Array(0);
  #scope = new Int32Array(0);
  /** The next lane in the same bucket. */
  #chain = new Int32Array(0);
  #buckets = new Int32Array(0);

  /** NONE when there is none, and always for NO_KEY. */
  find(scope: number, key: number): number {
    let lane = key === NO_KEY ? NONE : this.#buckets[this.#bucket(scope, key)];
    while (lane !== NONE && (this.#key[lane] !== key || this.#scope[lane] !== scope)) lane = this.#chain[lane];
    return lane;
  }

  add(lane: number, scope: number, key: number): void {
    this.#key[lane] = key;
    this.#scope[lane] = scope;
    if (key === NO_KEY) return;
    const bucket = this.#bucket(scope, key);
    this.#chain[lane] = this.#buckets[bucket];
    this.#buckets[bucket] = lane;
  }

  remove(lane: number): void {
    if (this.#key[lane] === NO_KEY) return;
    const chain = this.#chain;
    const bucket = this.#bucket(this.#scope[lane], this.#key[lane]);
    let before = this.#buckets[bucket];
    if (before === lane) {
      this.#buckets[bucket] = chain[lane];
      return;
    }
    while (chain[before] !== lane) before = chain[before];
    chain[before] = chain[lane];
  }

  has(lane: number): boolean {
    return this.#key[lane] === NO_KEY || this.find(this.#scope[lane], this.#key[lane]) === lane;
  }

  /** `length` is a power of two. */
  grow(length: number, isUsed: (lane: number) => boolean): void {
    const before = this.#key.length;
    this.#key = grown(this.#key, length);
    this.#scope = grown(this.#scope, length);
    this.#chain = grown(this.#chain, length);
    this.#buckets = new Int32Array(2 * length).fill(NONE);
    for (let lane = 0; lane < before; lane++) if (isUsed(lane)) this.add(lane, this.#scope[lane], this.#key[lane]);
  }

  #bucket(scope: number, key: number): number {
    return (key ^ Math.imul(scope, 0x9e3779b1)) & (this.#buckets.length - 1);
  }
}
