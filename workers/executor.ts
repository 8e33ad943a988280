import { LaneRunner, type RunnerHost } from '../src/core/schedule/index.js';
import { toFailure } from '../src/handler/failure.js';
import { DUPLICATE_MARK, type Marked } from '../src/handler/marks.js';
import { SlabRecord, type Source } from '../src/handler/record.js';
import type { Handler } from '../src/handler/types.js';
import { DUPLICATE, FAILED, FINISHED, OVERDUE, type Board } from '../src/protocol/board.js';
import { monotonicMs } from '../src/protocol/clock.js';
import type { AbortReason, FromThread, ThreadTask } from '../src/protocol/messages.js';
import { ENTRY_AFTER, ENTRY_ATTEMPT, ENTRY_EPOCH, ENTRY_RECORD, ENTRY_TICKET, Slab } from '../src/protocol/slab.js';
import { Attempt, type ThreadContext } from './attempt.js';

const ABORTS: Record<AbortReason, [message: string, name: string]> = {
  timeout: ['the handler ran past KEYLANE_HANDLER_TIMEOUT', 'TimeoutError'],
  lost: ['the partition was lost', 'AbortError'],
  drain: ['the partition was revoked, and KEYLANE_DRAIN_TIMEOUT ran out', 'AbortError'],
};

const resolved = Promise.resolve();

/** Runs the handler on the records that the lane runner starts. */
export class Executor implements RunnerHost {
  /** By epoch. */
  readonly sources = new Map<number, Source>();

  readonly #handler: Handler<unknown>;
  readonly #thread: ThreadContext;
  readonly #post: (message: FromThread) => void;
  readonly #board: Board;
  readonly #runner: LaneRunner;
  // By ticket.
  readonly #slabs: (Slab | undefined)[];
  readonly #entries: Int32Array;
  readonly #attempts: (Attempt | undefined)[];

  constructor(task: ThreadTask, handler: Handler<unknown>, thread: ThreadContext, post: (message: FromThread) => void) {
    const tickets = task.board.states.length;
    this.#handler = handler;
    this.#thread = thread;
    this.#post = post;
    this.#board = task.board;
    this.#runner = new LaneRunner(task.board, task.slots, this);
    this.#slabs = new Array<undefined>(tickets).fill(undefined);
    this.#entries = new Int32Array(tickets);
    this.#attempts = new Array<undefined>(tickets).fill(undefined);
  }

  receive(buffer: ArrayBuffer): void {
    const slab = new Slab(buffer);
    const { words, count } = slab;
    for (let i = 0; i < count; i++) {
      const entry = slab.entry(i);
      const ticket = words[entry + ENTRY_TICKET];
      this.#slabs[ticket] = slab;
      this.#entries[ticket] = entry;
      this.#runner.accept(ticket, words[entry + ENTRY_AFTER]);
    }
    this.#runner.run();
  }

  abort(ticket: number, reason: AbortReason): void {
    const attempt = this.#attempts[ticket];
    if (!attempt) return;
    if (reason === 'timeout') Atomics.store(this.#board.states, ticket, OVERDUE);
    Attempt.abort(attempt, new DOMException(...ABORTS[reason]));
  }

  start(ticket: number): void {
    const slab = this.#slabs[ticket];
    const entry = this.#entries[ticket];
    const source = slab && this.sources.get(slab.words[entry + ENTRY_EPOCH]);
    if (!source) throw new Error(`ticket ${ticket} has no record, or no partition`);
    this.#slabs[ticket] = undefined;
    const record = new SlabRecord(source, slab, slab.words[entry + ENTRY_RECORD]);
    const attempt = new Attempt(this.#thread, record, slab.words[entry + ENTRY_ATTEMPT]);
    this.#attempts[ticket] = attempt;
    let result: Promise<unknown> | undefined;
    try {
      const returned = this.#handler.handle(record, attempt);
      if (returned !== undefined) result = Promise.resolve(returned);
    } catch (error) {
      this.#end(ticket, record, attempt, { error });
      return;
    }
    if (result === undefined) {
      this.#end(ticket, record, attempt, undefined);
    } else {
      result.then(
        () => this.#end(ticket, record, attempt, undefined),
        (error: unknown) => this.#end(ticket, record, attempt, { error }),
      );
    }
  }

  discard(ticket: number): void {
    this.#slabs[ticket] = undefined;
  }

  nowMs(): number {
    return monotonicMs();
  }

  notify(): void {
    this.#post(null);
  }

  afterMicrotasks(callback: () => void): void {
    // A tick that is queued from inside a microtask waits until there are no more of those.
    void resolved.then(() => process.nextTick(callback));
  }

  afterTurn(callback: () => void): void {
    setImmediate(callback);
  }

  #end(ticket: number, record: Marked, attempt: Attempt, thrown: { error: unknown } | undefined): void {
    if (Attempt.hasSends(attempt) && Attempt.awaitSends(attempt, () => this.#end(ticket, record, attempt, thrown)))
      return;
    const spoiled = Attempt.end(attempt);
    this.#attempts[ticket] = undefined;
    if (thrown === undefined && spoiled === undefined) {
      this.#runner.settle(ticket, record[DUPLICATE_MARK] ? DUPLICATE : FINISHED);
    } else {
      let failure = toFailure(thrown ? thrown.error : spoiled);
      // Node's own calls answer a signal with "The operation was aborted", which hides why it fired.
      if (spoiled && failure.name === 'AbortError') failure = toFailure(spoiled);
      this.#post({ type: 'failure', ticket, failure });
      this.#runner.settle(ticket, FAILED);
    }
  }
}
