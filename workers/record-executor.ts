import { DUPLICATE_MARK, type Marked } from '../src/handler/marks.js';
import type { Handler, KafkaRecord } from '../src/handler/types.js';
import { DUPLICATE, FINISHED } from '../src/protocol/call-table.js';
import { callTag } from '../src/protocol/event-ring.js';
import { ENTRY_AFTER, type Slab } from '../src/protocol/slab.js';
import { Attempt } from './attempt.js';
import { Executor, type ExecutorParts } from './executor.js';

/** Calls `handle` with one record at a time. */
export class RecordExecutor extends Executor<KafkaRecord, Attempt> {
  readonly #handler: Handler<unknown>;
  /** By ticket, which of its slab's entries is its first. */
  readonly #entries: Int32Array;

  constructor(parts: ExecutorParts, handler: Handler<unknown>) {
    super(parts);
    this.#handler = handler;
    this.#entries = new Int32Array(parts.callTable.states.length);
  }

  protected accept(slab: Slab): void {
    const { words, count, run } = slab;
    for (let i = 0; i < count; i++) {
      const entry = slab.entry(i);
      const ticket = slab.ticket(entry);
      this.slabs[ticket] = slab;
      this.#entries[ticket] = i;
      if (run) return this.runner.acceptRun(ticket, run.after, run.slot, count);
      this.runner.accept(ticket, words[entry + ENTRY_AFTER]);
    }
  }

  start(ticket: number, call: number): void {
    const slab = this.slabOf(ticket);
    const entry = slab.entry(this.#entries[ticket] + call);
    const record = this.recordAt(slab, entry);
    this.call(ticket, record, new Attempt(this.thread, callTag(ticket, call), record, slab.attempt(entry)));
  }

  protected handle(record: KafkaRecord, context: Attempt): unknown {
    return this.#handler.handle(record, context);
  }

  protected returned(ticket: number, context: Attempt): void {
    const record: KafkaRecord & Marked = Attempt.recordOf(context);
    this.runner.settle(ticket, record[DUPLICATE_MARK] ? DUPLICATE : FINISHED);
  }
}
