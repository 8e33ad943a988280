import { BatchFailures } from '../src/handler/batch-failures.js';
import { toFailure } from '../src/handler/failure.js';
import { DUPLICATE_MARK, KEEPS_LAST_MARK, LANE_MARK, PLACE_MARK, type Marked } from '../src/handler/marks.js';
import type { BatchContext, BatchHandler, KafkaRecord } from '../src/handler/types.js';
import { DUPLICATE, FINISHED } from '../src/protocol/call-table.js';
import { callTag } from '../src/protocol/event-ring.js';
import type { Failure } from '../src/protocol/messages.js';
import { ENTRY_LANE, NONE, type Slab } from '../src/protocol/slab.js';
import { Attempt, FINISHING, type ThreadContext } from './attempt.js';
import { Executor, type ExecutorParts } from './executor.js';
import { traces } from './tracing.js';

type Records = readonly (KafkaRecord & Marked)[];

class BatchAttempt extends Attempt implements BatchContext<unknown> {
  readonly fail: BatchContext['fail'];
  readonly [LANE_MARK]: (record: KafkaRecord) => number;
  readonly [PLACE_MARK]: (record: KafkaRecord) => number;
  readonly [KEEPS_LAST_MARK]: boolean;
  readonly #records: Records;
  readonly #failures: BatchFailures;
  /** How many had failed before this call. */
  readonly #failedBefore: number;

  /** With `before`, it is the same batch's next call, whose handler is given only some of the records. */
  constructor(
    thread: ThreadContext,
    ticket: number,
    records: Records,
    slab: Slab,
    attempt: number,
    before?: BatchAttempt,
  ) {
    super(thread, callTag(ticket, 0), records[0], attempt, records);
    const failures = (this.#failures = before ? before.#failures : new BatchFailures(records));
    this.#records = records;
    this.#failedBefore = failures.errors.size;
    // V8 puts a function that is assigned straight to a property among the old objects, and with it the whole batch.
    const fail: BatchContext['fail'] = (record, error) => {
      // Throwing from a stray callback would end the thread, and the record has finished either way.
      if (Attempt.isOver(this))
        return this.log.error('fail() was called after its batch had ended, and has no effect: await what calls it');
      failures.add(record, error);
      traces.get(this)?.failed(toFailure(error));
    };
    const placeOf = (record: KafkaRecord): number => failures.placeOf(record);
    const laneOf = (record: KafkaRecord): number => slab.words[slab.entry(placeOf(record)) + ENTRY_LANE];
    this.fail = fail;
    this[LANE_MARK] = laneOf;
    this[PLACE_MARK] = placeOf;
    this[KEEPS_LAST_MARK] = thread.keepsLast;
  }

  override [FINISHING](): Records {
    const { errors } = this.#failures;
    const stopped = new Set<number>();
    return this.#records.filter((record, place) => {
      const lane = this[LANE_MARK](record);
      if (errors.has(place)) stopped.add(lane);
      return !stopped.has(lane);
    });
  }

  static recordsOf(attempt: BatchAttempt): Records {
    return attempt.#records;
  }

  /**
   * Under exactly once, nothing says which events are those of a record that has failed. So they are all taken back, and
   * this gives the records that must run again: all but the failed ones, and those behind them in their lanes.
   */
  static toRunAgain(attempt: BatchAttempt): Records {
    const { errors } = attempt.#failures;
    if (errors.size === attempt.#failedBefore || !Attempt.voidEvents(attempt)) return [];
    return attempt[FINISHING]();
  }

  static failuresOf(attempt: BatchAttempt): [place: number, failure: Failure][] {
    const { errors } = attempt.#failures;
    // Many records are often given one error, whose stack then crosses threads once.
    const failures = new Map([...new Set(errors.values())].map((error) => [error, toFailure(error)]));
    return [...errors].map(([place, error]) => [place, failures.get(error) ?? toFailure(error)]);
  }
}

/** Calls `handleBatch`. A batch has a slab of its own, or else the slab holds calls of one record each. */
export class BatchExecutor extends Executor<Records, BatchAttempt> {
  readonly #handler: BatchHandler<unknown>;

  constructor(parts: ExecutorParts, handler: BatchHandler<unknown>) {
    super(parts);
    this.#handler = handler;
  }

  protected accept(slab: Slab): void {
    const { run } = slab;
    for (let i = 0, last = NONE; i < slab.count; i++) {
      const ticket = slab.ticket(slab.entry(i));
      if (ticket === last) continue;
      this.slabs[(last = ticket)] = slab;
      if (run) return this.runner.acceptRun(ticket, run.after, run.slot, 1);
      this.runner.accept(ticket, NONE);
    }
  }

  start(ticket: number): void {
    const slab = this.slabOf(ticket);
    const records: KafkaRecord[] = [];
    let attempt = 1;
    for (let i = 0; i < slab.count; i++) {
      const entry = slab.entry(i);
      if (slab.ticket(entry) !== ticket) continue;
      records.push(this.recordAt(slab, entry));
      attempt = Math.max(attempt, slab.attempt(entry));
    }
    this.call(ticket, records, new BatchAttempt(this.thread, ticket, records, slab, attempt));
  }

  /** The handler gets a list of its own, which it may sort or empty. */
  protected handle(records: Records, context: BatchAttempt): unknown {
    return this.#handler.handleBatch([...records], context);
  }

  protected returned(ticket: number, context: BatchAttempt): void {
    const records = BatchAttempt.recordsOf(context);
    const again = BatchAttempt.toRunAgain(context);
    if (again.length > 0) {
      const next = new BatchAttempt(this.thread, ticket, records, this.slabOf(ticket), context.attempt, context);
      return this.call(ticket, again, next);
    }
    const failed = BatchAttempt.failuresOf(context);
    const duplicates: number[] = [];
    for (let place = 0; place < records.length; place++) if (records[place][DUPLICATE_MARK]) duplicates.push(place);
    if (failed.length + duplicates.length === 0) this.runner.settle(ticket, FINISHED);
    else if (records.length > 1) this.fail(ticket, { kind: 'report', failed, duplicates });
    else if (failed.length > 0) this.fail(ticket, failed[0][1]);
    else this.runner.settle(ticket, DUPLICATE);
  }
}
