import { inspect } from 'node:util';
import { topic as topicName } from '../config/values.js';
import { SlabRecord } from '../handler/record.js';
import type { KafkaRecord } from '../handler/types.js';
import { Admin } from '../kafka/admin.js';
import { Cluster } from '../kafka/cluster.js';
import { READER_PROPERTIES, readLog } from '../kafka/log-reader.js';
import { isObject } from '../protocol/is-object.js';
import { partitionsOf } from '../protocol/partitions.js';
import { checkRecords } from './test-records.js';
import type { TestBroker, TestRecord } from './types.js';

/** The mock starts with a topic, and every real cluster has this one. */
const FIRST_TOPIC = '__consumer_offsets';
const MOST_PARTITIONS = 10_000;
/** An idempotent producer first waits for its id. One request at a time keeps the order just as well. */
const IN_ORDER = { 'enable.idempotence': 'false', 'max.in.flight': '1' };

/** librdkafka's mock cluster, as native/librdkafka/patches/ changes it, with a client to fill it and one to read it. */
export class MockBroker implements TestBroker {
  readonly bootstrapServers: string;
  readonly #host = new Cluster(IN_ORDER);
  readonly #writer: Cluster;
  readonly #reader: Admin;
  /** Calls take turns, so that one which was not awaited still comes before the next. */
  #last: Promise<unknown> = Promise.resolve();
  #stopped: Promise<void> | undefined;

  static start(options: unknown): MockBroker {
    const { topics = {}, ...rest } = isObject(options) ? options : { topics: null };
    if (!isObject(topics) || Symbol.iterator in topics || Object.keys(rest).length > 0)
      throw new TypeError(
        'startTestBroker() takes only topics, with their partitions: write { topics: { orders: 3 } }',
      );
    const checked = Object.entries(topics).map(([topic, partitions]) => checkTopic(topic, partitions));
    const broker = new MockBroker();
    for (const [topic, partitions] of checked) broker.#host.startMock(topic, partitions);
    return broker;
  }

  private constructor() {
    this.bootstrapServers = this.#host.startMock(FIRST_TOPIC, 1);
    const servers = { 'bootstrap.servers': this.bootstrapServers };
    this.#writer = new Cluster({ ...IN_ORDER, ...servers });
    this.#reader = new Admin({ ...READER_PROPERTIES, ...servers, 'fetch.wait.max.ms': '1' });
  }

  async createTopic(topic: string, partitions = 1): Promise<void> {
    checkTopic(topic, partitions);
    await this.#inTurn(async () => {
      if ((await this.#writer.topics()).has(topic)) throw new Error(`The test broker has the topic ${topic} already`);
      this.#host.startMock(topic, partitions);
    });
  }

  async send(topic: string, records: readonly TestRecord[]): Promise<void> {
    checkTopic(topic, 1);
    const checked = checkRecords(topic, records);
    await this.#inTurn(async () => {
      const count = await this.#partitionsOf(topic);
      const stray = checked.find(({ partition = 0 }) => partition >= count);
      if (stray) throw new RangeError(`${topic} has no partition ${stray.partition}: its last is ${count - 1}`);
      await this.#writer.produceAll(checked);
    });
  }

  async read(topic: string): Promise<KafkaRecord[]> {
    checkTopic(topic, 1);
    return this.#inTurn(async () => {
      const partitions = partitionsOf(topic, await this.#partitionsOf(topic));
      const ends = await this.#reader.offsets(partitions, 'end');
      const records: KafkaRecord[] = [];
      for (const [i, partition] of partitions.entries()) {
        const source = { ...partition, group: 'test' };
        for await (const { slab, places } of readLog(this.#reader, partition, 0, ends[i]))
          for (const at of places) records.push(new SlabRecord(source, slab, at));
      }
      return records;
    });
  }

  stop(): Promise<void> {
    return (this.#stopped ??= this.#last.then(() => {
      for (const client of [this.#reader, this.#writer, this.#host]) client.close();
    }));
  }

  #inTurn<T>(call: () => Promise<T>): Promise<T> {
    if (this.#stopped) return Promise.reject(new Error('The test broker has been stopped: start another'));
    const result = this.#last.then(call);
    this.#last = result.catch(() => undefined);
    return result;
  }

  /** The broker is asked, because another client may have made the topic. */
  async #partitionsOf(topic: string): Promise<number> {
    const found = (await this.#reader.describeTopics([topic])).get(topic);
    if (found && !(found instanceof Error)) return found.partitions;
    throw new Error(`The test broker has no topic ${topic}: add it to startTestBroker({ topics }), or fix its name`);
  }
}

function checkTopic(topic: string, partitions: unknown): [topic: string, partitions: number] {
  if (!topicName.safeParse(topic).success)
    throw new TypeError(
      `${inspect(topic)} is not a topic name, which takes up to 249 letters, digits, ".", "_" and "-"`,
    );
  if (typeof partitions === 'number' && Number.isInteger(partitions) && partitions > 0 && partitions <= MOST_PARTITIONS)
    return [topic, partitions];
  throw new TypeError(`${topic} needs from 1 to ${MOST_PARTITIONS} partitions, not ${inspect(partitions)}`);
}
