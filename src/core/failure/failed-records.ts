import type { Failure, TopicPartition } from '../../protocol/messages.js';
import type { Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';
import { FailureTexts, withoutText } from './failure-texts.js';

interface LastFailure {
  /** It has its text only while that may go into a dead letter. */
  failure: Failure;
  startedAtMs: number;
  failedAtMs: number;
  /** How many records had finished by then. */
  successesBefore: number;
}

interface Entry extends LastFailure {
  id: number;
  /** Unlike its id, this stays when the record leaves memory and is read again. */
  serial: number;
  owner: Partition;
  at: TopicPartition & { offset: number };
  /** Charged or not. */
  failures: number;
  firstStartedAtMs: number;
  firstFailedAtMs: number;
  /** When it first failed under an earlier owner, or before it last left memory. */
  carriedFromMs: number | undefined;
  /** An earlier owner charged it attempts, and did not think that an outage could explain them. */
  cameCharged: boolean;
}

/** A record that has failed and has not finished since. Only FailedRecords writes it. */
export type FailedRecord = Readonly<Entry>;

/** Remembers how each failed record has fared. It decides nothing. */
export class FailedRecords {
  readonly #byId = new Map<number, Entry>();
  readonly #texts = new FailureTexts();
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  #serials = 0;

  constructor(ports: Ports, buffer: RecordBuffer) {
    this.#ports = ports;
    this.#buffer = buffer;
  }

  get count(): number {
    return this.#byId.size;
  }

  get(id: number): FailedRecord | undefined {
    return this.#byId.get(id);
  }

  /** In the order of their first failures here. */
  all(): Iterable<FailedRecord> {
    return this.#byId.values();
  }

  note(id: number, failure: Failure, startedAtMs: number, successesBefore: number): FailedRecord {
    const last = { failure: withoutText(failure), startedAtMs, failedAtMs: this.#ports.nowMs(), successesBefore };
    const record = this.#byId.get(id) ?? this.#first(id, last);
    this.dropText(record);
    this.#byId.set(id, Object.assign(record, last));
    record.failures++;
    return record;
  }

  /** Keeps as much of this failure as there is room for, for the record's dead letter. */
  keepText(record: Entry, failure: Failure): void {
    this.dropText(record);
    record.failure = this.#texts.keep(failure);
  }

  dropText(record: Entry): void {
    record.failure = this.#texts.release(record.failure);
  }

  remove(record: FailedRecord): void {
    this.#byId.delete(record.id);
    this.dropText(record);
  }

  #first(id: number, last: LastFailure): Entry {
    const owner = this.#buffer.ownerOf(id);
    const at = { topic: owner.topic, partition: owner.partition, offset: this.#buffer.offsetOf(id) };
    const carried = this.#buffer.failureOf(id);
    const carriedFromMs = carried && Math.min(last.failedAtMs, carried.sinceMs - wallOffsetMs(this.#ports));
    const { attempts = 0, innocent = false, here } = carried ?? {};
    const { failures = attempts, firstStartedAtMs = last.startedAtMs, firstFailedAtMs = last.failedAtMs } = here ?? {};
    const times = { firstStartedAtMs, firstFailedAtMs, carriedFromMs };
    const serial = here?.serial ?? this.#serials++;
    return { id, serial, owner, at, failures, cameCharged: attempts > 0 && !innocent, ...times, ...last };
  }
}

/** How far the wall clock is ahead of the core's. */
export function wallOffsetMs(ports: Ports): number {
  return ports.wallMs() - ports.nowMs();
}
