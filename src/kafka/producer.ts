import { backoffMs } from '../core/common/index.js';
import { monotonicMs } from '../protocol/clock.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import { SPELL, type Spell } from '../protocol/spelling.js';
import { addon, CODES, type NativeClient } from './addon.js';
import { deliveryError, diagnoseProducer, isAbandoned, KafkaError, type Diagnosis } from './errors.js';
import type { ClientListener } from './listener.js';
import { feedTokens, loadLoginLibraries, type TokenFeed } from './login.js';
import { codecOf, fits } from './record-size.js';
import { Requests } from './requests.js';

const ANY_PARTITION = -1;
const FIRST_BACKOFF_MS = 250;
const MOST_BACKOFF_MS = 10_000;
/** librdkafka does not say when it has been given its id, so an idle producer that lasts this long counts as well. */
const PROBATION_MS = 5000;

/** A topic refuses a batch as a whole, so batches stay well under any limit that one is likely to have. */
const BATCH_BYTES = 65_536;
/** A broker answers no request over 100 MiB: it closes the connection, on which other records wait too. */
const MOST_BYTES = 100_000_000;
/** librdkafka's most. It would judge a record before it is compressed, so our limit is kept from it. */
const NO_SIZE_CHECK = '1000000000';
/** Event Hubs says the first in its standard tier, which takes no codec. */
const NO_COMPRESSION: number[] = [CODES.ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT, CODES.ERR_UNSUPPORTED_COMPRESSION_TYPE];

const DEFAULTS = {
  'enable.idempotence': 'true',
  // The Java client's, so that a key lands where other services put it.
  partitioner: 'murmur2_random',
  'linger.ms': '1',
  // A topic's limit counts compressed bytes. This is the one codec that every Kafka and Event Hubs can take.
  'compression.codec': 'gzip',
  'message.timeout.ms': '120000',
  // Azure drops a connection that has been idle for 240 s, and other clouds' gateways soon after, without a word.
  'connections.max.idle.ms': '180000',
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
  /** The limit on a request. Below it, the broker is the judge. */
  readonly #mostBytes: number;
  /** It compresses, and the user has not asked for that. */
  #mayStopCompressing: boolean;
  readonly #listener: ClientListener | undefined;
  readonly #spell: Spell;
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
    this.#mostBytes = Number(properties['message.max.bytes'] ?? MOST_BYTES);
    this.#mayStopCompressing = codecOf(properties) === undefined;
    this.#properties = {
      ...DEFAULTS,
      ...properties,
      'batch.size': String(Math.min(Number(properties['batch.size'] ?? BATCH_BYTES), this.#mostBytes)),
      'message.max.bytes': NO_SIZE_CHECK,
    };
    this.#listener = listener;
    this.#spell = listener?.spell ?? SPELL.variable;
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
    if (!fits(record, this.#mostBytes, this.#properties)) {
      const why = `MSG_SIZE_TOO_LARGE: the record does not fit ${this.#spell('kafka.message.max.bytes')}=${this.#mostBytes}`;
      return queueMicrotask(() => done(new KafkaError(CODES.ERR_MSG_SIZE_TOO_LARGE, why)));
    }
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
    if (fatal) this.#backOff(diagnoseProducer(fatal, this.#spell));
    for (const event of events) {
      if (event.type === 'delivery') this.#settle(event.ids, event.code);
      else if (event.type === 'reply') this.requests.deliver(event.id, event);
      else if (event.type === 'log') this.#listener?.log(event.level, event.facility, event.message);
      else if (event.type === 'error' && !this.#backingOff)
        this.#listener?.problem(diagnoseProducer(event, this.#spell));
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
      const advice = `A new producer cannot be made, so nothing is written: check the files that the ${this.#spell('kafka.*')} settings name`;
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
    if (this.#mayStopCompressing && NO_COMPRESSION.includes(code)) this.#stopCompressing(code);
    // A report covers one topic, so its records can share an error.
    let error: KafkaError | undefined;
    for (const id of ids) {
      const waiting = this.#waiting.get(id);
      this.#waiting.delete(id);
      waiting?.done(code ? (error ??= this.#errorOf(code, waiting.topic)) : undefined);
    }
  }

  #stopCompressing(code: number): void {
    this.#mayStopCompressing = false;
    this.#properties['compression.codec'] = 'none';
    const advice = `The broker takes no compressed records, so they are now sent as they are. ${this.#spell('kafka.compression.type')}=none does that from the start`;
    this.#backOff({ cause: 'other', advice, detail: new KafkaError(code).message });
  }

  #errorOf(code: number, topic: string): KafkaError {
    // The next client will send it otherwise.
    if (this.#backingOff && NO_COMPRESSION.includes(code)) return this.#errorOf(CODES.ERR__FATAL, topic);
    return this.#failure && isAbandoned(code)
      ? new KafkaError(code, this.#failure.advice)
      : deliveryError(code, topic, this.#spell);
  }
}
