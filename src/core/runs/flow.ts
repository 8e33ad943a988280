import type { RunSettings } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { ThreadQueue } from '../threads/index.js';

/** A run that is cut short costs a round trip, which is about what runs save on this share of a rest's records. */
const CUT_SHARE = 1 / 64;
/** Counted in cuts. */
const FIRST_CREDIT = 2;
const MOST_CREDIT = 16;
const LONGEST_REST = 64;
const EMPTYING = 0.75;

/** The oldest records of a partition that no earlier run has. They stay waiting in its tracker until they have finished. */
export interface Run {
  readonly queue: ThreadQueue;
  readonly ticket: number;
  /** Which of the call table's `runTimesMs` it has. */
  readonly slot: number;
  readonly records: number;
  /** One for each record, or one for them all. */
  readonly calls: number;
  readonly lastId: number;
  readonly sentAtMs: number;
  /** The calls whose records the tracker has finished. */
  done: number;
}

/** One partition's runs, and whether they pay. When they are too often cut short, the partition rests in lanes. */
export class Flow {
  readonly partition: Partition;
  /** Oldest first. They are all in one thread, where each waits for the one before it. */
  readonly runs: Run[] = [];

  readonly #settings: RunSettings;
  #credit = FIRST_CREDIT;
  /** It doubles with each try that fails. */
  #rest = 1;
  /** By the tracker's count of finished records. */
  #restsUntil = 0;
  #blocked: { atMs: number; admitted: number } | undefined;
  /** How many records have finished in runs since the last cut. */
  #sinceCut = Infinity;

  constructor(partition: Partition, settings: RunSettings) {
    this.partition = partition;
    this.#settings = settings;
  }

  get resting(): boolean {
    return this.partition.tracker.finishes < this.#restsUntil;
  }

  /** All that is sent ahead is packed again after a cut, so it grows only with what has finished since the last. */
  get sendsAhead(): boolean {
    return this.partition.recordsInRuns <= this.#sinceCut;
  }

  noteFinished(records: number): void {
    this.#sinceCut += records;
    this.#credit = Math.min(MOST_CREDIT, this.#credit + records / (CUT_SHARE * this.#settings.restRecords));
    if (this.#credit === MOST_CREDIT) this.#rest = 1;
  }

  noteCut(): void {
    this.#sinceCut = 0;
    if (--this.#credit < 0) this.#beginRest();
  }

  /** Its next run has to wait. Returns until when it may, after which it rests. That is later while its lanes empty fast. */
  noteBlocked(nowMs: number): number {
    const { admitted } = this.partition.tracker;
    if (!this.#blocked || admitted < EMPTYING * this.#blocked.admitted) this.#blocked = { atMs: nowMs, admitted };
    const untilMs = this.#blocked.atMs + this.#settings.patienceMs;
    if (nowMs >= untilMs) this.#beginRest();
    return untilMs;
  }

  noteUnblocked(): void {
    this.#blocked = undefined;
  }

  #beginRest(): void {
    this.#restsUntil = this.partition.tracker.finishes + this.#rest * this.#settings.restRecords;
    this.#rest = Math.min(LONGEST_REST, 2 * this.#rest);
    this.#credit = FIRST_CREDIT;
    this.#blocked = undefined;
  }
}
