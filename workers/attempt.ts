import { once } from 'node:events';
import type { Logger } from 'pino';
import { RetryLaterError } from '../src/handler/errors.js';
import { RELAY_MARK } from '../src/handler/marks.js';
import { toOutgoing } from '../src/handler/outgoing.js';
import { ProduceGuard, type Produce, type Relay } from '../src/handler/relay.js';
import type { Context, KafkaRecord, ProducedRecord } from '../src/handler/types.js';
import type { CallTable } from '../src/protocol/call-table.js';
import { monotonicMs } from '../src/protocol/clock.js';
import type { OutgoingRecord } from '../src/protocol/messages.js';
import type { Sender } from './sender.js';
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

/** What an attempt has produced. */
interface Sends {
  /** Each gives up on one record that is unacknowledged. */
  pending: Set<(reason: Error) => void>;
  error?: Error;
  onSettled?: () => void;
  relay?: Relay;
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
    const produce: Produce = (record) =>
      this.#send(() => {
        this.#sends?.relay?.guard.check(this);
        return this.#toOutgoing(record);
      });
    produce[RELAY_MARK] = () => ((this.#sends ??= { pending: new Set() }).relay ??= this.#newRelay());
    return produce;
  }

  static abort(attempt: Attempt, reason: Error): void {
    (attempt.#controller ??= new AbortController()).abort(reason);
    for (const giveUp of attempt.#sends?.pending ?? []) giveUp(reason);
  }

  /** False when nothing that it produced is unacknowledged. Otherwise it calls back once that is so. */
  static awaitSends(attempt: Attempt, onSettled: () => void): boolean {
    if (!attempt.#sends?.pending.size) return false;
    attempt.#sends.onSettled = onSettled;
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

  #toOutgoing(record: ProducedRecord): OutgoingRecord {
    return toOutgoing(record, this.#batch ?? [this.#record]);
  }

  #newRelay(): Relay {
    const { topics, callTable } = this.#thread;
    let aborted: Promise<unknown> | undefined;
    return {
      prepare: (record) => {
        const outgoing = this.#toOutgoing(record);
        return traces.get(this)?.stamp(outgoing) ?? outgoing;
      },
      check: async (record) => {
        const { signal } = this;
        signal.throwIfAborted();
        await Promise.race([topics.check(record), (aborted ??= once(signal, 'abort'))]);
        signal.throwIfAborted();
      },
      send: (record) =>
        this.#send(() => {
          if (monotonicMs() <= callTable.leaseMs[0]) return record;
          // A worker that wakes from a freeze would send it after a new owner's later events.
          throw new RetryLaterError('stored events wait, because this worker may have lost the partition');
        }).catch((error: unknown) => {
          topics.doubt(record.topic);
          throw error;
        }),
      fail: (error) => void ((this.#sends ??= { pending: new Set() }).error = error),
      guard: new ProduceGuard(),
    };
  }

  #send(make: () => OutgoingRecord): Promise<void> {
    const acknowledged = new Promise<void>((resolve, reject) => this.#start(make, resolve, reject));
    // The failure is the record's, awaited or not. Unhandled, it would end the thread.
    acknowledged.catch(() => undefined);
    return acknowledged;
  }

  #start(make: () => OutgoingRecord, resolve: () => void, reject: (error: Error) => void): void {
    const sends = (this.#sends ??= { pending: new Set() });
    let withdraw: (() => void) | undefined;
    let endSpan: ((error?: Error) => void) | undefined;
    const settle = (error?: Error): void => {
      if (!sends.pending.delete(settle)) return;
      sends.error ??= error;
      withdraw?.();
      endSpan?.(error);
      if (error) reject(error);
      else resolve();
      if (sends.pending.size === 0 && !this.#over) sends.onSettled?.();
    };
    sends.pending.add(settle);
    try {
      if (this.#over) {
        this.log.error('produce() was called after its record had ended, and nothing was sent: await what calls it');
        throw new Error('produce() was called after its record had ended');
      }
      this.#controller?.signal.throwIfAborted();
      let outgoing = make();
      const trace = traces.get(this);
      if (trace) [outgoing, endSpan] = trace.send(outgoing);
      withdraw = this.#thread.sender.send(outgoing, settle);
    } catch (error) {
      settle(error as Error);
    }
  }
}
