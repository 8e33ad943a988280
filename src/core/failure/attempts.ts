import type { Failure } from '../../protocol/messages.js';
import type { Ports } from '../common/index.js';
import type { RecordBuffer } from '../records/index.js';
import { wallOffsetMs, type FailedRecord } from './failed-records.js';
import type { Outage } from './outage.js';

/** Alone changes how many attempts a record has used, here and in what a commit carries to the next owner. */
export class Attempts {
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #outage: Outage;

  constructor(ports: Ports, buffer: RecordBuffer, outage: Outage) {
    this.#ports = ports;
    this.#buffer = buffer;
    this.#outage = outage;
  }

  of(id: number): number {
    return this.#buffer.table.attemptsOf(id);
  }

  /** Counts its last failure, unless that is free. */
  charge(record: FailedRecord): void {
    if (this.#usesAttempt(record.failure)) this.#buffer.table.useAttempt(record.id);
    this.carry(record);
  }

  /** The record will not run here again, so only the final commit needs to know. */
  chargeInDrain(id: number, failure: Failure): void {
    const { parked } = this.#buffer.ownerOf(id).tracker;
    const attempts = this.of(id) + Number(this.#usesAttempt(failure));
    parked.noteFailure(id, { attempts, sinceMs: parked.failureOf(id)?.sinceMs ?? this.#ports.wallMs() });
  }

  giveBack(record: FailedRecord): void {
    this.#buffer.table.clearAttempts(record.id);
    this.carry(record);
  }

  /** Puts them into the commit. Only a parked key's attempts outlive the assignment. */
  carry({ id, owner, firstFailedAtMs }: FailedRecord): void {
    const { parked } = owner.tracker;
    if (parked.records === 0) return;
    const sinceMs = parked.failureOf(id)?.sinceMs ?? firstFailedAtMs + wallOffsetMs(this.#ports);
    parked.noteFailure(id, { attempts: this.of(id), sinceMs });
  }

  #usesAttempt({ kind }: Failure): boolean {
    return kind === 'permanent' || (kind === 'error' && !this.#outage.active);
  }
}
