import { createRecordColumns, type RecordColumns } from '../../protocol/record-columns.js';
import type { Dequeued, FetchError, PlacedRoute, Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { Budget, chargeFor, type RecordBuffer } from '../records/index.js';
import { Delay } from './delay.js';
import { Fetcher } from './fetcher.js';
import { Throttle } from './throttle.js';

/** One poll dequeues no more, so that threads are fed and events answered in between. */
const POLL_RECORDS = 16_384;
const DEQUEUE_RECORDS = 4096;
const PLAN_INTERVAL_MS = 10;
/** A plan looks at every partition, so with many it comes less often. */
const PLANNED_PER_MS = 25;
/** While no record comes or goes, and no partition waits for its turn. */
const STILL_PLAN_INTERVAL_MS = 250;
const SMALLEST_RECORD_BYTES = 32;

export interface IntakeListener {
  /** Whether records of the topic with this id are still the partition's. */
  isSameTopic(partition: Partition, topicId: string | undefined): boolean;
  /** The partition's position is not in the log. */
  reset(partition: Partition, error: FetchError): void;
  /** Its fetcher has stopped, and has left no word why. */
  stopped(partition: Partition): void;
}

/** Moves one route's records from librdkafka's queues into the buffer, and holds a partition for which there is no room. */
export class Intake {
  /** When it next has something to do without news from outside. */
  dueAtMs = 0;
  readonly delay: Delay | undefined;

  readonly #route: number;
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #budget: Budget;
  readonly #throttle: Throttle;
  readonly #listener: IntakeListener;
  readonly #columns: RecordColumns;
  readonly #fetchers = new WeakMap<Partition, Fetcher>();
  /** The last list of active partitions, and their fetchers. */
  #active: { partitions: readonly Partition[]; fetchers: readonly Fetcher[] } = { partitions: [], fetchers: [] };
  /** Those that fetch and may have records, in the order of their turns. */
  readonly #readable = new Set<Fetcher>();
  /** No fetcher is due for a seek before this. */
  #seekAtMs = 0;
  /** What the last plan found. `bytes` is what the route's records counted for, and NaN once more have come. */
  #planned = { atMs: -Infinity, bytes: NaN, anyPaused: false, anyWaiting: false };

  /** `fetchBytes` is how much librdkafka asks of a partition in one fetch. */
  constructor(
    { index, bufferBytes, delayMs }: PlacedRoute,
    fetchBytes: number,
    ports: Ports,
    buffer: RecordBuffer,
    listener: IntakeListener,
  ) {
    this.#route = index;
    this.#ports = ports;
    this.#buffer = buffer;
    this.delay = delayMs ? new Delay(delayMs, ports, buffer.table) : undefined;
    this.#budget = new Budget(bufferBytes, this.delay !== undefined);
    this.#throttle = new Throttle(bufferBytes, fetchBytes, ports.kafka, this.#budget);
    this.#listener = listener;
    this.#columns = createRecordColumns(Math.ceil(Math.min(DEQUEUE_RECORDS, bufferBytes / chargeFor(0))));
  }

  fetcherOf(partition: Partition): Fetcher {
    const fetcher = this.#fetchers.get(partition) ?? new Fetcher(partition);
    this.#fetchers.set(partition, fetcher);
    return fetcher;
  }

  /** Some partition may have more, once records have finished. */
  get wantsRoom(): boolean {
    return this.#readable.size > 0 || this.#planned.anyPaused;
  }

  /** Its queue has turned non-empty. */
  readable(partition: Partition): void {
    const fetcher = this.fetcherOf(partition);
    fetcher.setReadable(true);
    this.#readable.add(fetcher);
  }

  /** It has more in its log and no room for it, or it has taken the others' room. */
  isOutOfRoom(partition: Partition): boolean {
    if (this.#budget.isCrowding(partition)) return true;
    const { recordBytes, held } = this.fetcherOf(partition);
    // The log's end is known only as of the last dequeue, or of a second ago.
    return (held || partition.logEnd > partition.tracker.next) && this.#budget.room(partition, recordBytes) === 0;
  }

  /** Returns how many records it dequeued. `partitions` is a new list whenever it has changed. */
  poll(partitions: readonly Partition[], nowMs: number): number {
    if (partitions !== this.#active.partitions) {
      this.#active = { partitions, fetchers: partitions.map((partition) => this.fetcherOf(partition)) };
      this.#seekAtMs = 0;
      this.#planned.bytes = NaN;
    }
    const { fetchers } = this.#active;
    const planned = this.#planned;
    const bytes = this.#buffer.routeBytes[this.#route];
    const still = bytes === planned.bytes && !planned.anyWaiting && this.#readable.size === 0;
    const planAtMs = planned.atMs + (still ? STILL_PLAN_INTERVAL_MS : planIntervalMs(fetchers));
    this.dueAtMs = Infinity;
    if (!still || nowMs >= Math.min(planAtMs, this.#seekAtMs)) this.#budget.recount(partitions, bytes);
    const records = this.#dequeueReadable(nowMs);
    if (records > 0) planned.bytes = NaN;

    const sought = nowMs >= this.#seekAtMs && this.#seekUnplaced(fetchers, nowMs);
    if (sought || nowMs >= planAtMs) this.#plan(fetchers, nowMs);
    else if (planned.anyPaused) this.#dueBy(planAtMs);
    this.#dueBy(this.#seekAtMs);
    if (this.delay) this.#dueBy(nowMs + this.delay.waitMs);
    return records;
  }

  #dequeueReadable(nowMs: number): number {
    const readable = this.#readable;
    let records = 0;
    let left = readable.size;
    for (const fetcher of readable) {
      if (left-- === 0 || records >= POLL_RECORDS) break;
      // One that is resumed comes back.
      if (fetcher.paused || !isActive(fetcher)) {
        readable.delete(fetcher);
        continue;
      }
      if (hasEnoughForRuns(fetcher.partition)) continue;
      const room = this.#budget.room(fetcher.partition, fetcher.recordBytes);
      fetcher.setHeld(room === 0);
      if (room === 0) continue;
      records += this.#dequeue(fetcher, room, nowMs);
      readable.delete(fetcher);
      if (fetcher.readable) readable.add(fetcher);
    }
    if (records >= POLL_RECORDS) this.dueAtMs = nowMs;
    return records;
  }

  #dequeue(fetcher: Fetcher, room: number, nowMs: number): number {
    const { kafka } = this.#ports;
    const { partition } = fetcher;
    // Small records cost most for their size, so that is the guess until some have been seen.
    const recordBytes = fetcher.dequeuedAtMs === 0 ? SMALLEST_RECORD_BYTES : fetcher.recordBytes;
    const dequeued = kafka.dequeue(partition, Math.ceil((room * recordBytes) / chargeFor(recordBytes)), this.#columns);
    const { count, filtered = 0, empty, error } = dequeued;
    if (!this.#listener.isSameTopic(partition, dequeued.topicId)) {
      kafka.release(this.#columns.ids.subarray(0, count));
      return 0;
    }
    const truncatedAt = this.#rewrittenAt(partition, count);
    if (truncatedAt !== undefined) {
      kafka.release(this.#columns.ids.subarray(0, count));
      this.#listener.reset(partition, { kind: 'reset', message: 'the log was truncated', truncatedAt });
      return 0;
    }
    this.#keep(fetcher, dequeued);
    const { rewrittenAt } = partition.tracker;
    // A parked key may have passed that place already.
    if (rewrittenAt !== undefined) {
      this.#listener.reset(partition, { kind: 'reset', message: 'the log was truncated', truncatedAt: rewrittenAt });
      return count;
    }
    fetcher.setReadable(!empty);
    if (count > 0 || filtered > 0) {
      fetcher.noteRecords(count > 0 ? meanOf(this.#columns.sizes, count) : fetcher.recordBytes, nowMs);
      this.#throttle.observe(fetcher, dequeued.queuedBytes ?? 0);
    }
    if (error) this.#recover(fetcher, error, nowMs);
    else if (!empty) this.dueAtMs = nowMs;
    return count;
  }

  /** An offset that comes again is dropped as a repeat. But under a newer leader than we have read, it is another record. */
  #rewrittenAt({ tracker }: Partition, count: number): number | undefined {
    const { offsets, leaderEpochs } = this.#columns;
    let { next } = tracker;
    let readEpoch = tracker.leaderEpochAt(next);
    for (let i = 0; i < count; i++) {
      if (offsets[i] >= next) {
        next = offsets[i] + 1;
        readEpoch = leaderEpochs[i];
      } else if (readEpoch >= 0 && leaderEpochs[i] > readEpoch) {
        return offsets[i];
      }
    }
    return undefined;
  }

  #keep(fetcher: Fetcher, { count, filtered = 0, position, logEnd = -1 }: Dequeued): void {
    const { partition } = fetcher;
    const { tracker, bytes: bytesBefore } = partition;
    const nextBefore = tracker.next;
    const taken = this.#buffer.take(partition, this.#columns, count);
    partition.stats.filtered += filtered;
    this.#budget.spend(partition, partition.bytes - bytesBefore);
    if (position && position.offset >= tracker.next) tracker.advance(position.offset, position.leaderEpoch);
    else if (count > 0) tracker.advance(tracker.next, this.#columns.leaderEpochs[count - 1]);
    if (tracker.next > nextBefore) fetcher.noteProgress();
    partition.sawLogEnd(Math.max(logEnd, tracker.next));
    partition.sawReadableEnd(logEnd);
    if (taken > 0) this.delay?.arrived(partition, this.#columns.ids.subarray(0, taken));
  }

  #recover(fetcher: Fetcher, error: FetchError, nowMs: number): void {
    if (error.kind === 'reset') return this.#listener.reset(fetcher.partition, error);
    const { topic, partition, tracker } = fetcher.partition;
    this.#ports.emit({ type: 'fetch-error', topic, partition, offset: tracker.next, error });
    fetcher.noteError(error.message, nowMs);
    this.#seekAtMs = Math.min(this.#seekAtMs, fetcher.seekAtMs);
    if (!fetcher.paused) this.#pause([fetcher], nowMs);
  }

  /** Returns whether any was due. */
  #seekUnplaced(fetchers: readonly Fetcher[], nowMs: number): boolean {
    const due = fetchers.filter((fetcher) => fetcher.seekAtMs <= nowMs && isActive(fetcher));
    if (due.length > 0) this.#seek(due, nowMs);
    this.#seekAtMs = fetchers.filter(isActive).reduce((atMs, { seekAtMs }) => Math.min(atMs, seekAtMs), Infinity);
    return due.length > 0;
  }

  #seek(fetchers: readonly Fetcher[], nowMs: number): void {
    const { kafka } = this.#ports;
    const accepted = kafka.seek(
      fetchers.map(({ partition: { topic, partition, tracker } }) => ({
        topic,
        partition,
        offset: tracker.next,
        leaderEpoch: tracker.leaderEpochAt(tracker.next),
      })),
    );
    for (const { partition } of fetchers.filter((fetcher, i) => fetcher.noteSeek(accepted[i], nowMs))) {
      // The error that stopped it may still be there, behind another.
      const { count, error } = kafka.dequeue(partition, 1, this.#columns);
      kafka.release(this.#columns.ids.subarray(0, count));
      if (error?.kind === 'reset') this.#listener.reset(partition, error);
      else this.#listener.stopped(partition);
    }
  }

  #plan(fetchers: readonly Fetcher[], nowMs: number): void {
    const bytes = this.#buffer.routeBytes[this.#route];
    const active = fetchers.filter(isActive);
    this.delay?.watch(active.map(({ partition }) => partition));
    const silent = active.filter((fetcher) => fetcher.checkSilence(nowMs));
    if (silent.length > 0) {
      this.#pause(silent, nowMs);
      this.#seekAtMs = nowMs;
    }
    const { pause, resume, anyWaiting } = this.#throttle.plan(active, nowMs);
    if (pause.length > 0) this.#pause(pause, nowMs);
    // A paused queue gives up its memory only when it is polled.
    for (const fetcher of pause) this.#dequeue(fetcher, 1, nowMs);
    if (resume.length > 0) {
      this.#ports.kafka.resume(resume.map(({ partition }) => partition));
      for (const fetcher of resume) fetcher.noteResumed(nowMs);
      for (const fetcher of resume) this.#readable.add(fetcher);
      this.dueAtMs = nowMs;
    }
    const anyPaused = active.some(({ paused }) => paused);
    // Those just paused may have room, and want their next turn.
    this.#planned = { atMs: nowMs, bytes: pause.length > 0 ? NaN : bytes, anyPaused, anyWaiting };
    if (anyWaiting || pause.length > 0) this.#dueBy(nowMs + planIntervalMs(fetchers));
  }

  #pause(fetchers: readonly Fetcher[], nowMs: number): void {
    this.#ports.kafka.pause(fetchers.map(({ partition }) => partition));
    for (const fetcher of fetchers) fetcher.notePaused(nowMs);
  }

  #dueBy(atMs: number): void {
    this.dueAtMs = Math.min(this.dueAtMs, atMs);
  }
}

function planIntervalMs({ length }: readonly Fetcher[]): number {
  return Math.max(PLAN_INTERVAL_MS, length / PLANNED_PER_MS);
}

/** Its runs soon end. Records that were dequeued sooner would have left the processor's cache before their own. */
function hasEnoughForRuns({ tracker, recordsInRuns }: Partition): boolean {
  return recordsInRuns > 0 && tracker.unfinished - tracker.admitted >= 2 * recordsInRuns;
}

function meanOf(values: Int32Array, count: number): number {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += values[i];
  return sum / count;
}

/** A reset in the middle of a poll can end a partition that was active when the poll began. */
function isActive({ partition }: Fetcher): boolean {
  return partition.state === 'active';
}
