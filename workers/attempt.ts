import { once } from 'node:events';
import type { Logger } from 'pino';
import { RetryLaterError } from '../src/handler/errors.js';
import { RELAY_MARK } from '../src/handler/marks.js';
import { toOutgoing, toSendable } from '../src/handler/outgoing.js';
import { ProduceGuard, type Produce, type Relay } from '../src/handler/relay.js';
import type { Context, KafkaRecord, ProducedRecord } from '../src/handler/types.js';
import type { CallTable } from '../src/protocol/call-table.js';
import { monotonicMs } from '../src/protocol/clock.js';
import type { Sendable } from '../src/protocol/outgoing-slab.js';
import type { Sender } from './sender.js';
import { Sends } from './sends.js';
import type { Topics } from './topics.js';
import { traces } from './tracing.js';

export interface ThreadContext {
  state: unknown;
  log: Logger;
  sender: Sender;
  topics: Topics;
  callTable: CallTable;
  /** The route has `batchKeep: 'last'`. */
  keepsLast: boolean;
}

/**
 * The context of one call of a handler. It builds its signal and its logger only when they are asked for. The
 * static methods are the runtime's side, which handlers should not find on the object.
 */
export class Attempt implements Context<unknown> {
  readonly state: unknown;
  readonly attempt: number;

  readonly #thread: ThreadContext;
  readonly #record: KafkaRecord;
  readonly #batch: readonly KafkaRecord[] | undefined;
  #controller: AbortController | undefined;
  #log: Logger | undefined;
  #sends: Sends | undefined;
  #relay: Relay | undefined;
  #over = false;

  /** Of a batch, `record` is the first. */
  constructor(thread: ThreadContext, record: KafkaRecord, attempt: number, batch?: readonly KafkaRecord[]) {
    this.#batch = batch;
    this.state = thread.state;
    this.attempt = attempt;
    this.#thread = thread;
    this.#record = record;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get log(): Logger {
    const { topic, partition, offset } = this.#record;
    const records = this.#batch?.length;
    const place = records === undefined || records === 1 ? { topic, partition, offset } : {};
    return (this.#log ??= this.#thread.log.child({ ...place, records, attempt: this.attempt }));
  }

  get produce(): Produce {
    const produce: Produce = (record) => this.#send(record, this.#prepare);
    produce[RELAY_MARK] = () => (this.#relay ??= this.#newRelay());
    return produce;
  }

  static abort(attempt: Attempt, reason: Error): void {
    (attempt.#controller ??= new AbortController()).abort(reason);
    attempt.#sends?.giveUp(reason);
  }

  /** False when nothing that it produced is unacknowledged. Otherwise it calls back once that is so. */
  static awaitSends(attempt: Attempt, onSettled: () => void): boolean {
    if (!attempt.#sends?.pending) return false;
    attempt.#sends.whenSettled(onSettled);
    return true;
  }

  static isOver(attempt: Attempt): boolean {
    return attempt.#over;
  }

  static hasSends(attempt: Attempt): boolean {
    return attempt.#sends !== undefined;
  }

  /** Ends the attempt. Returns why it has failed although its handler may have returned. */
  static end(attempt: Attempt): Error | undefined {
    attempt.#over = true;
    const signal = attempt.#controller?.signal;
    return signal?.aborted ? (signal.reason as Error) : attempt.#sends?.error;
  }

  get #handled(): readonly KafkaRecord[] {
    return this.#batch ?? [this.#record];
  }

  #prepare(record: ProducedRecord): Sendable {
    this.#relay?.guard.check(this);
    return toSendable(record, this.#handled, 'produce()');
  }

  /** A worker that wakes from a freeze would send it after a new owner's later events. */
  #underLease(record: Sendable): Sendable {
    if (monotonicMs() <= this.#thread.callTable.leaseMs[0]) return record;
    throw new RetryLaterError('stored events wait, because this worker may have lost the partition');
  }

  #newRelay(): Relay {
    const { topics, sender } = this.#thread;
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
    };
  }

  #send<Given>(given: Given, prepare: (this: Attempt, given: Given) => Sendable): Promise<void> {
    const sends = (this.#sends ??= new Sends(this.#thread.sender));
    const send = sends.begin();
    try {
      if (this.#over) {
        this.log.error('produce() was called after its record had ended, and nothing was sent: await what calls it');
        throw new Error('produce() was called after its record had ended');
      }
      this.#controller?.signal.throwIfAborted();
      let record = prepare.call(this, given);
      const trace = traces.get(this);
      if (trace) [record, send.endSpan] = trace.send(record);
      sends.start(send, record);
    } catch (error) {
      send.settle(error as Error);
    }
    return send.acknowledged;
  }
}
