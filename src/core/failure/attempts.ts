import type { Failure } from '../../protocol/messages.js';
import type { Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';
import { wallOffsetMs, type FailedRecord } from './failed-records.js';
import type { OutageDetector } from './outage-detector.js';

/** Alone changes how many attempts a record has used, here and in what a commit carries to the next owner. */
export class Attempts {
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #detector: OutageDetector;

  constructor(ports: Ports, buffer: RecordBuffer, detector: OutageDetector) {
    this.#ports = ports;
    this.#buffer = buffer;
    this.#detector = detector;
  }

  of(id: number): number {
    return this.#buffer.table.attemptsOf(id);
  }

  /** Counts its last failure, unless that is free. */
  charge(record: FailedRecord): void {
    this.set(record, this.of(record.id) + this.#costOf(record.id, record.failure));
  }

  /** The record will not run here again, so only the final commit needs to know. */
  chargeInDrain(id: number, failure: Failure): void {
    const { sinceMs = this.#ports.wallMs(), innocent = true } = this.#buffer.failureOf(id) ?? {};
    this.#buffer.noteFailure(id, { attempts: this.of(id) + this.#costOf(id, failure), sinceMs, innocent });
  }

  set(record: FailedRecord, attempts: number): void {
    this.#buffer.table.setAttempts(record.id, attempts);
    this.carry(record);
  }

  /** For an outage: the parked keys' records that have been out of memory since they last failed. */
  giveBackEvicted({ tracker: { parked } }: Partition): void {
    for (const key of parked.all()) {
      const { failure, oldest } = key;
      if (!failure?.here || !failure.innocent || !this.#detector.littleWorkedSince(failure.here.firstFailedAtMs))
        continue;
      parked.clearAttempts(key);
      if (oldest !== undefined && parked.failureOf(oldest)) this.#buffer.table.setAttempts(oldest, 0);
    }
  }

  /** Puts them into the commit. */
  carry(record: FailedRecord): void {
    const { id, serial, failure, failures, firstStartedAtMs, firstFailedAtMs, failedAtMs } = record;
    const buffer = this.#buffer;
    const times = { timestampMs: buffer.table.timestampOf(id), firstStartedAtMs, firstFailedAtMs, failedAtMs };
    buffer.noteFailure(id, {
      attempts: this.of(id),
      sinceMs: buffer.failureOf(id)?.sinceMs ?? firstFailedAtMs + wallOffsetMs(this.#ports),
      innocent: this.#detector.mayBeInnocent(record),
      here: { serial, failures, errorClass: failure.name, ...times },
    });
  }

  #costOf(id: number, failure: Failure): number {
    if (failure.kind !== 'error') return Number(failure.kind === 'permanent');
    return Number(!this.#detector.excuses(failure, this.#buffer.failureOf(id)?.here?.failedAtMs));
  }
}
