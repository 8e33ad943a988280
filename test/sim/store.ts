import { chargeFor } from '../../src/core/records/index.js';
import type { Entry } from './log.js';

/** The addon's store of dequeued records. It reuses ids at once, so that a stale one names the wrong record. */
export class Store {
  chargedBytes = 0;
  count = 0;
  largestBytes = 0;
  readonly #entries: (Entry | undefined)[] = [];
  readonly #free: number[] = [];

  add(entry: Entry): number {
    const id = this.#free.pop() ?? this.#entries.length;
    this.#entries[id] = entry;
    this.chargedBytes += chargeFor(entry.bytes);
    this.count++;
    this.largestBytes = Math.max(this.largestBytes, entry.bytes);
    return id;
  }

  get(id: number, use: string): Entry {
    const entry = this.#entries[id];
    if (!entry) throw new Error(`record id ${id} was ${use} after its release`);
    return entry;
  }

  find(partition: number, offset: number): Entry {
    return this.#entries.findLast((entry) => entry?.partition === partition && entry.offset === offset)!;
  }

  release(id: number): void {
    this.chargedBytes -= chargeFor(this.get(id, 'released').bytes);
    this.count--;
    this.#entries[id] = undefined;
    this.#free.push(id);
  }
}
