import type { Failure, TopicPartition } from '../../protocol/messages.js';
import { backoffMs } from '../common/backoff.js';
import { FailureTexts, withoutText } from './failure-texts.js';
import { OUTAGE_LANES, type OutageEvidence, type Untried } from './outage-evidence.js';
import type { Outage } from './outage.js';
import type { Partition } from '../group/partition.js';
import type { CoreSettings, Ports } from '../common/ports.js';
import type { RecordBuffer } from '../records/record-buffer.js';
import type { Timers } from '../common/timers.js';

const OUTAGE_SHOWS_MS = 1000;
const REVIEW_INTERVAL_MS = 10;
/** A review looks at every running record, so with many it comes less often. */
const REVIEWED_PER_MS = 50;
/** How long, beyond the handler timeout, a record waits for other records' outcomes when none comes. */
const LONGEST_HOLD_MS = 300_000;

/** A record that has failed and has not finished since. */
interface Trouble {
  readonly id: number;
  readonly owner: Partition;
  /** It has its text only while that may go into a dead letter. */
  failure: Failure;
  /** Charged or not. */
  failures: number;
  readonly firstStartedAtMs: number;
  readonly firstFailedAtMs: number;
  failedAtMs: number;
  /** How many records had finished when it last failed. */
  successesBefore: number;
  /** What it waits to do, while it waits. */
  next?: () => void;
}

export interface FailingRecord extends TopicPartition {
  offset: number;
  errorClass: string;
}

export interface RetryActions {
  runAgain(id: number): void;
  deadLettered(id: number): void;
  outageBegan(): void;
}

/** Decides what becomes of a record that failed: another attempt, or the dead-letter topic. Its lane is closed meanwhile. */
export class Retries {
  readonly #troubles = new Map<number, Trouble>();
  /** Those whose next step is due, but waits for untried records to show whether this is an outage. */
  readonly #held = new Map<Trouble, 'retry' | 'dead-letter'>();
  /** By partition: below this offset, records are those that an earlier owner left unfinished. */
  readonly #leftBelow = new WeakMap<Partition, number>();
  readonly #texts = new FailureTexts();
  readonly #settings: CoreSettings;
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
    settings: CoreSettings,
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

  get troubled(): boolean {
    return this.#troubles.size > 0;
  }

  troubleOf(id: number): Readonly<Pick<Trouble, 'failure' | 'failures'>> | undefined {
    return this.#troubles.get(id);
  }

  /** The records that have been failing for longest. */
  failing(most: number): FailingRecord[] {
    const found: FailingRecord[] = [];
    for (const { id, owner, failure } of this.#troubles.values()) {
      if (found.length === most) break;
      const { topic, partition } = owner;
      found.push({ topic, partition, offset: this.#buffer.table.offset[id], errorClass: failure.name });
    }
    return found;
  }

  /** A record that failed although others started after it and finished is likely bad, and so a poor probe. */
  likelyBad(id: number): boolean {
    const trouble = this.#troubles.get(id);
    if (!trouble) return false;
    return (
      trouble.failure.kind === 'permanent' || this.#evidence.successesSince(trouble.firstStartedAtMs) >= OUTAGE_LANES
    );
  }

  /** Must see each partition before its first record is admitted. The list is a new one whenever it has changed. */
  meet(active: readonly Partition[]): void {
    if (active === this.#met) return;
    this.#met = active;
    for (const partition of active) {
      if (!this.#leftBelow.has(partition))
        this.#leftBelow.set(partition, partition.tracker.finishedRanges().at(-1)?.[1] ?? 0);
    }
  }

  failed(id: number, failure: Failure, startedAtMs: number): void {
    const { attempts, offset } = this.#buffer.table;
    const trouble = this.#note(id, failure, startedAtMs);
    const { owner } = trouble;
    const attempt = attempts[id] + 1;

    const permanent = failure.kind === 'permanent';
    if (this.#watching && !permanent) this.#addEvidence(trouble, startedAtMs);
    if (permanent || (failure.kind === 'error' && !this.#outage.active)) attempts[id]++;

    const { maxAttempts } = this.#settings;
    let retryInMs: number | undefined;
    if (maxAttempts !== undefined && (permanent || attempts[id] >= maxAttempts)) {
      trouble.failure = this.#texts.keep(failure);
      if (permanent) this.#writeDeadLetter(trouble, 0);
      else this.#wait(trouble, this.#backoffMs(1), () => this.#giveUp(trouble, maxAttempts, 'wait'));
    } else {
      retryInMs = failure.delayMs ?? this.#backoffMs(trouble.failures);
      this.#wait(trouble, retryInMs, () => this.#retryInTurn(trouble));
    }
    const { topic, partition } = owner;
    this.#ports.emit({ type: 'record-failed', topic, partition, offset: offset[id], attempt, failure, retryInMs });
  }

  forget(id: number): void {
    const trouble = this.#troubles.size > 0 ? this.#troubles.get(id) : undefined;
    if (!trouble) return;
    this.#troubles.delete(id);
    this.#held.delete(trouble);
    this.#evidence.forget(id);
    trouble.failure = this.#texts.release(trouble.failure);
  }

  /** Decides whether an outage has begun, and lets go of the records that need not wait for that. True if any. */
  review(nowMs: number, findUntried: (isTried: (id: number) => boolean) => Untried): boolean {
    if (nowMs < this.#reviewAtMs) return false;
    this.#reviewAtMs = nowMs + Math.max(REVIEW_INTERVAL_MS, this.#settings.concurrency / REVIEWED_PER_MS);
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
    for (const [trouble, step] of this.#held) {
      const stays =
        undecided &&
        nowMs - Math.max(grewAtMs, trouble.failedAtMs) < longestMs &&
        (step === 'retry' ? this.#stalled : workedAtMs < trouble.failedAtMs);
      if (!stays) this.#proceed(trouble);
    }
    return this.#held.size < held;
  }

  /** The dependency is back, so nothing need sit out its backoff, unless it asked for that delay. */
  hurry(): void {
    for (const trouble of this.#troubles.values()) {
      if (trouble.failure.delayMs === undefined && this.#mayBeInnocent(trouble)) this.#proceed(trouble);
    }
  }

  get #watching(): boolean {
    return this.#settings.outageDetection && !this.#outage.active;
  }

  #note(id: number, failure: Failure, startedAtMs: number): Trouble {
    const nowMs = this.#ports.nowMs();
    const latest = { failure: withoutText(failure), failedAtMs: nowMs, successesBefore: this.#evidence.successes };
    const owner = this.#buffer.owners[id];
    const trouble = this.#troubles.get(id) ?? {
      id,
      owner,
      failures: 0,
      firstStartedAtMs: startedAtMs,
      firstFailedAtMs: nowMs,
      ...latest,
    };
    this.#troubles.set(id, Object.assign(trouble, latest));
    trouble.failures++;
    return trouble;
  }

  /** A record that goes on failing while others start and finish is bad in itself. */
  #mayBeInnocent({ failure, firstFailedAtMs }: Trouble): boolean {
    return failure.kind !== 'permanent' && this.#evidence.successesSince(firstFailedAtMs) < OUTAGE_LANES;
  }

  /** False if its failure could add to the signs of an outage. */
  #isTried(id: number): boolean {
    const trouble = this.#troubles.get(id);
    return trouble !== undefined && (this.#evidence.has(id) || !this.#mayBeInnocent(trouble));
  }

  #addEvidence(trouble: Trouble, startedAtMs: number): void {
    const { id, owner, failures, failedAtMs } = trouble;
    if (!this.#mayBeInnocent(trouble)) return this.#evidence.provedBad(id, failedAtMs);
    const fresh = failures === 1 && this.#buffer.table.offset[id] >= (this.#leftBelow.get(owner) ?? 0);
    this.#evidence.failed(id, startedAtMs, failedAtMs, fresh);
  }

  #beginOutage(nowMs: number): void {
    this.#outage.begin(nowMs);
    this.#evidence.explained();
    for (const trouble of this.#troubles.values()) {
      if (this.#mayBeInnocent(trouble)) this.#buffer.table.attempts[trouble.id] = 0;
    }
    this.#actions.outageBegan();
  }

  /** An outage that is only beginning gives the attempts back, so it gets a moment, and the records under way, to show. */
  #giveUp(trouble: Trouble, maxAttempts: number, patience: 'wait' | 'hold' | 'none'): void {
    if (this.#buffer.table.attempts[trouble.id] < maxAttempts) {
      this.#retry(trouble);
    } else if (patience === 'none' || !this.#settings.outageDetection || !this.#mayBeInnocent(trouble)) {
      this.#writeDeadLetter(trouble, 0);
    } else if (patience === 'wait') {
      this.#wait(trouble, OUTAGE_SHOWS_MS, () => this.#giveUp(trouble, maxAttempts, 'hold'));
    } else {
      this.#hold(trouble, 'dead-letter', () => this.#giveUp(trouble, maxAttempts, 'none'));
    }
  }

  /** While nothing finishes, untried records go first. Slow retries could else fill every slot, and hide an outage. */
  #retryInTurn(trouble: Trouble): void {
    const unanswered = this.#evidence.successes === trouble.successesBefore && trouble.failure.kind !== 'permanent';
    if (this.#stalled && unanswered) this.#hold(trouble, 'retry', () => this.#retry(trouble));
    else this.#retry(trouble);
  }

  #retry(trouble: Trouble): void {
    trouble.failure = this.#texts.release(trouble.failure);
    trouble.owner.stats.retries++;
    this.#actions.runAgain(trouble.id);
  }

  #writeDeadLetter(trouble: Trouble, refusals: number): void {
    const { id, owner, failure } = trouble;
    const { table } = this.#buffer;
    const at = { topic: owner.topic, partition: owner.partition, offset: table.offset[id] };
    const attempts = Math.max(1, table.attempts[id]);
    owner.busy++;
    this.#ports.deadLetter({ ...at, id, attempts, failure }, (error) => {
      owner.busy--;
      if (owner.sealed) return;
      if (error) {
        this.#ports.emit({ type: 'dead-letter-failed', ...at, error });
        this.#wait(trouble, this.#backoffMs(refusals + 1), () => this.#writeDeadLetter(trouble, refusals + 1));
      } else {
        this.#ports.emit({ type: 'dead-lettered', ...at, attempts, failure });
        this.#actions.deadLettered(id);
      }
    });
  }

  #wait(trouble: Trouble, delayMs: number, next: () => void): void {
    trouble.next = next;
    this.#timers.after(delayMs, () => {
      if (trouble.next === next) this.#proceed(trouble);
    });
  }

  #hold(trouble: Trouble, step: 'retry' | 'dead-letter', next: () => void): void {
    trouble.next = next;
    this.#held.set(trouble, step);
  }

  #proceed(trouble: Trouble): void {
    this.#held.delete(trouble);
    const { next } = trouble;
    trouble.next = undefined;
    if (trouble.owner.state === 'active') next?.();
  }

  #backoffMs(failures: number): number {
    return backoffMs(failures, this.#settings.retryBackoffMs, this.#settings.retryBackoffMaxMs, this.#ports.random());
  }
}
