import type { Failure, TopicPartition } from '../../protocol/messages.js';
import { backoffMs, type RouteSettings, type Ports, type Timers } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';
import type { WaitReason } from '../schedule/index.js';
import { FailureTexts, withoutText } from './failure-texts.js';
import { OUTAGE_LANES, type OutageEvidence, type Untried } from './outage-evidence.js';
import type { Outage } from './outage.js';

const OUTAGE_SHOWS_MS = 1000;
const REVIEW_INTERVAL_MS = 10;
/** A review looks at every running record, so with many it comes less often. */
const REVIEWED_PER_MS = 50;
/** How long, beyond the handler timeout, a record waits for other records' outcomes when none comes. */
const LONGEST_HOLD_MS = 300_000;

/** A record that has failed and has not finished since. */
interface FailedRecord {
  readonly id: number;
  readonly owner: Partition;
  /** It has its text only while that may go into a dead letter. */
  failure: Failure;
  /** Charged or not. */
  failures: number;
  readonly firstStartedAtMs: number;
  readonly firstFailedAtMs: number;
  /** When it first failed under an earlier owner, which had parked its key. */
  readonly carriedFromMs: number | undefined;
  /** An earlier owner charged it attempts, and no outage gave them back. */
  readonly cameCharged: boolean;
  /** These two are of its last failed call. */
  startedAtMs: number;
  failedAtMs: number;
  /** How many records had finished when it last failed. */
  successesBefore: number;
  /** What it waits to do, while it waits. */
  next?: () => void;
  /** Its dead letter is on its way. */
  writing?: boolean;
  /** Its dead letter was refused, and is being tried again. */
  refused?: boolean;
}

export interface FailingRecord extends TopicPartition {
  offset: number;
  errorClass: string;
  /** Since its first failure. */
  forMs: number;
  /** Others have started after it, and finished. */
  likelyBad: boolean;
}

export interface RetryActions {
  hold(id: number, reason: WaitReason): void;
  /** It is with no thread, and nobody else has a claim on its next step. */
  isAtRest(id: number): boolean;
  /** The same, for somebody who overrules a pause and a dead letter that is refused. */
  canBeTaken(id: number): boolean;
  runAgain(id: number): void;
  awaitsRetry(id: number): boolean;
  gaveUp(id: number, how: 'deadLettered' | 'discarded'): void;
  outageBegan(): void;
}

/** Decides what becomes of a record that failed: another attempt, or the dead-letter topic. Its lane waits meanwhile. */
export class Retries {
  readonly #failed = new Map<number, FailedRecord>();
  /** Those whose next step is due, but waits for untried records to show whether this is an outage. */
  readonly #held = new Map<FailedRecord, 'retry' | 'dead-letter'>();
  /** By partition: below this offset, records are those that an earlier owner left unfinished. */
  readonly #leftBelow = new WeakMap<Partition, number>();
  readonly #texts = new FailureTexts();
  readonly #settings: RouteSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #buffer: RecordBuffer;
  readonly #outage: Outage;
  readonly #evidence: OutageEvidence;
  readonly #actions: RetryActions;
  #met: readonly Partition[] = [];
  #reviewAtMs = 0;
  #successesAtReview = 0;
  /** At the last review, nothing had finished since the one before, and untried records waited for a slot. */
  #stalled = false;

  constructor(
    settings: RouteSettings,
    ports: Ports,
    timers: Timers,
    buffer: RecordBuffer,
    outage: Outage,
    evidence: OutageEvidence,
    actions: RetryActions,
  ) {
    this.#settings = settings;
    this.#ports = ports;
    this.#timers = timers;
    this.#buffer = buffer;
    this.#outage = outage;
    this.#evidence = evidence;
    this.#actions = actions;
  }

  get anyFailed(): boolean {
    return this.#failed.size > 0;
  }

  get count(): number {
    return this.#failed.size;
  }

  failureOf(
    id: number,
  ): Readonly<Pick<FailedRecord, 'failure' | 'failures' | 'startedAtMs' | 'failedAtMs'>> | undefined {
    return this.#failed.get(id);
  }

  /** Whether something is sure to happen to this record. */
  awaits(id: number): boolean {
    const record = this.#failed.get(id);
    return record?.next !== undefined || record?.writing === true;
  }

  /** The records that have been failing for longest. */
  failing(most: number): FailingRecord[] {
    const found: FailingRecord[] = [];
    for (const { id, owner, failure, firstFailedAtMs } of this.#failed.values()) {
      if (found.length === most) break;
      const { topic, partition } = owner;
      const history = { forMs: this.#ports.nowMs() - firstFailedAtMs, likelyBad: this.likelyBad(id) };
      found.push({ topic, partition, offset: this.#buffer.offsetOf(id), errorClass: failure.name, ...history });
    }
    return found;
  }

  /** A record that failed although others started after it and finished is likely bad, and so a poor probe. */
  likelyBad(id: number): boolean {
    const record = this.#failed.get(id);
    if (!record) return false;
    return (
      record.failure.kind === 'permanent' || this.#evidence.successesSince(record.firstStartedAtMs) >= OUTAGE_LANES
    );
  }

  meet(active: readonly Partition[]): void {
    if (active === this.#met) return;
    this.#met = active;
    for (const partition of active) {
      if (this.#leftBelow.has(partition)) continue;
      const { position, finished } = partition.tracker.progress;
      this.#leftBelow.set(partition, finished.at(-1)?.[1] ?? position);
    }
  }

  failed(id: number, failure: Failure, startedAtMs: number): void {
    this.#fail(id, failure, startedAtMs, true, () => this.#ports.random());
  }

  /** One call has asked to run all these later. It is one sign of an outage, and they come back together. */
  failedTogether(ids: readonly number[], failure: Failure, startedAtMs: number): void {
    const jitter = this.#ports.random();
    ids.forEach((id, i) => this.#fail(id, failure, startedAtMs, i === 0, () => jitter));
  }

  /** Only a parked key's attempts outlive the assignment. */
  failedInDrain(id: number, failure: Failure): void {
    const { parked } = this.#buffer.ownerOf(id).tracker;
    const attempts = this.#buffer.table.attemptsOf(id) + Number(this.#usesAttempt(failure));
    parked.noteFailure(id, { attempts, sinceMs: parked.failureOf(id)?.sinceMs ?? this.#ports.wallMs() });
  }

  /** Puts how a parked key's record has fared into the commit, for the next owner. */
  carry(id: number): void {
    const record = this.#failed.get(id);
    if (!record) return;
    const { parked } = record.owner.tracker;
    const sinceMs = parked.failureOf(id)?.sinceMs ?? record.firstFailedAtMs + this.#wallOffsetMs;
    parked.noteFailure(id, { attempts: this.#buffer.table.attemptsOf(id), sinceMs });
  }

  forget(id: number): void {
    const record = this.#failed.size > 0 ? this.#failed.get(id) : undefined;
    if (!record) return;
    this.#failed.delete(id);
    this.#held.delete(record);
    this.#evidence.forget(id);
    record.failure = this.#texts.release(record.failure);
  }

  /** Decides whether an outage has begun, and lets go of the records that need not wait for that. True if any. */
  review(nowMs: number, findUntried: (isTried: (id: number) => boolean) => Untried): boolean {
    if (nowMs < this.#reviewAtMs) return false;
    this.#reviewAtMs = nowMs + Math.max(REVIEW_INTERVAL_MS, this.#settings.concurrency / REVIEWED_PER_MS);
    this.#giveUpOverdue(nowMs);
    const evidence = this.#evidence;
    let found: Untried | undefined;
    const untried = (): Untried => (found ??= findUntried((id) => this.#isTried(id)));
    if (this.#watching && evidence.showsOutage(nowMs, untried)) this.#beginOutage(nowMs);
    this.#stalled = this.#watching && evidence.successes === this.#successesAtReview && untried().waiting;
    this.#successesAtReview = evidence.successes;
    const held = this.#held.size;
    if (held === 0) return false;

    const { workedAtMs, grewAtMs } = evidence;
    const undecided = this.#watching && evidence.mayShowOutage(nowMs, untried());
    const longestMs = this.#settings.handlerTimeoutMs + LONGEST_HOLD_MS;
    for (const [record, step] of this.#held) {
      const stays =
        undecided &&
        nowMs - Math.max(grewAtMs, record.failedAtMs) < longestMs &&
        (step === 'retry' ? this.#stalled : workedAtMs < record.failedAtMs);
      if (!stays) this.#proceed(record);
    }
    return this.#held.size < held;
  }

  /** The dependency is back, so nothing need sit out its backoff, unless it asked for that delay. */
  hurry(): void {
    for (const record of this.#failed.values()) {
      if (record.failure.delayMs === undefined && this.#mayBeInnocent(record)) this.#proceed(record);
    }
  }

  /** Gives up on a failed record now. False when that has to wait. True also while its dead letter is being tried. */
  skip(id: number, discard: boolean): boolean {
    const record = this.#failed.get(id);
    if (!record || !this.#actions.canBeTaken(id)) return false;
    // A write that is on its way may still succeed, and the record is then not discarded.
    if (record.writing) return !discard;
    if (record.refused && !discard) return true;
    this.#held.delete(record);
    record.next = undefined;
    if (discard) {
      const { topic, partition } = record.owner;
      this.#ports.emit({ type: 'discarded', topic, partition, offset: this.#buffer.offsetOf(id) });
      this.#actions.hold(id, 'dead_letter');
      this.#actions.gaveUp(id, 'discarded');
    } else {
      const message = `by keylane skip, after it had failed with ${this.#texts.release(record.failure).name}`;
      record.failure = this.#texts.keep({ kind: 'permanent', name: 'Skipped', message });
      this.#writeDeadLetter(record, 0);
    }
    return true;
  }

  /** The handler is another, which may take what the last one could not. */
  retryAll(): void {
    for (const record of this.#failed.values()) if (this.#actions.awaitsRetry(record.id)) this.#proceed(record);
  }

  get #wallOffsetMs(): number {
    return this.#ports.wallMs() - this.#ports.nowMs();
  }

  get #watching(): boolean {
    return this.#settings.outageDetection && !this.#outage.active;
  }

  #fail(id: number, failure: Failure, startedAtMs: number, isSign: boolean, jitter: () => number): void {
    const { table } = this.#buffer;
    const { maxAttempts, giveUpAfterMs, retryBackoffMs, retryBackoffMaxMs } = this.#settings;
    const record = this.#note(id, failure, startedAtMs);
    const attempt = table.attemptsOf(id) + 1;

    const permanent = failure.kind === 'permanent';
    if (this.#watching && !permanent && isSign) this.#addEvidence(record, startedAtMs);
    if (this.#usesAttempt(failure)) table.setAttempts(id, attempt);
    if (record.owner.tracker.parked.records > 0) this.carry(id);

    const spent = maxAttempts !== undefined && (permanent || table.attemptsOf(id) >= maxAttempts);
    if (spent || giveUpAfterMs !== undefined) record.failure = this.#texts.keep(failure);
    let retryInMs: number | undefined;
    if ((spent && permanent) || (this.#isOverdue(record, record.failedAtMs) && !this.#isSpared(record))) {
      this.#writeDeadLetter(record, 0);
    } else if (spent) {
      this.#wait(record, 'outage_check', this.#backoffMs(1), () => this.#giveUp(record, maxAttempts, 'wait'));
    } else {
      retryInMs = failure.delayMs ?? backoffMs(record.failures, retryBackoffMs, retryBackoffMaxMs, jitter());
      this.#wait(record, 'retry', retryInMs, () => this.#retryInTurn(record));
    }
    const { topic, partition } = record.owner;
    const offset = this.#buffer.offsetOf(id);
    if (isSign) this.#ports.emit({ type: 'record-failed', topic, partition, offset, attempt, failure, retryInMs });
  }

  #usesAttempt({ kind }: Failure): boolean {
    return kind === 'permanent' || (kind === 'error' && !this.#outage.active);
  }

  #isOverdue({ firstFailedAtMs, carriedFromMs = firstFailedAtMs }: FailedRecord, nowMs: number): boolean {
    return nowMs - carriedFromMs >= (this.#settings.giveUpAfterMs ?? Infinity);
  }

  #isSpared({ failure }: FailedRecord): boolean {
    return failure.blameless === true && !this.#settings.replays;
  }

  /** The map is in the order of first failures. One that is running is given up when it fails again. */
  #giveUpOverdue(nowMs: number): void {
    for (const record of this.#failed.values()) {
      if (!this.#isOverdue(record, nowMs)) return;
      this.#giveUpAtRest(record);
    }
  }

  #giveUpAtRest(record: FailedRecord): void {
    if (this.#failed.get(record.id) !== record || !this.#actions.isAtRest(record.id) || this.#isSpared(record)) return;
    this.#held.delete(record);
    record.next = undefined;
    this.#writeDeadLetter(record, 0);
  }

  #note(id: number, failure: Failure, startedAtMs: number): FailedRecord {
    const nowMs = this.#ports.nowMs();
    const successesBefore = this.#evidence.successes;
    const latest = { failure: withoutText(failure), startedAtMs, failedAtMs: nowMs, successesBefore };
    const record = this.#failed.get(id) ?? this.#firstFailure(id, latest);
    this.#texts.release(record.failure);
    this.#failed.set(id, Object.assign(record, latest));
    record.failures++;
    return record;
  }

  #firstFailure(
    id: number,
    latest: Pick<FailedRecord, 'failure' | 'startedAtMs' | 'failedAtMs' | 'successesBefore'>,
  ): FailedRecord {
    const owner = this.#buffer.ownerOf(id);
    const carried = owner.tracker.parked.failureOf(id);
    const carriedFromMs = carried && Math.min(latest.failedAtMs, carried.sinceMs - this.#wallOffsetMs);
    const times = { firstStartedAtMs: latest.startedAtMs, firstFailedAtMs: latest.failedAtMs, carriedFromMs };
    const failures = carried?.attempts ?? 0;
    const record: FailedRecord = { id, owner, failures, cameCharged: failures > 0, ...times, ...latest };
    const { giveUpAfterMs } = this.#settings;
    // Its time runs out before that of the records ahead of it in the map.
    if (carriedFromMs !== undefined && giveUpAfterMs !== undefined) {
      this.#timers.at(carriedFromMs + giveUpAfterMs, () => this.#giveUpAtRest(record));
    }
    return record;
  }

  /** A record that goes on failing while others start and finish is bad in itself, as is one that came with attempts. */
  #mayBeInnocent({ failure, firstFailedAtMs, cameCharged }: FailedRecord): boolean {
    if (cameCharged) return false;
    return failure.kind !== 'permanent' && this.#evidence.successesSince(firstFailedAtMs) < OUTAGE_LANES;
  }

  /** False if its failure could add to the signs of an outage. */
  #isTried(id: number): boolean {
    const record = this.#failed.get(id);
    return record !== undefined && (this.#evidence.has(id) || !this.#mayBeInnocent(record));
  }

  #addEvidence(record: FailedRecord, startedAtMs: number): void {
    const { id, owner, failures, failedAtMs } = record;
    if (!this.#mayBeInnocent(record)) return this.#evidence.provedBad(id, failedAtMs);
    const fresh = failures === 1 && this.#buffer.offsetOf(id) >= (this.#leftBelow.get(owner) ?? 0);
    this.#evidence.failed(id, startedAtMs, failedAtMs, fresh);
  }

  #beginOutage(nowMs: number): void {
    this.#outage.begin(nowMs);
    this.#evidence.explained();
    for (const record of this.#failed.values()) {
      if (!this.#mayBeInnocent(record)) continue;
      this.#buffer.table.setAttempts(record.id, 0);
      if (record.owner.tracker.parked.records > 0) this.carry(record.id);
    }
    this.#actions.outageBegan();
  }

  /** An outage that is only beginning gives the attempts back, so it gets a moment, and the records under way, to show. */
  #giveUp(record: FailedRecord, maxAttempts: number, patience: 'wait' | 'hold' | 'none'): void {
    if (this.#buffer.table.attemptsOf(record.id) < maxAttempts) {
      this.#retry(record);
    } else if (patience === 'none' || !this.#settings.outageDetection || !this.#mayBeInnocent(record)) {
      this.#writeDeadLetter(record, 0);
    } else if (patience === 'wait') {
      this.#wait(record, 'outage_check', OUTAGE_SHOWS_MS, () => this.#giveUp(record, maxAttempts, 'hold'));
    } else {
      this.#hold(record, 'dead-letter', () => this.#giveUp(record, maxAttempts, 'none'));
    }
  }

  /** While nothing finishes, untried records go first. Slow retries could else fill every slot, and hide an outage. */
  #retryInTurn(record: FailedRecord): void {
    const unanswered = this.#evidence.successes === record.successesBefore && record.failure.kind !== 'permanent';
    if (this.#stalled && unanswered) this.#hold(record, 'retry', () => this.#retry(record));
    else this.#retry(record);
  }

  #retry(record: FailedRecord): void {
    // Its time may run out before it runs again.
    if (this.#settings.giveUpAfterMs === undefined) record.failure = this.#texts.release(record.failure);
    record.owner.stats.retries++;
    this.#actions.runAgain(record.id);
  }

  #writeDeadLetter(record: FailedRecord, refusals: number): void {
    const { id, owner, failure } = record;
    const { table } = this.#buffer;
    const at = { topic: owner.topic, partition: owner.partition, offset: this.#buffer.offsetOf(id) };
    const attempts = Math.max(1, table.attemptsOf(id));
    this.#actions.hold(id, 'dead_letter');
    record.writing = true;
    owner.deadLettersOut++;
    this.#ports.deadLetter({ ...at, id, attempts, failure }, (error) => {
      record.writing = false;
      owner.deadLettersOut--;
      if (owner.sealed) return;
      if (error) {
        record.refused = true;
        this.#ports.emit({ type: 'dead-letter-failed', ...at, error });
        this.#wait(record, 'dead_letter', this.#backoffMs(refusals + 1), () =>
          this.#writeDeadLetter(record, refusals + 1),
        );
      } else {
        this.#ports.emit({ type: 'dead-lettered', ...at, attempts, failure });
        this.#actions.gaveUp(id, 'deadLettered');
      }
    });
  }

  #wait(record: FailedRecord, reason: WaitReason, delayMs: number, next: () => void): void {
    this.#actions.hold(record.id, reason);
    record.next = next;
    this.#timers.after(delayMs, () => {
      if (record.next === next) this.#proceed(record);
    });
  }

  #hold(record: FailedRecord, step: 'retry' | 'dead-letter', next: () => void): void {
    this.#actions.hold(record.id, 'outage_check');
    record.next = next;
    this.#held.set(record, step);
  }

  #proceed(record: FailedRecord): void {
    this.#held.delete(record);
    const { next } = record;
    record.next = undefined;
    if (record.owner.state === 'active') next?.();
  }

  #backoffMs(failures: number): number {
    return backoffMs(failures, this.#settings.retryBackoffMs, this.#settings.retryBackoffMaxMs, this.#ports.random());
  }
}
