import assert from 'node:assert/strict';
import type { Drained } from '../../src/core/ports.js';
import type { Batch } from '../../src/protocol/batch.js';
import type { Entry, Log } from './log.js';
import type { Membership } from './membership.js';
import type { Store } from './store.js';
import type { World } from './world.js';

const QUEUE_RECORDS = 30;

/** librdkafka's fetcher and queue for one assigned partition. */
export class Fetcher {
  queue: (Entry | 'error' | 'reset')[] = [];
  readonly #world: World;
  readonly #log: Log;
  readonly #group: Membership;
  readonly #onReadable: () => void;
  readonly #startsAtMs: number;
  #paused = true;
  #placed = false;
  #fetching = false;
  /** After a reset it fetches nothing, for as long as the assignment lasts. */
  #stopped = false;
  /** As indexes into the log: the next to fetch, and the next after what was drained. */
  #fetched = 0;
  #consumed = 0;
  #position = -1;

  constructor(world: World, log: Log, group: Membership, onReadable: () => void) {
    this.#world = world;
    this.#log = log;
    this.#group = group;
    this.#onReadable = onReadable;
    this.#startsAtMs = world.clock.nowMs + world.random.pick([0, 0, 10, 80]);
  }

  pause(): void {
    this.#paused = true;
    this.dropPrefetch();
  }

  resume(): void {
    assert(this.#placed, 'a partition was resumed before its seek');
    this.#paused = false;
    this.fetch();
  }

  /** When this races with a drain, the fetcher goes on from too early. */
  dropPrefetch(): void {
    const { random, plan } = this.#world;
    const again = this.#position >= 0 && random.chance(plan.rates.duplicate) ? random.int(1, 5) : 0;
    if (again > 0) this.#world.reached.add('redelivery');
    this.queue = [];
    this.#fetched = Math.max(this.#consumed - again, Math.min(this.#consumed, this.#log.indexOf(this.#log.start)));
  }

  seek(offset: number): boolean {
    if (this.#world.clock.nowMs < this.#startsAtMs) {
      this.#world.reached.add('failed-seek');
      return false;
    }
    this.queue = [];
    this.#fetched = this.#consumed = this.#log.indexOf(offset);
    this.#position = -1;
    return (this.#placed = true);
  }

  drain(maxBytes: number, into: Batch, store: Store): Drained {
    let error: Drained['error'];
    let count = 0;
    for (let bytes = 0; !error && this.queue.length > 0 && bytes < maxBytes && count < into.ids.length;) {
      let entry = this.queue.shift()!;
      if (entry === 'reset') {
        error = { kind: 'reset', message: 'the offset is out of range' };
        this.#stopped = true;
        break;
      }
      if (entry === 'error') {
        // The position moves past a record that is never handed over.
        error = { kind: 'other', message: 'a batch could not be read' };
        entry = this.queue.shift() as Entry;
      }
      this.#position = entry.offset + 1;
      this.#consumed = this.#log.indexOf(this.#position);
      if (error || entry.hidden) continue;
      into.ids[count] = store.add(entry);
      into.offsets[count] = entry.offset;
      into.timestamps[count] = entry.appendedAtMs;
      into.hashes[count] = entry.hash;
      bytes += into.sizes[count++] = entry.bytes;
    }
    this.fetch();
    const logEnd = this.#log.endAt(this.#world.clock.nowMs);
    return { count, empty: this.queue.length === 0, position: this.#position, leaderEpoch: 0, logEnd, error };
  }

  fetch(): void {
    const { clock, random, plan } = this.#world;
    const next = this.#log.entries[this.#fetched];
    if (this.#fetching || !next || !this.#mayFetch()) return;
    this.#fetching = true;
    const delayMs = Math.max(0, next.appendedAtMs - clock.nowMs) + random.between(0.1, plan.networkMs);
    this.#group.loop.after(delayMs, () => {
      this.#fetching = false;
      if (this.#mayFetch()) this.#receive();
      this.fetch();
    });
  }

  #receive(): void {
    const world = this.#world;
    const entries = this.#log.entries
      .slice(this.#fetched, this.#fetched + world.random.int(1, QUEUE_RECORDS))
      .filter(({ appendedAtMs }) => appendedAtMs <= world.clock.nowMs);
    if (entries.length === 0) return;
    if (this.queue.length === 0) this.#onReadable();
    if (entries[0].offset < this.#log.start) {
      if (this.#fetched < this.#consumed) this.#fetched = this.#consumed;
      else this.queue.push('reset');
      return;
    }
    if (world.strikes('fetchError')) this.queue.push('error');
    this.queue.push(...entries);
    this.#fetched += entries.length;
  }

  #mayFetch(): boolean {
    if (this.#stopped || this.queue.at(-1) === 'reset') return false;
    return !this.#paused && !this.#group.awaitsAnswer && this.queue.length < QUEUE_RECORDS;
  }
}
