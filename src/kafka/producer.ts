import type { OutgoingRecord } from '../protocol/messages.js';
import { addon, CODES, type NativeClient } from './addon.js';
import { diagnose, KafkaError } from './errors.js';
import type { ClientListener } from './listener.js';
import { Requests } from './requests.js';

const ANY_PARTITION = -1;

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
};

/** A byte-exact, idempotent producer. It keeps the process alive until it is closed. */
export class Producer {
  readonly #properties: Record<string, string>;
  readonly #listener: ClientListener | undefined;
  readonly #waiting = new Map<number, (error?: KafkaError) => void>();
  #lastId = 0;
  #closed = false;
  protected client: NativeClient;
  protected requests: Requests;

  constructor(properties: Record<string, string>, listener?: ClientListener) {
    this.#properties = { ...DEFAULTS, ...properties };
    this.#listener = listener;
    this.client = this.#connect();
    this.requests = new Requests(this.client);
  }

  /** Calls back when Kafka has acknowledged the record or it has failed for good, and never before it returns. */
  send(record: OutgoingRecord, done: (error?: KafkaError) => void): void {
    const { topic, partition = ANY_PARTITION, key, value, headerBlock, timestamp = 0 } = record;
    const id = ++this.#lastId;
    const code = this.client.produce(id, topic, partition, key, value, headerBlock, Math.max(0, timestamp));
    if (code) queueMicrotask(() => done(new KafkaError(code)));
    else this.#waiting.set(id, done);
  }

  close(): void {
    this.#closed = true;
    this.client.detach();
  }

  #connect(): NativeClient {
    const wake = (): void => {
      if (!this.#closed && client === this.client) this.#poll();
    };
    const client: NativeClient = new addon.Client(wake, this.#properties);
    // Only a queue that was empty wakes us, and librdkafka may have logged to it before it was watched.
    setImmediate(wake);
    return client;
  }

  #poll(): void {
    for (const event of this.client.poll()) {
      if (event.type === 'delivery') this.#settle(event.ids, event.code);
      else if (event.type === 'reply') this.requests.deliver(event.id, event);
      else if (event.type === 'log') this.#listener?.log(event.level, event.facility, event.message);
      else if (event.type === 'error') this.#listener?.problem(diagnose(event));
    }
    if (this.#closed || !this.client.fatalError()) return;
    // An idempotent producer that has lost its sequence takes nothing more. Those who waited send again.
    this.client.detach();
    this.client = this.#connect();
    this.requests = new Requests(this.client);
    this.#settle([...this.#waiting.keys()], CODES.ERR__FATAL);
  }

  #settle(ids: Iterable<number>, code: number): void {
    const error = code ? new KafkaError(code) : undefined;
    for (const id of ids) {
      const done = this.#waiting.get(id);
      this.#waiting.delete(id);
      done?.(error);
    }
  }
}
