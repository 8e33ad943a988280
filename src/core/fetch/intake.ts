import { createRecordColumns } from '../../protocol/record-columns.js';
import { Budget } from '../records/budget.js';
import type { Partition } from '../group/partition.js';
import { Placer } from './fetcher.js';
import type { FetchError, Ports } from '../common/ports.js';
import { chargeFor, type RecordBuffer } from '../records/record-buffer.js';
import { Throttle } from './throttle.js';

/** One poll drains no more, so that threads are fed and events answered in between. */
const POLL_RECORDS = 4096;
const PLAN_INTERVAL_MS = 10;
const SMALLEST_RECORD_BYTES = 32;
const ERROR_BACKOFF_MS = 1000;

export interface IntakeListener {
  /** Whether records of the topic with this id are still the partition's. */
  isSameTopic(partition: Partition, topicId: string | undefined): boolean;
  /** The partition's position is not in the log. */
  reset(partition: Partition, error: FetchError): void;
  /** Its fetcher has stopped, and has left no word why. */
  stopped(partition: Partition): void;
}

/** Moves records from librdkafka's queues into the buffer, and holds a partition for which there is no room. */
export class Intake {
  /** When it next has something to do without news from outside. */
  dueAtMs = 0;

  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #budget: Budget;
  readonly #throttle: Throttle;
  readonly #placer: Placer;
  readonly #listener: IntakeListener;
  readonly #batch;
  #turn = 0;
  #plannedAtMs = -Infinity;

  constructor(bufferBytes: number, ports: Ports, buffer: RecordBuffer, listener: IntakeListener) {
    this.#ports = ports;
    this.#buffer = buffer;
    this.#budget = new Budget(bufferBytes);
    this.#throttle = new Throttle(bufferBytes, ports.kafka, this.#budget);
    this.#placer = new Placer(ports);
    this.#listener = listener;
    this.#batch = createRecordColumns(Math.ceil(Math.min(POLL_RECORDS, bufferBytes / chargeFor(0))));
  }

  /** Returns how many records it drained. */
  poll(partitions: readonly Partition[], nowMs: number): number {
    this.dueAtMs = Infinity;
    this.#budget.recount(partitions, this.#buffer.bytes);
    let records = 0;
    for (let left = partitions.length; left > 0 && records < POLL_RECORDS; left--) {
      this.#turn = (this.#turn + 1) % partitions.length;
      const partition = partitions[this.#turn];
      const { fetch } = partition;
      if (!fetch.readable || fetch.paused || partition.state !== 'active') continue;
      const room = this.#budget.room(partition);
      fetch.held = room === 0;
      if (room > 0) records += this.#drain(partition, room, nowMs);
    }
    if (records >= POLL_RECORDS) this.dueAtMs = nowMs;

    const unplaced = partitions.filter(({ fetch, state }) => fetch.seekAtMs <= nowMs && state === 'active');
    if (unplaced.length > 0) this.#seek(unplaced, nowMs);
    if (unplaced.length > 0 || nowMs - this.#plannedAtMs >= PLAN_INTERVAL_MS) this.#plan(partitions, nowMs);
    else if (partitions.some(({ fetch }) => fetch.paused)) this.#dueBy(this.#plannedAtMs + PLAN_INTERVAL_MS);
    return records;
  }

  #drain(partition: Partition, room: number, nowMs: number): number {
    const { fetch, tracker } = partition;
    // Small records cost most for their size, so that is the guess until some have been seen.
    const recordBytes = fetch.dequeuedAtMs === 0 ? SMALLEST_RECORD_BYTES : fetch.recordBytes;
    const maxBytes = Math.ceil((room * recordBytes) / chargeFor(recordBytes));
    const drained = this.#ports.kafka.dequeue(partition, maxBytes, this.#batch);
    const { count, error, position } = drained;
    if (!this.#listener.isSameTopic(partition, drained.topicId)) {
      this.#ports.kafka.release(this.#batch.ids.subarray(0, count));
      return 0;
    }
    const bytesBefore = partition.bytes;
    const nextBefore = tracker.next;
    this.#buffer.take(partition, this.#batch, count);
    this.#budget.spend(partition, partition.bytes - bytesBefore);
    if (position && position.offset >= tracker.next) tracker.advance(position.offset, position.leaderEpoch);
    else if (count > 0) tracker.advance(tracker.next, this.#batch.leaderEpochs[count - 1]);
    if (tracker.next > nextBefore) {
      this.#placer.heard(partition);
      partition.problem = undefined;
    }
    partition.logEnd = Math.max(partition.logEnd, drained.logEnd ?? 0, tracker.next);
    fetch.readable = !drained.empty;
    if (count > 0) {
      let bytes = 0;
      for (let i = 0; i < count; i++) bytes += this.#batch.sizes[i];
      fetch.recordBytes = bytes / count;
      fetch.dequeuedAtMs = nowMs;
      this.#throttle.observe(partition, count + (drained.empty ? 0 : this.#ports.kafka.queued(partition)));
    }
    if (error) this.#recover(partition, error, nowMs);
    else if (fetch.readable) this.dueAtMs = nowMs;
    return count;
  }

  /** After any error librdkafka's own position may be past records that we never saw, so it is set again from ours. */
  #recover(partition: Partition, error: FetchError, nowMs: number): void {
    if (error.kind === 'reset') {
      this.#listener.reset(partition, error);
      return;
    }
    const { topic, tracker, fetch } = partition;
    this.#ports.emit({ type: 'fetch-error', topic, partition: partition.partition, offset: tracker.next, error });
    partition.problem = error.message;
    fetch.seekAtMs = nowMs + ERROR_BACKOFF_MS;
    if (!fetch.paused) this.#pause([partition], nowMs);
  }

  #seek(partitions: readonly Partition[], nowMs: number): void {
    for (const partition of this.#placer.seek(partitions, nowMs)) {
      // The error may still be there, behind another.
      const { count, error } = this.#ports.kafka.dequeue(partition, 1, this.#batch);
      this.#ports.kafka.release(this.#batch.ids.subarray(0, count));
      if (error?.kind === 'reset') this.#listener.reset(partition, error);
      else this.#listener.stopped(partition);
    }
    for (const { fetch } of partitions) this.#dueBy(fetch.seekAtMs);
  }

  #plan(partitions: readonly Partition[], nowMs: number): void {
    this.#plannedAtMs = nowMs;
    const active = partitions.filter(({ state }) => state === 'active');
    const silent = this.#placer.silent(active, nowMs);
    if (silent.length > 0) {
      this.#pause(silent, nowMs);
      this.dueAtMs = nowMs;
    }
    const { pause, resume } = this.#throttle.plan(active, nowMs);
    if (pause.length > 0) this.#pause(pause, nowMs);
    // A paused queue gives up its memory only when it is polled.
    for (const partition of pause) this.#drain(partition, 1, nowMs);
    if (resume.length > 0) this.#ports.kafka.resume(resume);
    for (const { fetch } of resume) {
      fetch.paused = false;
      fetch.readable = true;
      fetch.changedAtMs = nowMs;
      // The guess fades, so that one outsized fetch is not charged for ever.
      fetch.prefetchBytes *= 0.75;
      this.dueAtMs = nowMs;
    }
  }

  #pause(partitions: readonly Partition[], nowMs: number): void {
    this.#ports.kafka.pause(partitions);
    for (const { fetch } of partitions) {
      fetch.paused = true;
      fetch.held = false;
      fetch.changedAtMs = nowMs;
    }
  }

  #dueBy(atMs: number): void {
    this.dueAtMs = Math.min(this.dueAtMs, atMs);
  }
}
