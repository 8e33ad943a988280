import { setTimeout as sleep } from 'node:timers/promises';
import type { Commit, Reply } from '../core/common/index.js';
import { encodeHeaders, toBytes, type HeadersInput, type HeaderValue } from '../protocol/headers.js';
import type { TopicPartition } from '../protocol/messages.js';
import { partitionsOf } from '../protocol/partitions.js';
import { CODES, type NativeReply } from './addon.js';
import { KafkaError } from './errors.js';
import { GroupReader } from './group-reader.js';
import type { ClientListener } from './listener.js';
import type { TokenFeed } from './login.js';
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

/** A cluster as the demo, the drill and the tuner see it: they fill topics and watch groups from outside. */
export class Cluster extends Producer {
  readonly #properties: Record<string, string>;
  readonly #tokens: TokenFeed | undefined;
  readonly #groups: GroupReader;
  /** The replies that the producer's client owes. */
  readonly #owed = new Set<(error: Error) => void>();

  constructor(properties: Record<string, string>, listener?: ClientListener, tokens?: TokenFeed) {
    // What the tools and benchmarks write is of the size that they say.
    super({ 'compression.codec': 'none', ...properties }, listener, tokens);
    this.#tokens = tokens;
    this.#properties = properties;
    this.#groups = new GroupReader(properties, tokens);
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

  async deleteGroup(group: string): Promise<void> {
    await this.#ask((id) => this.client.deleteGroup(id, group));
  }

  /** With the broker's default replication. Resolves when every partition has a leader that answers. */
  async createTopic(topic: string, partitions: number, config: Record<string, string> = {}): Promise<void> {
    const settings = Object.entries(config).flatMap(([name, value]) => [name, String(value)]);
    await this.#afresh((fresh) => fresh.#ask((id) => fresh.client.createTopic(id, topic, partitions, settings)));
    await this.#untilServed(topic, partitions);
  }

  async addPartitions(topic: string, total: number): Promise<void> {
    await this.#afresh((fresh) => fresh.#ask((id) => fresh.client.addPartitions(id, topic, total)));
    await this.#untilServed(topic, total);
  }

  /** The controller answers first, and a broker takes writes until it has heard. */
  async deleteTopic(topic: string): Promise<void> {
    await this.#afresh((fresh) => fresh.#ask((id) => fresh.client.deleteTopic(id, topic)));
    const deadline = Date.now() + ADMIN_TIMEOUT_MS;
    while (Date.now() < deadline && (await this.topics()).has(topic)) await sleep(50);
  }

  /** The topics that exist, with their partition counts. */
  async topics(timeoutMs = ADMIN_TIMEOUT_MS): Promise<Map<string, number>> {
    const list = (fresh: Cluster): Promise<NativeReply> => fresh.#ask((id) => fresh.client.listTopics(id, timeoutMs));
    const { names = [], partitionCounts = [] } = await this.#afresh(list);
    return new Map(names.map((name, i) => [name, partitionCounts[i]]));
  }

  protected override replaced(): void {
    for (const reply of this.#owed) reply(new KafkaError(CODES.ERR__FATAL, this.failure?.advice));
  }

  #offsets(partitions: readonly TopicPartition[], which: 'start' | 'end'): Promise<number[]> {
    return this.#request((reply) => this.requests.offsets(partitions, which, false, reply));
  }

  #freshOffsets(partitions: readonly TopicPartition[], which: 'start' | 'end'): Promise<number[]> {
    return this.#afresh((fresh) => fresh.#offsets(partitions, which));
  }

  /** With a client that remembers no controller, leader or missing topic. */
  #afresh<T>(use: (fresh: Cluster) => Promise<T>): Promise<T> {
    // An idempotent one would ask for an id, and fail for good without the right to write.
    const fresh = new Cluster({ ...this.#properties, 'enable.idempotence': 'false' }, undefined, this.#tokens);
    return use(fresh).finally(() => fresh.close());
  }

  #ask(send: (id: number) => void): Promise<NativeReply> {
    return this.#request((reply) =>
      send(this.requests.expect((answer) => reply(answer.code ? new KafkaError(answer.code, answer.message) : answer))),
    );
  }

  #request<T>(ask: (reply: Reply<T>) => void): Promise<T> {
    let owed: Reply<T>;
    return promised<T>((reply) => {
      this.#owed.add((owed = reply));
      ask(reply);
    }).finally(() => this.#owed.delete(owed));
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
