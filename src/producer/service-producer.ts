import { performance } from 'node:perf_hooks';
import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import { hasSdk, traceSend } from '../../workers/tracing.js';
import { startTokens, tokensFor } from '../auth/open.js';
import type { Tokens } from '../auth/tokens.js';
import type { Settings } from '../config/settings.js';
import { relayTo } from '../consumer/relay.js';
import { toSendable } from '../handler/outgoing.js';
import type { ProducedRecord } from '../handler/types.js';
import { CODES } from '../kafka/addon.js';
import { isPassing, type DeliveryError, type Diagnosis } from '../kafka/errors.js';
import { Producer as Client } from '../kafka/producer.js';
import { withoutGroup } from '../kafka/second-reader.js';
import { EventLog } from '../observe/event-log.js';
import { cleanScope } from '../protocol/clean-context.js';
import { createLogger } from '../protocol/logger.js';
import type { Sendable } from '../protocol/outgoing-slab.js';
import { ProducerMetrics } from './metrics.js';
import { readProducerOptions } from './options.js';
import { ProduceError } from './produce-error.js';
import type { Producer, SentRecord } from './types.js';

/** What librdkafka and a promise take for each record, beside its bytes. */
const OVERHEAD_BYTES = 400;
/** While many records are on their way, the time of one in so many is measured. */
const SAMPLE_ONE_IN = 64;
/** `bufferBytes` is the one bound. */
const DEFAULTS = {
  'client.id': 'keylane',
  'queue.buffering.max.messages': '0',
  'queue.buffering.max.kbytes': '2147483647',
};

/** A producer in somebody else's process. It keeps that alive only while a record is on its way. */
export class ServiceProducer implements Producer {
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #tokens: Tokens | undefined;
  readonly #pending = { records: 0, bytes: 0 };
  readonly #metrics = new ProducerMetrics(() => this.#pending);
  #client: Client | undefined;
  /** The last since a record was written. */
  #problem: Diagnosis | undefined;
  #sends = 0;
  #closed: Promise<void> | undefined;
  #onDrained: (() => void) | undefined;

  constructor(options: unknown) {
    const { settings, logger, auth } = readProducerOptions(options);
    this.#settings = settings;
    this.#log = createLogger(settings.logLevel, {}, logger && relayTo(logger));
    this.#tokens = tokensFor(settings, auth);
  }

  get registry(): Registry {
    return this.#metrics.registry;
  }

  send(given: ProducedRecord): Promise<SentRecord> {
    return new Promise((resolve, reject) => {
      const record = toSendable(given, [], 'send()');
      this.#start(this.#clientFor([record]), record, resolve, reject);
    });
  }

  async sendBatch(given: readonly ProducedRecord[]): Promise<SentRecord[]> {
    if (!Array.isArray(given)) throw new TypeError('sendBatch() needs an array of records, each with its topic');
    const records = Array.from(given as ProducedRecord[], (each) => toSendable(each, [], 'send()'));
    if (records.length === 0) return [];
    const client = this.#clientForBatch(records);
    const results = await Promise.all(
      records.map((record) => new Promise<SentRecord | ProduceError>((end) => this.#start(client, record, end, end))),
    );
    const errors = results.filter((result): result is ProduceError => !('offset' in result));
    if (errors.length === 0) return results as SentRecord[];
    throw new ProduceError(
      `${errors.length} of ${results.length} records have failed. The first: ${errors[0].message}`,
      {
        mayBeWritten: errors.length < results.length || errors.some(({ mayBeWritten }) => mayBeWritten),
        retriable: errors.every(({ retriable }) => retriable),
        results,
      },
    );
  }

  close(): Promise<void> {
    return (this.#closed ??= new Promise<void>((resolve) => {
      if (this.#pending.records === 0) resolve();
      else this.#onDrained = resolve;
    }).then(() => {
      this.#client?.close();
      this.#tokens?.close();
    }));
  }

  #clientForBatch(records: readonly Sendable[]): Client {
    try {
      return this.#clientFor(records);
    } catch (thrown) {
      const error = thrown as ProduceError;
      const { message, mayBeWritten, retriable } = error;
      throw new ProduceError(message, { mayBeWritten, retriable, results: records.map(() => error) });
    }
  }

  /** Throws unless these records can be taken. */
  #clientFor(records: readonly Sendable[]): Client {
    const { bufferBytes } = this.#settings;
    if (this.#closed) this.#refuse(records, 'the producer has been closed', false);
    if (this.#pending.bytes >= bufferBytes) {
      const full = `${this.#pending.records} records wait for Kafka, and fill bufferBytes=${bufferBytes}`;
      this.#refuse(records, `${full}. ${this.#problem?.advice ?? 'Await earlier sends, or raise it'}`, true);
    }
    try {
      // Or its timers and log lines would keep the stores of whichever request came first.
      return (this.#client ??= cleanScope().runInAsyncScope(() => this.#connect()));
    } catch (error) {
      return this.#refuse(records, `librdkafka refuses the settings: ${(error as Error).message}`, false);
    }
  }

  #refuse(records: readonly Sendable[], why: string, retriable: boolean): never {
    for (const { topic } of records) this.#metrics.of(topic).failed++;
    throw new ProduceError(`Nothing was written to ${records[0].topic}: ${why}`, { mayBeWritten: false, retriable });
  }

  #start(
    client: Client,
    given: Sendable,
    resolve: (sent: SentRecord) => void,
    reject: (error: ProduceError) => void,
  ): void {
    const { topic } = given;
    const pending = this.#pending;
    const counts = this.#metrics.of(topic);
    const traced = this.#settings.tracing && hasSdk() ? traceSend(given) : undefined;
    const startMs = pending.records < SAMPLE_ONE_IN || ++this.#sends % SAMPLE_ONE_IN === 0 ? performance.now() : 0;
    const bytes = client.send(traced?.[0] ?? given, (failure, partition, offset) => {
      pending.bytes -= bytes + OVERHEAD_BYTES;
      if (startMs > 0) this.#metrics.duration.observe((performance.now() - startMs) / 1000);
      if (failure) {
        const error = this.#errorOf(failure);
        counts[error.mayBeWritten ? 'unknown' : 'failed']++;
        traced?.[1](error);
        reject(error);
      } else {
        this.#problem = undefined;
        counts.written++;
        traced?.[1]();
        resolve({ topic, partition, offset });
      }
      if (--pending.records > 0) return;
      client.holdProcess(false);
      this.#onDrained?.();
    });
    pending.bytes += bytes + OVERHEAD_BYTES;
    if (pending.records++ === 0) client.holdProcess(true);
  }

  #errorOf(failure: DeliveryError): ProduceError {
    const { topic, mayBeWritten, code, message } = failure;
    const what = mayBeWritten
      ? `A record may or may not have been written to ${topic}`
      : `A record was not written to ${topic}`;
    const late = `Kafka has not taken it within ${this.#settings.spell('kafka.message.timeout.ms')}`;
    const why = code === CODES.ERR__MSG_TIMED_OUT ? [late, this.#problem?.advice].filter(Boolean).join('. ') : message;
    return new ProduceError(`${what}: ${why}`, { mayBeWritten, retriable: isPassing(failure) });
  }

  #connect(): Client {
    const settings = this.#settings;
    const tokens = this.#tokens;
    const events = new EventLog(this.#log, settings.spell, '', () => undefined);
    const redact = (text: string): string => tokens?.redact(text) ?? text;
    const problem = (diagnosis: Diagnosis): void => {
      if (diagnosis.cause === 'authentication') tokens?.refused();
      // A refused login is followed by "all brokers are down", which says less.
      if (diagnosis.cause !== 'unreachable' || !this.#problem) this.#problem = diagnosis;
      events.problem({ ...diagnosis, detail: redact(diagnosis.detail) });
    };
    const log = (level: number, facility: string, text: string): void =>
      events.librdkafka(level, facility, redact(text));
    const client = new Client(
      { ...DEFAULTS, ...withoutGroup(settings.kafka) },
      { spell: settings.spell, problem, log },
      tokens,
    );
    if (tokens)
      startTokens(tokens, settings, { failed: problem }).catch(({ message }: Error) =>
        problem({ cause: 'token', advice: message, detail: '' }),
      );
    return client;
  }
}
