import type { Logger } from 'pino';
import { toOutgoing } from '../src/handler/outgoing.js';
import type { Context, KafkaRecord, ProducedRecord } from '../src/handler/types.js';
import type { Outbox } from './outbox.js';
import { traces } from './tracing.js';

export interface ThreadContext {
  state: unknown;
  log: Logger;
  outbox: Outbox;
}

/** What an attempt has produced. */
interface Sends {
  /** Each gives up on one record that is unacknowledged. */
  pending: Set<(reason: Error) => void>;
  error?: Error;
  onSettled?: () => void;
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
  readonly #batchRecords: number | undefined;
  #controller: AbortController | undefined;
  #log: Logger | undefined;
  #sends: Sends | undefined;
  #over = false;

  /** Of a batch, `record` is the first. */
  constructor(thread: ThreadContext, record: KafkaRecord, attempt: number, batchRecords?: number) {
    this.#batchRecords = batchRecords;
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
    const records = this.#batchRecords;
    const place = records === undefined || records === 1 ? { topic, partition, offset } : {};
    return (this.#log ??= this.#thread.log.child({ ...place, records, attempt: this.attempt }));
  }

  get produce(): (record: ProducedRecord) => Promise<void> {
    return (record) => {
      const acknowledged = new Promise<void>((resolve, reject) => this.#send(record, resolve, reject));
      // The failure is the record's, awaited or not. Unhandled, it would end the thread.
      acknowledged.catch(() => undefined);
      return acknowledged;
    };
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

  #send(record: ProducedRecord, resolve: () => void, reject: (error: Error) => void): void {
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
      let outgoing = toOutgoing(record);
      const trace = traces.get(this);
      if (trace) [outgoing, endSpan] = trace.send(outgoing);
      withdraw = this.#thread.outbox.send(outgoing, settle);
    } catch (error) {
      settle(error as Error);
    }
  }
}
