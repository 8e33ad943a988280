import assert from 'node:assert/strict';
import type { Dequeued, FetchError, LogBound } from '../../src/core/common/index.js';
import { PREFETCH_OVERHEAD_BYTES } from '../../src/core/records/index.js';
import type { RecordColumns } from '../../src/protocol/record-columns.js';
import type { Entry, Log } from './log.js';
import type { Membership } from './membership.js';
import type { Store } from './store.js';
import type { World } from './world.js';

const QUEUE_RECORDS = 30;
const LOOK_AGAIN_MS = 100;

/** What a member's fetchers share. */
export interface Client {
  group: Pick<Membership, 'loop' | 'awaitsAnswer'>;
  /** The id by which it fetches. It follows the metadata, and keeps every position. */
  topicId: string | undefined;
}

/** librdkafka's fetcher and queue for one assigned partition. */
export class Fetcher {
  queue: ({ entry: Entry; leaderEpoch: number } | { error: FetchError })[] = [];
  readonly #world: World;
  readonly #log: Log;
  readonly #client: Client;
  readonly #onReadable: () => void;
  readonly #startsAtMs: number;
  #paused = true;
  #fetching = false;
  /** After a reset it fetches nothing, for as long as the assignment lasts. */
  #stopped = false;
  /** Where it was last sought, the next to fetch, and the next after what was dequeued. */
  #sought: LogBound | undefined;
  #next: LogBound = { offset: 0, leaderEpoch: -1 };
  #position: LogBound | undefined;

  constructor(world: World, log: Log, client: Client, onReadable: () => void, startsInMs?: number) {
    this.#world = world;
    this.#log = log;
    this.#client = client;
    this.#onReadable = onReadable;
    this.#startsAtMs = world.clock.nowMs + (startsInMs ?? world.random.pick([0, 0, 10, 80]));
  }

  pause(): void {
    this.#paused = true;
    this.dropPrefetch();
  }

  resume(): void {
    assert(this.#sought, 'a partition was resumed before its seek');
    this.#paused = false;
    this.fetch();
  }

  /** Harsher than librdkafka, it drops an error in the queue too. When this races with a dequeue, the fetcher goes on from too early. */
  dropPrefetch(): void {
    const { random, plan, reached } = this.#world;
    const position = this.#position;
    if (this.#stopped && this.queue.length > 0) reached.add('reset-error-dropped');
    this.queue = [];
    this.#next = position ?? this.#sought ?? this.#next;
    if (!position || this.#log.rewrites > 0 || !random.chance(plan.rates.duplicate)) return;
    reached.add('redelivery');
    const offset = Math.max(position.offset - random.int(1, 5), Math.min(position.offset, this.#log.start));
    this.#next = { ...position, offset };
  }

  seek({ offset, leaderEpoch }: LogBound): boolean {
    if (this.#stopped || this.#world.clock.nowMs < this.#startsAtMs) {
      this.#world.reached.add('failed-seek');
      return false;
    }
    this.queue = [];
    this.#next = this.#sought = { offset, leaderEpoch };
    this.#position = undefined;
    return true;
  }

  /** As if each record came in a batch of its own. */
  get queuedBytes(): number {
    return this.queue.reduce(
      (sum, item) => sum + ('entry' in item ? item.entry.bytes : 0) + PREFETCH_OVERHEAD_BYTES,
      0,
    );
  }

  dequeue(maxBytes: number, into: RecordColumns, store: Store): Dequeued {
    const { queuedBytes } = this;
    let error: FetchError | undefined;
    let [count, filtered] = [0, 0];
    for (let bytes = 0; this.queue.length > 0 && bytes < maxBytes && count < into.ids.length;) {
      const item = this.queue.shift()!;
      if ('error' in item) {
        error = item.error;
        if (error.kind === 'reset') break;
        continue;
      }
      const { entry, leaderEpoch } = item;
      this.#position = { offset: entry.offset + 1, leaderEpoch };
      // The position has moved past a record that is never handed over.
      if (error) break;
      filtered += Number(entry.filtered);
      if (entry.hidden) continue;
      into.ids[count] = store.add(entry);
      into.offsets[count] = entry.offset;
      into.leaderEpochs[count] = leaderEpoch;
      into.timestamps[count] = entry.timestampMs;
      into.hashes[count] = entry.hash;
      bytes += into.sizes[count++] = entry.bytes;
    }
    this.fetch();
    return {
      count,
      filtered,
      empty: this.queue.length === 0,
      queuedBytes,
      position: error ? undefined : this.#position,
      logEnd: this.#log.endAt(this.#world.clock.nowMs),
      topicId: count + filtered > 0 ? this.#client.topicId : undefined,
      error,
    };
  }

  fetch(): void {
    const { clock, random, plan } = this.#world;
    if (this.#fetching || !this.#mayFetch()) return;
    this.#fetching = true;
    const dueAtMs = this.#log.entries[this.#log.indexOf(this.#next.offset)]?.appendedAtMs ?? Infinity;
    const waitMs = this.#isAway() ? LOOK_AGAIN_MS : Math.min(LOOK_AGAIN_MS, Math.max(0, dueAtMs - clock.nowMs));
    this.#client.group.loop.after(waitMs + random.between(0.1, plan.networkMs), () => {
      this.#fetching = false;
      if (this.#mayFetch() && !this.#isAway()) this.#receive();
      this.fetch();
    });
  }

  #receive(): void {
    const world = this.#world;
    const log = this.#log;
    const { nowMs } = world.clock;
    const { offset, leaderEpoch } = this.#next;
    this.#client.topicId = world.topicId;
    if (offset > 0 && leaderEpoch > log.epoch) return this.#stop('no such epoch');
    const cut = leaderEpoch >= 0 && leaderEpoch < log.epoch ? log.endOfEpoch(leaderEpoch, nowMs) : Infinity;
    if (cut < offset) return this.#stop('the log was truncated', cut);
    if (offset < log.start || offset > log.endAt(nowMs)) {
      if (this.#position && offset < this.#position.offset) this.#next = this.#position;
      else this.#stop('the offset is out of range');
      return;
    }
    const from = log.indexOf(offset);
    const entries = log.entries
      .slice(from, from + world.random.int(1, QUEUE_RECORDS))
      .filter(({ appendedAtMs }) => appendedAtMs <= nowMs);
    if (entries.length === 0) return;
    if (this.queue.length === 0) this.#onReadable();
    if (world.strikes('fetchError'))
      this.queue.push({ error: { kind: 'other', message: 'a batch could not be read' } });
    this.queue.push(...entries.map((entry) => ({ entry, leaderEpoch: log.epochOf(entry.offset) })));
    const last = entries.at(-1)!.offset;
    this.#next = { offset: last + 1, leaderEpoch: log.epochOf(last) };
  }

  #stop(message: string, truncatedAt?: number): void {
    if (this.queue.length === 0) this.#onReadable();
    this.queue.push({ error: { kind: 'reset', message, truncatedAt } });
    this.#stopped = true;
  }

  #isAway(): boolean {
    return this.#world.topicId === undefined || this.#world.clock.nowMs < this.#log.awayUntilMs;
  }

  #mayFetch(): boolean {
    return !this.#stopped && !this.#paused && !this.#client.group.awaitsAnswer && this.queue.length < QUEUE_RECORDS;
  }
}
