import { once } from 'node:events';
import type { Logger } from 'pino';
import { RetryLaterError } from '../src/handler/errors.js';
import { RELAY_MARK } from '../src/handler/marks.js';
import { toOutgoing, toSendable, withOwnBytes } from '../src/handler/outgoing.js';
import { ProduceGuard, type Keeper, type Produce, type Relay } from '../src/handler/relay.js';
import type { Topics } from '../src/handler/topics.js';
import type { Context, KafkaRecord, ProducedRecord } from '../src/handler/types.js';
import type { CallTable } from '../src/protocol/call-table.js';
import { monotonicMs } from '../src/protocol/clock.js';
import type { Sendable } from '../src/protocol/outgoing-slab.js';
import type { Keeping } from './keeping.js';
import type { Sender } from './sender.js';
import { Sends, type Send } from './sends.js';
import { traces } from './tracing.js';

const kept = Promise.resolve();
const asItIs = (record: Sendable): Sendable => record;

export const FINISHING = Symbol('finishing');

export interface ThreadContext {
  route: number;
  /** Under exactly once. */
  keeping: Keeping | undefined;
  state: unknown;
  log: Logger;
  sender: Sender;
  topics: Topics;
  callTable: CallTable;
  /** The route has `batchKeep: 'last'`. */
  keepsLast: boolean;
}

/** What few calls need. Each field of an attempt costs every record some time. */
interface Extras {
  controller?: AbortController;
  log?: Logger;
  relay?: Relay;
  tied?: KafkaRecord[];
  /** A batch has used its own `produce`. */
  produced?: boolean;
}

/**
 * The context of one call of a handler. It builds its signal and its logger only when they are asked for. The
 * static methods are the runtime's side, which handlers should not find on the object.
 */
export class Attempt implements Context<unknown> {
  declare readonly state: unknown;
  declare readonly attempt: number;

  readonly #thread: ThreadContext;
  readonly #record: KafkaRecord;
  readonly #batch: readonly KafkaRecord[] | undefined;
  readonly #tag: number;
  #sends: Sends | undefined;
  #extras: Extras | undefined;
  #over = false;

  /** `tag` is its `callTag`. Of a batch, `record` is the first. */
  constructor(
    thread: ThreadContext,
    tag: number,
    record: KafkaRecord,
    attempt: number,
    batch?: readonly KafkaRecord[],
  ) {
    this.#batch = batch;
    this.#tag = tag;
    this.state = thread.state;
    this.attempt = attempt;
    this.#thread = thread;
    this.#record = record;
  }

  get signal(): AbortSignal {
    return (this.#more.controller ??= new AbortController()).signal;
  }

  get log(): Logger {
    const { topic, partition, offset } = this.#record;
    const records = this.#batch?.length;
    const place = records === undefined || records === 1 ? { topic, partition, offset } : {};
    return (this.#more.log ??= this.#thread.log.child({ ...place, records, attempt: this.attempt }));
  }

  get produce(): Produce {
    const produce: Produce = this.#produce.bind(this);
    produce[RELAY_MARK] = this;
    return produce;
  }

  [RELAY_MARK](): Relay {
    return (this.#more.relay ??= this.#newRelay());
  }

  /** Its records that would finish if it returned now. */
  [FINISHING](): readonly KafkaRecord[] {
    return this.#handled;
  }

  static abort(attempt: Attempt, reason: Error): void {
    (attempt.#more.controller ??= new AbortController()).abort(reason);
    attempt.#sends?.giveUp(reason);
  }

  /** False when nothing that it produced is unacknowledged. Otherwise it calls back once that is so. */
  static awaitSends(attempt: Attempt, onSettled: () => void): boolean {
    if (!attempt.#sends?.pending) return false;
    attempt.#sends.whenSettled(onSettled);
    return true;
  }

  /** Something that it has produced is on its way to the broker. */
  static awaitsKafka(attempt: Attempt): boolean {
    return attempt.#sends?.pending === true && !attempt.#thread.keeping;
  }

  static recordOf(attempt: Attempt): KafkaRecord {
    return attempt.#record;
  }

  static isOver(attempt: Attempt): boolean {
    return attempt.#over;
  }

  /** Under exactly once, takes back its events after a `fail`. False if none of them can be a stopped record's. */
  static voidEvents(attempt: Attempt): boolean {
    const { keeping, route } = attempt.#thread;
    if (!keeping) return false;
    const finishing = new Set(attempt[FINISHING]());
    if (!attempt.#extras?.produced && !attempt.#extras?.tied?.some((record) => !finishing.has(record))) return false;
    keeping.events.void(route, attempt.#tag);
    return true;
  }

  static hasSends(attempt: Attempt): boolean {
    return attempt.#sends !== undefined;
  }

  /** Ends the attempt. Returns why it has failed although its handler may have returned. */
  static end(attempt: Attempt): Error | undefined {
    attempt.#over = true;
    const signal = attempt.#extras?.controller?.signal;
    return signal?.aborted ? (signal.reason as Error) : attempt.#sends?.error;
  }

  get #more(): Extras {
    return (this.#extras ??= {});
  }

  get #handled(): readonly KafkaRecord[] {
    return this.#batch ?? [this.#record];
  }

  #produce(record: ProducedRecord): Promise<void> {
    return this.#send(record, this.#prepare, this.#thread.keeping);
  }

  #prepare(record: ProducedRecord): Sendable {
    this.#extras?.relay?.guard.check(this);
    if (this.#batch) this.#more.produced = true;
    return toSendable(record, this.#handled, 'produce()');
  }

  /** A worker that wakes from a freeze would send it after a new owner's later events. */
  #underLease(record: Sendable): Sendable {
    if (monotonicMs() <= this.#thread.callTable.leaseMs[0]) return record;
    throw new RetryLaterError('stored events wait, because this worker may have lost the partition');
  }

  #newRelay(): Relay {
    const { topics, sender, keeping } = this.#thread;
    let aborted: Promise<unknown> | undefined;
    return {
      prepare: (record) => {
        const outgoing = toOutgoing(record, this.#handled);
        return traces.get(this)?.stamp(outgoing) ?? outgoing;
      },
      check: async (record) => {
        const { signal } = this;
        signal.throwIfAborted();
        await Promise.race([topics.check(record), (aborted ??= once(signal, 'abort'))]);
        signal.throwIfAborted();
      },
      send: (record) =>
        this.#send(record, this.#underLease).catch((error: unknown) => {
          topics.doubt(record.topic);
          throw error;
        }),
      fail: (error) => void ((this.#sends ??= new Sends(sender)).error = error),
      guard: new ProduceGuard(),
      keeper: keeping && this.#newKeeper(keeping),
    };
  }

  #newKeeper(keeping: Keeping): Keeper {
    return {
      keep: (record) => this.#send(record, asItIs, keeping),
      afterCommit: (work) => {
        // Its ticket may be another call's by now.
        if (!this.#over) keeping.afterCommit(work, this.#thread.route, this.#tag);
      },
      hasFinished: (record, offset) => keeping.hasFinished(record, offset),
      finishing: () => this[FINISHING](),
      tieTo: (record) => void (this.#more.tied ??= []).push(record),
    };
  }

  #send<Given>(given: Given, prepare: (this: Attempt, given: Given) => Sendable, keeping?: Keeping): Promise<void> {
    let send: Send | undefined;
    try {
      if (this.#over) {
        this.log.error('produce() was called after its record had ended, and nothing was sent: await what calls it');
        throw new Error('produce() was called after its record had ended');
      }
      this.#extras?.controller?.signal.throwIfAborted();
      let record = prepare.call(this, given);
      const trace = traces.get(this);
      let endSpan: Send['endSpan'];
      if (trace) [record, endSpan] = trace.send(record);
      const { topics, route, sender } = this.#thread;
      if (keeping && !this.#sends?.pending && topics.takes(record)) {
        keeping.events.write(record, route, this.#tag);
        endSpan?.();
        return kept;
      }
      send = this.#begin();
      send.endSpan = endSpan;
      if (keeping) this.#keepLater(keeping, send, record);
      else sender.send(record, send);
    } catch (error) {
      (send ??= this.#begin()).settle(error as Error);
    }
    return send.acknowledged;
  }

  #begin(): Send {
    return (this.#sends ??= new Sends(this.#thread.sender)).begin();
  }

  /** Once it has been vetted, and behind the call's earlier events. */
  #keepLater(keeping: Keeping, send: Send, given: Sendable): void {
    const record = withOwnBytes(given);
    Promise.all([keeping.vet(record), send.older?.acknowledged])
      .then(() => {
        if (send.pending) keeping.events.write(record, this.#thread.route, this.#tag);
        send.settle();
      })
      .catch((error: unknown) => send.settle(error as Error));
  }
}
