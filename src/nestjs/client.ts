import { inspect } from 'node:util';
import { ClientProxy, KafkaHeaders, type ReadPacket, type Serializer } from '@nestjs/microservices';
import { KafkaRequestSerializer } from '@nestjs/microservices/serializers/kafka-request.serializer.js';
import { defer, finalize, type Observable } from 'rxjs';
import type { ConsumerLogger } from '../consumer/index.js';
import type { ProducedRecord } from '../handler/types.js';
import { createProducer, type Producer, type ProducerOptions } from '../producer/index.js';
import { messageOf } from '../protocol/thrown.js';
import { producerFace, writtenOf, type ProducerFace, type Written } from './kafkajs-faces.js';
import { toRecord, type OutgoingMessage } from './messages.js';
import { checkOptions, nestLogger, type KeylaneClientOptions } from './options.js';
import { NO_REPLIES } from './patterns.js';

/** An event that passed a request's headers on would be answered by whoever reads it. */
const REPLY_HEADERS: readonly string[] = [KafkaHeaders.REPLY_TOPIC, KafkaHeaders.REPLY_PARTITION];

function refuseRequest(call: string, pattern: unknown): never {
  throw new Error(`${call}(${inspect(pattern)}) is for requests. ${NO_REPLIES}: use emit(), or another transport`);
}

/** A NestJS client whose `emit` writes what Nest's Kafka client does, through a Keylane producer. */
export class KeylaneClient extends ClientProxy {
  /** KafkaJS's `send` and `sendBatch`. */
  readonly producer: ProducerFace = producerFace((records) => this.#send(records));

  readonly #options: ProducerOptions & { logger: ConsumerLogger };
  readonly #serializer: Serializer<unknown, unknown>;
  #producer: Producer | undefined;
  /** Resolves when every emit so far has been given to the producer. */
  #handedOver: Promise<unknown> = Promise.resolve();
  /** A second close() waits for the first one's records too. */
  #closing: Promise<unknown> = Promise.resolve();

  constructor(options: KeylaneClientOptions) {
    super();
    checkOptions(options, 'KeylaneClient');
    const { serializer, logger = nestLogger('KeylaneClient'), ...rest } = options;
    this.#serializer = serializer ?? new KafkaRequestSerializer();
    this.#options = { ...rest, logger };
    this.#producer = createProducer(this.#options);
  }

  /** It waits for nothing: the first emit connects. */
  connect(): Promise<ProducerFace> {
    return Promise.resolve(this.producer);
  }

  /** Waits for all that was emitted. As with Nest's client, a later emit connects again. */
  async close(): Promise<void> {
    await this.#handedOver;
    const producer = this.#producer;
    this.#producer = undefined;
    this.#closing = Promise.all([this.#closing, producer?.close()]);
    await this.#closing;
    this._status$.next('disconnected');
  }

  /** Nest calls it on a provider, so a client that ClientsModule did not make is flushed too. */
  onApplicationShutdown(): Promise<void> {
    return this.close();
  }

  /** The producer, for its `registry`. */
  unwrap<T = Producer>(): T {
    return (this.#producer ??= createProducer(this.#options)) as T;
  }

  /** It sends at once, subscribed to or not, and completes when Kafka has the record. */
  override emit<Result = Written[], Input = unknown>(pattern: unknown, data: Input): Observable<Result> {
    return this.#observed(pattern, this.#emit(pattern, data, false)) as Observable<Result>;
  }

  emitBatch<Result = Written[], Input = unknown>(pattern: unknown, data: { messages: Input[] }): Observable<Result> {
    return this.#observed(pattern, this.#emit(pattern, data, true)) as Observable<Result>;
  }

  override send(pattern: unknown): never {
    refuseRequest('send', pattern);
  }

  /** A service that makes requests calls this as it starts. */
  subscribeToResponseOf(pattern: unknown): never {
    refuseRequest('subscribeToResponseOf', pattern);
  }

  protected publish({ pattern }: ReadPacket): never {
    refuseRequest('send', pattern);
  }

  protected dispatchEvent<T>({ pattern, data }: ReadPacket): Promise<T> {
    return this.#emit(pattern, data, false) as Promise<T>;
  }

  /** Records reach the producer in the order of the calls, however long a serializer takes for each. */
  #emit(pattern: unknown, data: unknown, isBatch: boolean): Promise<Written[]> {
    const serialized = this.#serialize(pattern, data, isBatch);
    // Wrapped, so that the next one does not wait for Kafka's answer.
    const handedOver = Promise.allSettled([serialized, this.#handedOver]).then(async () => ({
      sent: this.#send(await serialized),
    }));
    this.#handedOver = handedOver.catch(() => undefined);
    return handedOver.then(({ sent }) => sent);
  }

  async #serialize(pattern: unknown, data: unknown, isBatch: boolean): Promise<ProducedRecord[]> {
    if (typeof pattern !== 'string' && typeof pattern !== 'number')
      throw new TypeError(`emit() needs a topic's name, not ${inspect(pattern)}`);
    if (data === undefined || data === null)
      throw new TypeError(`emit() needs data, not ${data}: for a tombstone, write { key, value: null }`);
    const topic = String(pattern);
    // From Nest 12, a dispatch hook can add headers.
    const packet: ReadPacket<unknown> = this.createPacket?.(topic, data) ?? { pattern, data };
    const values = isBatch ? (packet.data as { messages?: unknown }).messages : [packet.data];
    if (!Array.isArray(values)) throw new TypeError('emitBatch() needs { messages: [...] }');
    const messages = await Promise.all(
      values.map((value: unknown) => this.#serializer.serialize(value, { pattern: topic }) as Promise<OutgoingMessage>),
    );
    return messages.map((message) => {
      const headers = { ...packet.metadata, ...message.headers };
      for (const name of REPLY_HEADERS) delete headers[name];
      return toRecord(topic, { ...message, headers });
    });
  }

  async #send(records: ProducedRecord[]): Promise<Written[]> {
    const producer = this.unwrap();
    const sent = records.length === 1 ? [await producer.send(records[0])] : await producer.sendBatch(records);
    if (sent.length > 0) this._status$.next('connected');
    return writtenOf(sent);
  }

  /** Most emits are never subscribed to, and such a one must not fail in silence. */
  #observed(pattern: unknown, sent: Promise<Written[]>): Observable<Written[]> {
    let listeners = 0;
    sent.catch((error: unknown) => {
      if (listeners > 0) return;
      const line = `An emit that nobody waits for has failed: ${messageOf(error)}`;
      this.#options.logger.error({ event: 'emit-failed', topic: pattern }, line);
    });
    return defer(() => {
      listeners++;
      return sent;
    }).pipe(finalize(() => listeners--));
  }
}
