import type { Failure } from '../../protocol/messages.js';
import { backoffMs, type RouteSettings, type Ports, type Timers } from '../common/index.js';
import type { WaitReason } from '../lanes/index.js';
import type { Attempts } from './attempts.js';
import { writeDeadLetter } from './dead-letter.js';
import type { FailedRecord, FailedRecords } from './failed-records.js';
import type { Held, OutageDetector } from './outage-detector.js';
import type { Untried } from './outage-evidence.js';

const OUTAGE_SHOWS_MS = 1000;

/** Where a failed record stands. `#proceed` says what follows each. */
type Step =
  /** It runs, is free to, or is leaving. */
  | { kind: 'none' }
  | { kind: 'backoff'; untilMs: number }
  /** It has no attempt left. An outage that is only beginning gives them back, so that gets a moment to show. */
  | { kind: 'spent' }
  /** The same, and for longer, because the record may be innocent. */
  | { kind: 'grace' }
  | { kind: Held }
  /** Its dead letter is on its way. */
  | { kind: 'writing' }
  /** Its dead letter was refused, and will be tried again. */
  | { kind: 'refused'; refusals: number };

const NO_STEP: Step = { kind: 'none' };

/** The lanes, by their failed records. */
export interface RetryLanes {
  /** Undefined for a record that is with a thread, or has left its lane. */
  placeOf(id: number): { reason: WaitReason | undefined; first: boolean; paused: boolean } | undefined;
  hold(id: number, reason: WaitReason): void;
  runAgain(id: number): void;
  /** The record counts as finished, and its lane goes on. */
  giveUp(id: number): void;
}

export interface RetryParts {
  records: FailedRecords;
  attempts: Attempts;
  detector: OutageDetector;
  lanes: RetryLanes;
}

/** Takes each failed record from step to step, until it runs again or is given up. Its lane waits meanwhile. */
export class Retries {
  readonly #steps = new WeakMap<FailedRecord, Step>();
  /** The records at a held step, oldest first. */
  readonly #held = new Map<FailedRecord, Held>();
  readonly #settings: RouteSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #parts: RetryParts;

  constructor(settings: RouteSettings, ports: Ports, timers: Timers, parts: RetryParts) {
    this.#settings = settings;
    this.#ports = ports;
    this.#timers = timers;
    this.#parts = parts;
  }

  /** Whether something is sure to happen to this record. */
  awaits(record: FailedRecord): boolean {
    return this.#stepOf(record).kind !== 'none';
  }

  /** Gives a record that has just failed its next step. Returns the delay, if that is a retry. */
  plan(record: FailedRecord, failure: Failure, jitter?: number): number | undefined {
    const { maxAttempts, giveUpAfterMs } = this.#settings;
    // Its time runs out before that of the records that failed here earlier.
    if (!this.#steps.has(record) && record.carriedFromMs !== undefined && giveUpAfterMs !== undefined) {
      this.#timers.at(record.carriedFromMs + giveUpAfterMs, () => this.#giveUpAtRest(record));
    }
    const hopeless = maxAttempts !== undefined && failure.kind === 'permanent';
    const spent = hopeless || this.#isSpent(record);
    if (spent || giveUpAfterMs !== undefined) this.#parts.records.keepText(record, failure);
    let retryInMs: number | undefined;
    if (hopeless || (this.#isOverdue(record, record.failedAtMs) && !this.#isSpared(record))) {
      this.#write(record, 0);
    } else if (spent) {
      this.#wait(record, { kind: 'spent' }, 'outage_check', this.#backoffMs(1));
    } else {
      retryInMs = failure.delayMs ?? this.#backoffMs(record.failures, jitter);
      this.#wait(record, { kind: 'backoff', untilMs: record.failedAtMs + retryInMs }, 'retry', retryInMs);
    }
    return retryInMs;
  }

  forget(record: FailedRecord): void {
    this.#moveTo(record, NO_STEP);
  }

  /** When it is next needed, if nothing but a retry is ahead of it. */
  neededAtMs(record: FailedRecord): number | undefined {
    const step = this.#stepOf(record);
    const { firstFailedAtMs, carriedFromMs = firstFailedAtMs, failedAtMs } = record;
    const overdueAtMs = this.#isSpared(record) ? Infinity : carriedFromMs + (this.#settings.giveUpAfterMs ?? Infinity);
    if (step.kind === 'backoff') return Math.min(step.untilMs, overdueAtMs);
    return step.kind === 'none' || step.kind === 'held_retry' ? failedAtMs : undefined;
  }

  /** For a record that has no step, and is not to run again. */
  giveUp(record: FailedRecord): void {
    this.#write(record, 0);
  }

  /** One that is running is given up when it fails again. */
  giveUpOverdue(nowMs: number): void {
    for (const record of this.#parts.records.all()) {
      if (!this.#isOverdue(record, nowMs)) return;
      this.#giveUpAtRest(record);
    }
  }

  /** Follows a review. Lets go of the records that need not wait for an outage to show. True if any. */
  releaseHeld(nowMs: number, untried: () => Untried): boolean {
    if (this.#held.size === 0) return false;
    const released = this.#parts.detector.released(this.#held, nowMs, untried);
    for (const record of released) this.#proceed(record);
    return released.length > 0;
  }

  /** The dependency is back, so nothing need sit out its backoff, unless it asked for that delay. */
  hurry(): void {
    const { records, detector } = this.#parts;
    for (const record of records.all()) {
      if (record.failure.delayMs === undefined && detector.mayBeInnocent(record)) this.#proceed(record);
    }
  }

  /** The handler is another, which may take what the last one could not. */
  retryAll(): void {
    const { records, lanes } = this.#parts;
    for (const record of records.all()) if (lanes.placeOf(record.id)?.reason === 'retry') this.#proceed(record);
  }

  /** Gives up on a record now, even a paused one. False when that has to wait. True also while its dead letter is tried. */
  skip(record: FailedRecord, discard: boolean): boolean {
    const { records, lanes } = this.#parts;
    const place = lanes.placeOf(record.id);
    if (!place?.first || isClaimed(place.reason)) return false;
    const { kind } = this.#stepOf(record);
    // A write that is on its way may still succeed, and the record is then not discarded.
    if (kind === 'writing') return !discard;
    if (discard) {
      this.#moveTo(record, NO_STEP);
      this.#ports.emit({ type: 'discarded', ...record.at });
      record.owner.stats.discarded++;
      lanes.hold(record.id, 'dead_letter');
      lanes.giveUp(record.id);
    } else if (kind !== 'refused') {
      const message = `by keylane skip, after it had failed with ${record.failure.name}`;
      records.keepText(record, { kind: 'permanent', name: 'Skipped', message });
      this.#write(record, 0);
    }
    return true;
  }

  /** Ends the record's wait, and takes the step that follows. */
  #proceed(record: FailedRecord): void {
    const { detector } = this.#parts;
    const step = this.#stepOf(record);
    if (step.kind === 'none' || step.kind === 'writing') return;
    this.#moveTo(record, NO_STEP);
    if (record.owner.state !== 'active') return;
    switch (step.kind) {
      case 'backoff':
        return detector.holdsRetry(record) ? this.#hold(record, 'held_retry') : this.#retry(record);
      case 'held_retry':
        return this.#retry(record);
      case 'spent':
      case 'grace':
        if (!this.#isSpent(record)) return this.#retry(record);
        if (!this.#settings.outageDetection || !detector.mayBeInnocent(record)) return this.#write(record, 0);
        if (step.kind === 'grace') return this.#hold(record, 'held_dead_letter');
        return this.#wait(record, { kind: 'grace' }, 'outage_check', OUTAGE_SHOWS_MS);
      case 'held_dead_letter':
        return this.#isSpent(record) ? this.#write(record, 0) : this.#retry(record);
      case 'refused':
        return this.#write(record, step.refusals);
    }
  }

  /** The one place where a record's step changes. */
  #moveTo(record: FailedRecord, step: Step): void {
    this.#steps.set(record, step);
    if (step.kind === 'held_retry' || step.kind === 'held_dead_letter') this.#held.set(record, step.kind);
    else this.#held.delete(record);
  }

  #stepOf(record: FailedRecord): Step {
    return this.#steps.get(record) ?? NO_STEP;
  }

  #wait(record: FailedRecord, step: Step, reason: WaitReason, delayMs: number): void {
    this.#parts.lanes.hold(record.id, reason);
    this.#moveTo(record, step);
    this.#timers.after(delayMs, () => {
      if (this.#stepOf(record) === step) this.#proceed(record);
    });
  }

  #hold(record: FailedRecord, kind: Held): void {
    this.#parts.lanes.hold(record.id, 'outage_check');
    this.#moveTo(record, { kind });
  }

  #retry(record: FailedRecord): void {
    // Its time may run out before it runs again.
    if (this.#settings.giveUpAfterMs === undefined) this.#parts.records.dropText(record);
    record.owner.stats.retries++;
    this.#parts.lanes.runAgain(record.id);
  }

  #write(record: FailedRecord, refusals: number): void {
    const { attempts, lanes } = this.#parts;
    lanes.hold(record.id, 'dead_letter');
    this.#moveTo(record, { kind: 'writing' });
    writeDeadLetter(this.#ports, record, Math.max(1, attempts.of(record.id)), (written) => {
      if (written) return lanes.giveUp(record.id);
      this.#wait(record, { kind: 'refused', refusals: refusals + 1 }, 'dead_letter', this.#backoffMs(refusals + 1));
    });
  }

  #giveUpAtRest(record: FailedRecord): void {
    const { records, lanes } = this.#parts;
    if (records.get(record.id) !== record || this.#isSpared(record)) return;
    const place = lanes.placeOf(record.id);
    if (place && !place.paused && place.reason !== 'dead_letter' && !isClaimed(place.reason)) this.#write(record, 0);
  }

  #isSpent({ id }: FailedRecord): boolean {
    return this.#parts.attempts.of(id) >= (this.#settings.maxAttempts ?? Infinity);
  }

  #isOverdue({ firstFailedAtMs, carriedFromMs = firstFailedAtMs }: FailedRecord, nowMs: number): boolean {
    return nowMs - carriedFromMs >= (this.#settings.giveUpAfterMs ?? Infinity);
  }

  #isSpared({ failure }: FailedRecord): boolean {
    return failure.blameless === true && !this.#settings.replays;
  }

  #backoffMs(failures: number, jitter = this.#ports.random()): number {
    return backoffMs(failures, this.#settings.retryBackoffMs, this.#settings.retryBackoffMaxMs, jitter);
  }
}

/** Somebody else decides when the lane goes on. */
function isClaimed(reason: WaitReason | undefined): boolean {
  return reason === 'quarantine' || reason === 'batch_split';
}
