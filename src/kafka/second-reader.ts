import type { Dequeued, PartitionRef, SecondReaderPort } from '../core/common/index.js';
import type { RecordColumns } from '../protocol/record-columns.js';
import { addon, type NativeClient } from './addon.js';
import { dequeueFrom } from './answers.js';
import { diagnose, KafkaError } from './errors.js';
import type { ClientListener } from './listener.js';
import { feedTokens, type TokenFeed } from './login.js';
import { Metadata } from './metadata.js';
import { Requests } from './requests.js';
import type { Subscription } from './subscription.js';

const OWN_PROPERTIES = {
  'enable.auto.commit': 'false',
  'enable.auto.offset.store': 'false',
  'auto.offset.reset': 'error',
  'allow.auto.create.topics': 'false',
};

/** It joins no group, and librdkafka would check these against each other by the classic protocol's rules. */
const OF_THE_GROUP = /^(group\.|max\.poll\.interval|session\.timeout|heartbeat\.interval|partition\.assignment)/;

export function withoutGroup(properties: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(properties).filter(([name]) => !OF_THE_GROUP.test(name)));
}

/** The consumer's properties, for a client that joins no group. */
export function readerPropertiesOf(properties: Record<string, string>): Record<string, string> {
  return { ...withoutGroup(properties), ...OWN_PROPERTIES };
}

/** Takes records out of a dequeue before the core sees them, and frees them in the store. */
export type RecordFilter = (
  partition: PartitionRef,
  dequeued: Dequeued,
  columns: RecordColumns,
  store: Pick<NativeClient, 'pack' | 'release'>,
) => Dequeued;

export interface SecondReaderParts {
  filter: RecordFilter | undefined;
  /** The consumer's. */
  properties: Record<string, string>;
  tokens: TokenFeed | undefined;
  consumer: NativeClient;
  subscription: Pick<Subscription, 'laneHeaderOf' | 'filterOf'>;
  listener(): (ClientListener & { wake(): void }) | undefined;
}

interface Connection {
  client: NativeClient;
  requests: Requests;
  metadata: Metadata;
  stopTokens(): void;
}

/** The client that reads parked keys' records again. A worker that parks nothing never opens it. */
export class SecondReader implements SecondReaderPort {
  readonly #parts: SecondReaderParts;
  /** By partition id: the topics being read, and why a partition could not be. */
  readonly #topics = new Map<number, string>();
  readonly #refusals = new Map<number, string>();
  #connection: Connection | undefined;

  constructor(parts: SecondReaderParts) {
    this.#parts = parts;
  }

  start({ id, topic, partition }: PartitionRef, offset: number): void {
    try {
      const { client, metadata } = (this.#connection ??= this.#connect());
      client.open(id, topic, partition, this.#parts.subscription.filterOf(topic));
      this.#topics.set(id, topic);
      const code = client.startReading(id, offset);
      if (code) throw new KafkaError(code);
      // That is how it learns of a topic that was recreated, or a broker that is gone.
      metadata.topicIds([topic], () => undefined);
    } catch (error) {
      // A certificate's file may have gone since the start.
      this.#refusals.set(id, (error as Error).message);
    }
  }

  stop({ id }: PartitionRef): void {
    this.#refusals.delete(id);
    if (this.#topics.delete(id)) this.#connection?.client.close(id);
  }

  dequeue(partition: PartitionRef, maxBytes: number, into: RecordColumns): Dequeued {
    const { id, topic } = partition;
    const message = this.#refusals.get(id);
    if (message !== undefined || !this.#connection) {
      return { count: 0, empty: true, error: { kind: 'other', message: `the second reader cannot start: ${message}` } };
    }
    const spell = this.#parts.listener()?.spell;
    const laneHeader = this.#parts.subscription.laneHeaderOf(topic);
    const dequeued = dequeueFrom(this.#connection.client, id, maxBytes, into, laneHeader, spell);
    return this.#parts.filter?.(partition, dequeued, into, this.#parts.consumer) ?? dequeued;
  }

  poll(): void {
    if (!this.#connection) return;
    const { client, requests } = this.#connection;
    const listener = this.#parts.listener();
    for (const event of client.poll()) {
      if (event.type === 'reply') requests.deliver(event.id, event);
      else if (event.type === 'log') listener?.log(event.level, event.facility, event.message);
      else if (event.type === 'error' && this.#topics.size > 0) listener?.problem(diagnose(event, listener.spell));
    }
  }

  close(): void {
    this.#connection?.metadata.close();
    this.#connection?.stopTokens();
    this.#connection?.client.detach();
    this.#connection = undefined;
  }

  #connect(): Connection {
    const { properties, tokens, consumer } = this.#parts;
    const wake = (): void => this.#parts.listener()?.wake();
    const client = new addon.Client(wake, readerPropertiesOf(properties), consumer);
    const requests = new Requests(client);
    const metadata = new Metadata(client, requests);
    metadata.keepFresh(() => [...this.#topics.values()]);
    return { client, requests, metadata, stopTokens: feedTokens(client, tokens) };
  }
}
