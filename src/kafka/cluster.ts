import { setTimeout as sleep } from 'node:timers/promises';
import type { IAdminClient, LibrdKafkaError } from 'node-rdkafka';
import type { Commit, Reply } from '../core/common/index.js';
import { encodeHeaders, toBytes, type HeadersInput, type HeaderValue } from '../protocol/headers.js';
import type { TopicPartition } from '../protocol/messages.js';
import { CODES, rdkafka } from './addon.js';
import { KafkaError } from './errors.js';
import { GroupReader } from './group-reader.js';
import type { ClientListener } from './listener.js';
import { Producer } from './producer.js';

const ADMIN_TIMEOUT_MS = 20_000;
/** How many records `produceAll` leaves unacknowledged. */
const WINDOW_RECORDS = 20_000;

/** librdkafka asks the leader that it knows, with the epoch that it knows, and a refusal does not make it look again. */
const STALE_LEADER = [CODES.ERR_FENCED_LEADER_EPOCH, CODES.ERR_NOT_LEADER_FOR_PARTITION];

export interface NewRecord {
  topic: string;
  partition?: number;
  key?: HeaderValue;
  value: HeaderValue;
  headers?: HeadersInput;
  timestamp?: number;
}

export function partitionsOf(topic: string, count: number): TopicPartition[] {
  return Array.from({ length: count }, (_, partition) => ({ topic, partition }));
}

/** A cluster as the demo, the drill and the tuner see it: they fill topics and watch groups from outside. */
export class Cluster extends Producer {
  readonly #properties: Record<string, string>;
  readonly #groups: GroupReader;
  /** The replies that the producer's client owes. */
  readonly #owed = new Set<(error: Error) => void>();

  constructor(properties: Record<string, string>, listener?: ClientListener) {
    super(properties, listener);
    this.#properties = properties;
    this.#groups = new GroupReader(properties);
  }

  override close(): void {
    this.#groups.close();
    super.close();
  }

  /** Starts librdkafka's mock broker, which lives until `close`, and returns its address. */
  startMock(topic: string, partitions: number): string {
    return this.client.startMockCluster(topic, partitions);
  }

  /** Resolves when all are acknowledged. */
  async produceAll(records: Iterable<NewRecord>): Promise<void> {
    let pending = 0;
    let failure: Error | undefined;
    let waiter: { atMost: number; resolve: () => void } | undefined;
    const done = (error?: Error): void => {
      failure ??= error;
      if (--pending === waiter?.atMost) waiter.resolve();
    };
    const until = (atMost: number): Promise<void> | undefined =>
      pending > atMost ? new Promise((resolve) => (waiter = { atMost, resolve })) : undefined;
    for (const { key, value, headers, ...rest } of records) {
      if (failure) break;
      pending++;
      this.send(
        { ...rest, key: toBytes(key, 'key'), value: toBytes(value, 'value'), headerBlock: encodeHeaders(headers) },
        done,
      );
      if (pending >= WINDOW_RECORDS) await until(WINDOW_RECORDS / 2);
    }
    await until(0);
    if (failure) throw failure;
  }

  committed(group: string, partitions: readonly TopicPartition[]): Promise<Commit[]> {
    return promised((reply) => this.#groups.committed(group, partitions, reply));
  }

  async offsets(partitions: readonly TopicPartition[], which: 'start' | 'end' = 'end'): Promise<number[]> {
    try {
      return await this.#offsets(partitions, which);
    } catch (error) {
      if (!(error instanceof KafkaError && STALE_LEADER.includes(error.code))) throw error;
      return this.#freshOffsets(partitions, which);
    }
  }

  deleteGroup(group: string): Promise<void> {
    return this.#request((reply) => {
      const id = this.requests.expect(({ code, message }) => reply(code ? new KafkaError(code, message) : undefined));
      this.client.deleteGroup(id, group);
    });
  }

  /** With the broker's default replication. Resolves when every partition has a leader that answers. */
  async createTopic(topic: string, partitions: number, config: Record<string, string> = {}): Promise<void> {
    const spec = { topic, num_partitions: partitions, replication_factor: -1, config };
    await this.#administer((admin, done) => admin.createTopic(spec, ADMIN_TIMEOUT_MS, done));
    await this.#untilServed(topic, partitions);
  }

  async addPartitions(topic: string, total: number): Promise<void> {
    await this.#administer((admin, done) => admin.createPartitions(topic, total, ADMIN_TIMEOUT_MS, done));
    await this.#untilServed(topic, total);
  }

  deleteTopic(topic: string): Promise<void> {
    return this.#administer((admin, done) => admin.deleteTopic(topic, ADMIN_TIMEOUT_MS, done));
  }

  /** The topics that exist, with their partition counts. */
  topics(timeoutMs = ADMIN_TIMEOUT_MS): Promise<Map<string, number>> {
    const client = new rdkafka.Producer({ ...this.#properties, log_level: 0 });
    return new Promise((resolve, reject) =>
      client.connect({ allTopics: true, timeout: timeoutMs }, (error: LibrdKafkaError | null, metadata) => {
        if (error) reject(new KafkaError(error.code, error.message));
        else client.disconnect(() => resolve(new Map(metadata.topics.map((t) => [t.name, t.partitions.length]))));
      }),
    );
  }

  protected override replaced(): void {
    for (const reply of this.#owed) reply(new KafkaError(CODES.ERR__FATAL, this.failure?.advice));
  }

  #offsets(partitions: readonly TopicPartition[], which: 'start' | 'end'): Promise<number[]> {
    return this.#request((reply) => this.requests.offsets(partitions, which, false, reply));
  }

  #freshOffsets(partitions: readonly TopicPartition[], which: 'start' | 'end'): Promise<number[]> {
    const fresh = new Cluster(this.#properties);
    return fresh.#offsets(partitions, which).finally(() => fresh.close());
  }

  #request<T>(ask: (reply: Reply<T>) => void): Promise<T> {
    let owed: Reply<T>;
    return promised<T>((reply) => {
      this.#owed.add((owed = reply));
      ask(reply);
    }).finally(() => this.#owed.delete(owed));
  }

  async #administer(call: (admin: IAdminClient, done: (error?: LibrdKafkaError) => void) => void): Promise<void> {
    const admin = rdkafka.AdminClient.create({ ...this.#properties, log_level: 0 });
    const error = await new Promise<LibrdKafkaError | undefined>((resolve) => call(admin, resolve));
    admin.disconnect();
    if (error) throw new KafkaError(error.code, error.message);
  }

  /** Each look is by a new client, because one that has seen the topic missing remembers that for seconds. */
  async #untilServed(topic: string, partitions: number): Promise<void> {
    const deadline = Date.now() + ADMIN_TIMEOUT_MS;
    for (;;) {
      try {
        await this.#freshOffsets(partitionsOf(topic, partitions), 'end');
        return;
      } catch (error) {
        if (Date.now() > deadline) throw error;
      }
      await sleep(50);
    }
  }
}

function promised<T>(ask: (reply: Reply<T>) => void): Promise<T> {
  return new Promise((resolve, reject) =>
    ask((result) => (result instanceof Error ? reject(result) : resolve(result))),
  );
}
