import timers from 'node:timers';
import { backoffMs } from '../core/common/index.js';
import { monotonicMs } from '../protocol/clock.js';
import { recordsOf, SlabWriter, type OutgoingSlab, type Sendable } from '../protocol/outgoing-slab.js';
import { SPELL, type Spell } from '../protocol/spelling.js';
import { addon, CODES, type NativeClient } from './addon.js';
import { Deliveries, type SlabListener } from './deliveries.js';
import { DeliveryError, deliveryError, diagnoseProducer, isAbandoned, KafkaError, type Diagnosis } from './errors.js';
import type { ClientListener } from './listener.js';
import { feedTokens, loadLoginLibraries, type TokenFeed } from './login.js';
import { codecOf, compressFromBytes, fits } from './record-size.js';
import { Requests } from './requests.js';

// A service's tests may fake them for a while.
const { setImmediate, setTimeout, clearTimeout } = timers;

/** The numbers in a `Report` of native/client.h. */
const REPORT_WORDS = 4;
/** More than a request adds to a record, with its topic's name and the client's. */
const MOST_FRAMING_BYTES = 1024;
const FIRST_BACKOFF_MS = 250;
const MOST_BACKOFF_MS = 10_000;
/** librdkafka does not say when it has been given its id, so an idle producer that lasts this long counts as well. */
const PROBATION_MS = 5000;

/** A topic refuses a batch as a whole, so batches stay well under any limit that one is likely to have. */
const BATCH_BYTES = 65_536;
/** Event Hubs refuses a request of over 1 MB. */
const SHARED_REQUEST_BYTES = 512 * 1024;
/** A broker answers no request over 100 MiB: it closes the connection, on which other records wait too. */
const MOST_BYTES = 100_000_000;
/** librdkafka's most. It would judge a record before it is compressed, so our limit is kept from it. */
const NO_SIZE_CHECK = '1000000000';
const NEVER_BYTES = 2 ** 32 - 1;
/** Event Hubs says the first in its standard tier, which takes no codec. */
const NO_COMPRESSION: number[] = [CODES.ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT, CODES.ERR_UNSUPPORTED_COMPRESSION_TYPE];

const DEFAULTS = {
  'enable.idempotence': 'true',
  // The Java client's, so that a key lands where other services put it.
  partitioner: 'murmur2_random',
  'linger.ms': '5',
  // A topic's limit counts compressed bytes. This is the one codec that every Kafka and Event Hubs can take.
  'compression.codec': 'gzip',
  'message.timeout.ms': '120000',
  // Azure drops a connection that has been idle for 240 s, and other clouds' gateways soon after, without a word.
  'connections.max.idle.ms': '180000',
  'topic.metadata.propagation.max.ms': '3000',
  // librdkafka's producers ask for it by default, so a mistyped topic would be made, with the broker's retention.
  'allow.auto.create.topics': 'false',
};

/** With no error, Kafka has the record at that partition and offset. */
export type Delivered = (error: DeliveryError | undefined, partition: number, offset: number) => void;

export interface ProducerFailure {
  advice: string;
  /** The first in a row, on the monotonic clock. */
  sinceMs: number;
  /** How many in a row. */
  count: number;
}

/**
 * A byte-exact, idempotent producer. By default it keeps the process alive until it is closed. After a fatal error librdkafka's
 * client takes nothing more, so it is replaced after a backoff, and what is sent meanwhile fails at once.
 */
export class Producer {
  readonly #properties: Record<string, string>;
  /** The limit on a request. Below it, the broker is the judge. */
  readonly #mostBytes: number;
  /** It compresses, and the user has not asked for that. */
  #mayStopCompressing: boolean;
  readonly #compressFromBytes: number;
  readonly #listener: ClientListener | undefined;
  readonly #spell: Spell;
  readonly #deliveries = new Deliveries();
  /** What `send` has been given in this turn of the event loop. */
  readonly #writer = new SlabWriter();
  #gathered: Delivered[] = [];
  #flushDue = false;
  /** The user has chosen how long records wait for others. */
  readonly #lingers: boolean;
  #holdsProcess = true;
  readonly #tokens: TokenFeed | undefined;
  #stopTokens: (() => void) | undefined;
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
    this.#lingers = Number(properties['linger.ms'] ?? properties['queue.buffering.max.ms'] ?? 0) > 0;
    this.#mayStopCompressing = codecOf(properties) === undefined;
    this.#compressFromBytes = compressFromBytes(properties);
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

  /**
   * Copies the record, and returns how many bytes that takes. It calls back when Kafka has acknowledged the record or it has
   * failed for good, and never before it returns.
   */
  send(record: Sendable, done: Delivered): number {
    if (this.#closed) throw new Error('the producer is closed');
    const bytes = this.#writer.add(record);
    this.#gathered.push(done);
    if (this.#writer.full) this.#flush();
    if (!this.#flushDue) setImmediate(this.#endTurn);
    this.#flushDue = true;
    return bytes;
  }

  /** The same for records that are packed already. */
  sendSlab(slab: OutgoingSlab, listener: SlabListener): void {
    const atOnce = !this.#lingers && !slab.patient;
    const tooLarge = slab.largest + MOST_FRAMING_BYTES > this.#mostBytes ? this.#tooLarge(slab) : [];
    const first = this.#deliveries.expect(slab, listener);
    for (const [place, error] of tooLarge) queueMicrotask(() => this.#deliveries.report(first + place, error));
    this.client.produce(first, slab.topics, slab.bytes, atOnce);
  }

  /** While it does not, a program that has nothing else to do ends. */
  holdProcess(holds: boolean): void {
    if (holds !== this.#holdsProcess) this.client.holdProcess((this.#holdsProcess = holds));
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#stopTokens?.();
    this.client.detach();
  }

  /** The client has been replaced, so no request that was made of the old one will be answered. */
  protected replaced?(): void;

  readonly #endTurn = (): void => {
    this.#flushDue = false;
    if (this.#writer.count > 0 && !this.#closed) this.#flush();
  };

  #flush(): void {
    const gathered = this.#gathered;
    this.#gathered = [];
    this.sendSlab(this.#writer.take(), (place, error, partition, offset) => gathered[place](error, partition, offset));
  }

  /** Strikes them out of the slab, and returns their places. */
  #tooLarge(slab: OutgoingSlab): [place: number, error: DeliveryError][] {
    const why = `MSG_SIZE_TOO_LARGE: the record does not fit ${this.#spell('kafka.message.max.bytes')}=${this.#mostBytes}`;
    return recordsOf(slab).flatMap((record, place) => {
      if (fits(record, this.#mostBytes, this.#properties, this.#compressFromBytes)) return [];
      record.strikeOut();
      return [[place, new DeliveryError(new KafkaError(CODES.ERR_MSG_SIZE_TOO_LARGE, why), record.topic, false)]];
    });
  }

  #connect(): NativeClient {
    const wake = (): void => {
      if (!this.#closed && client === this.client) this.#poll();
    };
    const client: NativeClient = new addon.Client(wake, this.#properties);
    client.compressFrom(this.#compressFromBytes);
    client.shareRequests(Math.min(SHARED_REQUEST_BYTES, this.#mostBytes));
    client.holdProcess(this.#holdsProcess);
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
      if (event.type === 'delivery') this.#settle(event.reports);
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
    this.#timer = setTimeout(() => this.#replace(), delayMs).unref();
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
    this.#timer = setTimeout(() => (this.#failure = undefined), PROBATION_MS).unref();
    this.replaced?.();
    this.#settle(
      new Float64Array(this.#deliveries.unreported().flatMap((number) => [number, CODES.ERR__FATAL, -1, 1])),
    );
  }

  #settle(reports: Float64Array): void {
    const deliveries = this.#deliveries;
    let error: DeliveryError | undefined;
    let errorCode = 0;
    for (let at = 0; at < reports.length; at += REPORT_WORDS) {
      const number = reports[at];
      const code = reports[at + 1];
      if (code === 0) {
        if (!this.#backingOff) this.#failure = undefined;
        deliveries.report(number, undefined, reports[at + 2], reports[at + 3]);
        continue;
      }
      if (this.#mayStopCompressing && NO_COMPRESSION.includes(code)) this.#stopCompressing(code);
      const [topic, mayBeWritten] = [deliveries.topicOf(number), reports[at + 3] === 1];
      // Thousands can fail together, and an error is slow to make.
      if (code !== errorCode || topic !== error?.topic || mayBeWritten !== error.mayBeWritten)
        error = new DeliveryError(this.#errorOf((errorCode = code), topic), topic, mayBeWritten);
      deliveries.report(number, error);
    }
  }

  #stopCompressing(code: number): void {
    this.#mayStopCompressing = false;
    this.#properties['compression.codec'] = 'none';
    this.client.compressFrom(NEVER_BYTES);
    const advice = `The broker takes no compressed records, so they are now sent as they are. ${this.#spell('kafka.compression.type')}=none does that from the start`;
    this.#listener?.problem({ cause: 'other', advice, detail: new KafkaError(code).message });
  }

  #errorOf(code: number, topic: string): KafkaError {
    // The codec was our choice, so the record is not at fault.
    if (this.#compressFromBytes > 0 && NO_COMPRESSION.includes(code))
      return new KafkaError(CODES.ERR__FATAL, 'the broker takes no compressed records, so send it again');
    return this.#failure && isAbandoned(code)
      ? new KafkaError(code, this.#failure.advice)
      : deliveryError(code, topic, this.#spell);
  }
}
