import { Runner, type Precedence, type RunnerHost } from '../src/core/threads/index.js';
import { OriginalRecord } from '../src/handler/dead-letter.js';
import { toFailure } from '../src/handler/failure.js';
import { SlabRecord, type Source } from '../src/handler/record.js';
import type { KafkaRecord } from '../src/handler/types.js';
import { FAILED, OVERDUE, type CallTable } from '../src/protocol/call-table.js';
import { cleanScope } from '../src/protocol/clean-context.js';
import { monotonicMs } from '../src/protocol/clock.js';
import type { AbortReason, BatchReport, Failure, FromThread } from '../src/protocol/messages.js';
import { ENTRY_RECORD, type Slab } from '../src/protocol/slab.js';
import { SPELL, type Spell, type Spelling } from '../src/protocol/spelling.js';
import { Attempt, type ThreadContext } from './attempt.js';
import { storages } from './storage-watch.js';
import { CallTrace, hasSdk, traces } from './tracing.js';

const abortsIn = (spell: Spell): Record<AbortReason, [message: string, name: string]> => ({
  timeout: [`the handler ran past ${spell('handlerTimeout')}`, 'TimeoutError'],
  skip: ['the record was given up by keylane skip', 'AbortError'],
  lost: ['the partition was lost', 'AbortError'],
  drain: [`the partition was revoked, and ${spell('drainTimeout')} ran out`, 'AbortError'],
});

const resolved = Promise.resolve();

export interface ExecutorParts {
  route: number;
  callTable: CallTable;
  slots: number;
  /** By assignment id. */
  sources: ReadonlyMap<number, Source>;
  thread: ThreadContext;
  post: (message: FromThread) => void;
  /** Calls get spans, once an SDK is there. */
  tracing: boolean;
  replays: boolean;
  /** It is on the caller's thread. */
  sharesLoop: boolean;
  precedence: Precedence | undefined;
  spelling: Spelling;
}

type Thrown = { error: unknown } | undefined;
type Reaction<This = void> = (this: This, outcome: unknown) => void;

/** To be bound to a ticket. That makes one small object, where a closure has two that are far apart in memory. */
function reactionsFor(end: (ticket: number, thrown: Thrown) => void): Record<'returned' | 'threw', Reaction<number>> {
  return {
    returned() {
      end(this, undefined);
    },
    threw(error) {
      end(this, { error });
    },
  };
}

/** Makes one route's calls, as the runner starts them. `Subject` is what its handler is given. */
export abstract class Executor<
  Subject extends KafkaRecord | readonly KafkaRecord[],
  Context extends Attempt,
> implements RunnerHost {
  protected readonly runner: Runner;
  protected readonly thread: ThreadContext;
  /** By ticket, until it goes back. */
  protected readonly slabs: (Slab | undefined)[];

  readonly #parts: ExecutorParts;
  readonly #sources: ExecutorParts['sources'];
  readonly #replays: boolean;
  /** By ticket, the calls that wait. Nothing can abort one that is still on the stack. */
  readonly #attempts: (Context | undefined)[];
  /** By ticket. New ones for each call would burden the collector while thousands wait. */
  readonly #onReturn: Reaction[] = [];
  readonly #onThrow: Reaction[] = [];
  readonly #reactions = reactionsFor((ticket, thrown) => this.#resume(ticket, thrown));
  #traced = false;
  /** Of the last record. */
  #assignmentId = -1;
  #source: Source | undefined;

  constructor(parts: ExecutorParts) {
    const tickets = parts.callTable.states.length;
    this.#parts = parts;
    this.#sources = parts.sources;
    this.#replays = parts.replays;
    this.thread = parts.thread;
    this.runner = new Runner(parts.callTable, parts.slots, this, parts.sharesLoop, parts.precedence);
    this.slabs = new Array<undefined>(tickets).fill(undefined);
    this.#attempts = new Array<undefined>(tickets).fill(undefined);
  }

  abstract start(ticket: number, call: number): void;
  /** Gives each of the slab's calls to the runner. */
  protected abstract accept(slab: Slab): void;
  protected abstract handle(subject: Subject, context: Context): unknown;
  /** The handler has returned, and nothing has spoiled that. */
  protected abstract returned(ticket: number, context: Context): void;

  receive(slab: Slab): void {
    this.#traced ||= this.#parts.tracing && hasSdk();
    this.accept(slab);
    this.runner.run();
  }

  /** Nothing more starts, and what runs is told that it cannot finish. */
  close(): void {
    this.#parts.callTable.leaseMs[0] = 0;
    this.#attempts.forEach((_, ticket) => this.abort(ticket, 'lost'));
  }

  abort(ticket: number, reason: AbortReason): void {
    const attempt = this.#attempts[ticket];
    if (!attempt) return;
    if (reason === 'timeout' || reason === 'skip') Atomics.store(this.#parts.callTable.states, ticket, OVERDUE);
    cleanScope().runInAsyncScope(() =>
      Attempt.abort(attempt, new DOMException(...abortsIn(SPELL[this.#parts.spelling])[reason])),
    );
  }

  waits(ticket: number): boolean {
    const attempt = this.#attempts[ticket];
    return attempt !== undefined && Attempt.awaitsKafka(attempt);
  }

  discard(ticket: number): void {
    this.slabs[ticket] = undefined;
  }

  nowMs(): number {
    return monotonicMs();
  }

  notify(): void {
    this.#parts.post(null);
  }

  afterMicrotasks(callback: () => void): void {
    // A tick that is queued from inside a microtask waits until there are no more of those.
    void resolved.then(() => process.nextTick(callback));
  }

  afterTurn(callback: () => void): void {
    setImmediate(callback);
  }

  afterMs(delayMs: number, callback: () => void): void {
    setTimeout(callback, delayMs).unref();
  }

  protected slabOf(ticket: number): Slab {
    const slab = this.slabs[ticket];
    if (!slab) throw new Error(`ticket ${ticket} has no record`);
    return slab;
  }

  protected recordAt(slab: Slab, entry: number): SlabRecord {
    const assignmentId = slab.assignmentId(entry);
    if (assignmentId !== this.#assignmentId) this.#source = this.#sources.get((this.#assignmentId = assignmentId));
    const source = this.#source;
    if (!source) throw new Error('a record has no partition');
    const at = slab.words[entry + ENTRY_RECORD];
    return this.#replays ? new OriginalRecord(slab, at) : new SlabRecord(source, slab, at);
  }

  protected call(ticket: number, subject: Subject, context: Context): void {
    let result: Promise<unknown> | undefined;
    try {
      const begin = this.#traced ? this.#beginTraced : this.#begin;
      result = storages.mayBeInUse
        ? cleanScope().runInAsyncScope(begin, this, subject, context)
        : begin.call(this, subject, context);
    } catch (error) {
      this.#end(ticket, context, { error });
      return;
    }
    if (result === undefined) this.#end(ticket, context, undefined);
    else this.#await(ticket, context, result);
  }

  protected fail(ticket: number, failure: Failure | BatchReport): void {
    this.#parts.post({ type: 'failure', route: this.#parts.route, ticket, failure });
    this.runner.settle(ticket, FAILED);
  }

  /** A lazy result, such as a query builder, starts when it is made a promise, and must find the call's stores. */
  #begin(subject: Subject, context: Context): Promise<unknown> | undefined {
    const returned = this.handle(subject, context);
    return returned === undefined ? undefined : Promise.resolve(returned);
  }

  #beginTraced(subject: Subject, context: Context): Promise<unknown> | undefined {
    const trace = new CallTrace(subject, context.attempt);
    traces.set(context, trace);
    return trace.run(() => this.#begin(subject, context));
  }

  #await(ticket: number, context: Context, result: Promise<unknown>): void {
    for (let next = this.#onReturn.length; next <= ticket; next++) {
      this.#onReturn.push(this.#reactions.returned.bind(next));
      this.#onThrow.push(this.#reactions.threw.bind(next));
    }
    this.#attempts[ticket] = context;
    result.then(this.#onReturn[ticket], this.#onThrow[ticket]);
  }

  #resume(ticket: number, thrown: Thrown): void {
    const context = this.#attempts[ticket];
    if (context) this.#end(ticket, context, thrown);
  }

  /** It is apart, since its closure would cost an allocation even for a call that produces nothing. */
  #awaitSends(ticket: number, context: Context, thrown: Thrown): boolean {
    this.#attempts[ticket] = context;
    return Attempt.awaitSends(context, () => this.#end(ticket, context, thrown));
  }

  #end(ticket: number, context: Context, thrown: Thrown): void {
    if (Attempt.hasSends(context) && this.#awaitSends(ticket, context, thrown)) return;
    const spoiled = Attempt.end(context);
    this.#attempts[ticket] = undefined;
    if (thrown !== undefined || spoiled !== undefined) return this.#failed(ticket, context, thrown, spoiled);
    if (this.#traced) traces.get(context)?.end();
    this.returned(ticket, context);
  }

  /** It is apart, so that V8 has room to inline what every call does. */
  #failed(ticket: number, context: Context, thrown: Thrown, spoiled: Error | undefined): void {
    const trace = traces.get(context);
    let failure = toFailure(thrown ? thrown.error : spoiled);
    // Node's own calls answer a signal with "The operation was aborted", which hides why it fired.
    if (spoiled && failure.name === 'AbortError') failure = toFailure(spoiled);
    failure = trace?.failed(failure) ?? failure;
    trace?.end();
    this.fail(ticket, failure);
  }
}
