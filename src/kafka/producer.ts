import { backoffMs } from '../core/common/index.js';
import { monotonicMs } from '../protocol/clock.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import { addon, CODES, type NativeClient } from './addon.js';
import { deliveryError, diagnoseProducer, isAbandoned, KafkaError, type Diagnosis } from './errors.js';
import type { ClientListener } from './listener.js';
import { feedTokens, loadLoginLibraries, type TokenFeed } from './login.js';
import { Requests } from './requests.js';

const ANY_PARTITION = -1;
const FIRST_BACKOFF_MS = 250;
const MOST_BACKOFF_MS = 10_000;
/** librdkafka does not say when it has been given its id, so an idle producer that lasts this long counts as well. */
const PROBATION_MS = 5000;

const DEFAULTS = {
  'enable.idempotence': 'true',
  // The Java client's, so that a key lands where other services put it.
  partitioner: 'murmur2_random',
  'linger.ms': '1',
  // A topic refuses a batch as a whole, so batches stay well under any limit that one is likely to have.
  'batch.size': '65536',
  'message.timeout.ms': '120000',
  // The broker's limit is the one that counts.
  'message.max.bytes': '100000000',
  'topic.metadata.propagation.max.ms': '3000',
  // librdkafka's producers ask for it by default, so a mistyped topic would be made, with the broker's retention.
  'allow.auto.create.topics': 'false',
};

export interface ProducerFailure {
  advice: string;
  /** The first in a row, on the monotonic clock. */
  sinceMs: number;
  /** How many in a row. */
  count: number;
}

/**
 * A byte-exact, idempotent producer. It keeps the process alive until it is closed. After a fatal error librdkafka's
 * client takes nothing more, so it is replaced after a backoff, and what is sent meanwhile fails at once.
 */
export class Producer {
  readonly #properties: Record<string, string>;
  readonly #listener: ClientListener | undefined;
  readonly #waiting = new Map<number, { topic: string; done: (error?: KafkaError) => void }>();
  readonly #tokens: TokenFeed | undefined;
  #stopTokens: (() => void) | undefined;
  #lastId = 0;
  #closed = false;
  #failure: ProducerFailure | undefined;
  /** The client has failed, and stays only to report on what it had in flight. */
  #backingOff = false;
  /** Ends the backoff, and after that the probation. */
  #timer: NodeJS.Timeout | undefined;
  protected client: NativeClient;
  protected requests: Requests;

  constructor(properties: Record<string, string>, listener?: ClientListener, tokens?: TokenFeed) {
    loadLoginLibraries(properties);
    this.#tokens = tokens;
    this.#properties = { ...DEFAULTS, ...properties };
    this.#listener = listener;
    this.client = this.#connect();
    this.requests = new Requests(this.client);
  }

  /** From a fatal error until a new client has written a record, or has lasted its probation. */
  get failure(): Readonly<ProducerFailure> | undefined {
    return this.#failure;
  }

  /** Calls back when Kafka has acknowledged the record or it has failed for good, and never before it returns. */
  send(record: OutgoingRecord, done: (error?: KafkaError) => void): void {
    const { topic, partition = ANY_PARTITION, key, value, headerBlock, timestamp = 0 } = record;
    const id = ++this.#lastId;
    const code = this.client.produce(id, topic, partition, key, value, headerBlock, Math.max(0, timestamp));
    if (code) queueMicrotask(() => done(this.#errorOf(code, topic)));
    else this.#waiting.set(id, { topic, done });
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#stopTokens?.();
    this.client.detach();
  }

  /** The client has been replaced, so no request that was made of the old one will be answered. */
  protected replaced?(): void;

  #connect(): NativeClient {
    const wake = (): void => {
      if (!this.#closed && client === this.client) this.#poll();
    };
    const client: NativeClient = new addon.Client(wake, this.#properties);
    this.#stopTokens?.();
    this.#stopTokens = feedTokens(client, this.#tokens);
    // Only a queue that was empty wakes us, and librdkafka may have logged to it before it was watched.
    setImmediate(wake);
    return client;
  }

  #poll(): void {
    const events = this.client.poll();
    // Before the reports, so that those of purged records can give the cause.
    const fatal = !this.#backingOff && this.client.fatalError();
    if (fatal) this.#backOff(diagnoseProducer(fatal));
    for (const event of events) {
      if (event.type === 'delivery') this.#settle(event.ids, event.code);
      else if (event.type === 'reply') this.requests.deliver(event.id, event);
      else if (event.type === 'log') this.#listener?.log(event.level, event.facility, event.message);
      else if (event.type === 'error' && !this.#backingOff) this.#listener?.problem(diagnoseProducer(event));
    }
  }

  #backOff(diagnosis: Diagnosis): void {
    const { sinceMs = monotonicMs(), count = 0 } = this.#failure ?? {};
    this.#failure = { advice: diagnosis.advice, sinceMs, count: count + 1 };
    this.#backingOff = true;
    clearTimeout(this.#timer);
    const delayMs = backoffMs(count + 1, FIRST_BACKOFF_MS, MOST_BACKOFF_MS, Math.random());
    this.#timer = setTimeout(() => this.#replace(), delayMs);
    this.#listener?.problem(diagnosis);
  }

  #replace(): void {
    const failed = this.client;
    try {
      this.client = this.#connect();
    } catch (error) {
      const advice =
        'A new producer cannot be made, so nothing is written: check the files that the KAFKA_* settings name';
      return this.#backOff({ cause: 'other', advice, detail: (error as Error).message });
    }
    failed.detach();
    this.requests = new Requests(this.client);
    this.#backingOff = false;
    this.#timer = setTimeout(() => (this.#failure = undefined), PROBATION_MS);
    this.replaced?.();
    this.#settle([...this.#waiting.keys()], CODES.ERR__FATAL);
  }

  #settle(ids: Iterable<number>, code: number): void {
    if (!code && !this.#backingOff) this.#failure = undefined;
    // A report covers one topic, so its records can share an error.
    let error: KafkaError | undefined;
    for (const id of ids) {
      const waiting = this.#waiting.get(id);
      this.#waiting.delete(id);
      waiting?.done(code ? (error ??= this.#errorOf(code, waiting.topic)) : undefined);
    }
  }

  #errorOf(code: number, topic: string): KafkaError {
    return this.#failure && isAbandoned(code) ? new KafkaError(code, this.#failure.advice) : deliveryError(code, topic);
  }
}
