import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { until } from '../src/harness/until.js';
import { rdkafka } from '../src/kafka/addon.js';
import { Cluster, type NewRecord } from '../src/kafka/cluster.js';
import type { OutgoingRecord, TopicPartition } from '../src/protocol/messages.js';
import { partitionsOf } from '../src/protocol/partitions.js';
import type { Range } from './job.js';
import { recordsOf } from './records.js';
import type { TopicShape } from './rows.js';

const PREFIX = 'keylane-bench';
const BATCH_BYTES = 64 * 1024;
const WINDOW_RECORDS = 20_000;
const CREATE_TIMEOUT_MS = 300_000;

export type TopicLayout = Pick<TopicShape, 'name' | 'partitions'>;

class StableCluster extends Cluster {
  stableEnds(partitions: readonly TopicPartition[]): Promise<number[]> {
    return new Promise((resolve, reject) =>
      this.requests.offsets(partitions, 'end', true, (ends) => (ends instanceof Error ? reject(ends) : resolve(ends))),
    );
  }
}

/** The benchmark's topics and groups on one broker. */
export class Topics {
  readonly bootstrap: string;
  /** It sends at once, for the rows that measure latency. */
  readonly cluster: StableCluster;
  readonly #keep: boolean;
  readonly #id = randomUUID().slice(0, 8);
  readonly #names = new Map<string, string>();
  readonly #toDelete = new Set<string>();
  readonly #groups: string[] = [];

  /** With `keep`, seeded topics stay, and those that an earlier run kept are used again. */
  constructor(bootstrap: string, keep: boolean) {
    this.bootstrap = bootstrap;
    this.#keep = keep;
    this.cluster = new StableCluster({
      'bootstrap.servers': bootstrap,
      'linger.ms': '0',
      'socket.nagle.disable': 'true',
    });
  }

  async seed(shape: TopicShape, perPartition: number): Promise<void> {
    const keep = this.#keep && perPartition > 0;
    const stem = `${PREFIX}-${keep ? 'kept' : this.#id}-${shape.name}-`;
    const kept = keep ? [...(await this.cluster.topics()).keys()].filter((name) => name.startsWith(stem)) : [];
    for (const name of kept) {
      const seeded = Number(name.slice(stem.length));
      const ends = await this.cluster.offsets(partitionsOf(name, shape.partitions));
      if (ends.reduce((sum, end) => sum + end, 0) !== seeded * shape.partitions) {
        throw new Error(`The kept topic ${name} was not seeded to its end: delete it, or run without --keep-topics`);
      }
      // A run reads the end of a longer topic, but the hot key's share holds only for the whole.
      if (shape.hotOneIn ? seeded === perPartition : seeded >= perPartition) this.#names.set(shape.name, name);
    }
    if (this.#names.has(shape.name)) return;

    const name = `${stem}${perPartition}`;
    this.#names.set(shape.name, name);
    this.#toDelete.add(name);
    await this.cluster.createTopic(name, shape.partitions).catch(async (error: Error) => {
      // A busy broker takes longer to open a thousand partitions than createTopic waits.
      if (!error.message.includes('NOT_LEADER')) throw error;
      await until(`the partitions of ${name}`, () => this.ends(shape).catch(() => undefined), CREATE_TIMEOUT_MS);
    });
    const producer = this.#producer(shape.compression);
    await sendAll(producer, recordsOf(name, shape, perPartition)).finally(() => producer.close());
    if (keep) this.#toDelete.delete(name);
  }

  /** A topic with the caller's own records, which is never kept. */
  async create(layout: TopicLayout, records: Iterable<Omit<NewRecord, 'topic'>> = []): Promise<void> {
    const topic = `${PREFIX}-${this.#id}-${layout.name}`;
    this.#names.set(layout.name, topic);
    this.#toDelete.add(topic);
    await this.cluster.createTopic(topic, layout.partitions);
    function* addressed(): Generator<NewRecord> {
      for (const record of records) yield { ...record, topic };
    }
    const producer = this.#producer('none');
    await producer.produceAll(addressed()).finally(() => producer.close());
  }

  /** The same for millions of records, which are bytes already. */
  async fill(layout: TopicLayout, records: (topic: string) => Iterable<OutgoingRecord>): Promise<void> {
    await this.create(layout);
    const producer = this.#producer('none');
    await sendAll(producer, records(this.nameOf(layout))).finally(() => producer.close());
  }

  nameOf(shape: TopicLayout): string {
    const name = this.#names.get(shape.name);
    if (!name) throw new Error(`the topic "${shape.name}" was not seeded`);
    return name;
  }

  ends(shape: TopicLayout): Promise<number[]> {
    return this.cluster.offsets(partitionsOf(this.nameOf(shape), shape.partitions));
  }

  /** The ends as a reader with `read_committed` sees them. */
  stableEnds(shape: TopicLayout): Promise<number[]> {
    return this.cluster.stableEnds(partitionsOf(this.nameOf(shape), shape.partitions));
  }

  /** Before `close`, for one that is large. */
  async remove(layout: TopicLayout): Promise<void> {
    await this.cluster.deleteTopic(this.nameOf(layout));
    this.#toDelete.delete(this.nameOf(layout));
  }

  /** A new group that starts at these ranges. That is how one topic serves runs of any length. */
  async groupAt(topic: string, ranges: readonly Range[]): Promise<string> {
    const group = `${PREFIX}-${this.#id}-${this.#groups.length}`;
    this.#groups.push(group);
    const consumer = new rdkafka.KafkaConsumer({ 'bootstrap.servers': this.bootstrap, 'group.id': group }, {});
    await promisify(consumer.connect.bind(consumer))({ topic });
    try {
      // It waits for the coordinator, which a new broker first has to set up.
      consumer.commitSync(ranges.map(({ from }, partition) => ({ topic, partition, offset: from })));
    } finally {
      await new Promise((resolve) => consumer.disconnect(resolve));
    }
    return group;
  }

  async committed(group: string, shape: TopicLayout): Promise<number[]> {
    const commits = await this.cluster.committed(group, partitionsOf(this.nameOf(shape), shape.partitions));
    return commits.map(({ offset }) => offset);
  }

  /** Removes the groups, and the topics that are not kept. */
  async close(): Promise<void> {
    const warn = (what: string) => (error: Error) => console.error(`Could not delete ${what}: ${error.message}`);
    await Promise.all(this.#groups.map((group) => this.cluster.deleteGroup(group).catch(warn(`group ${group}`))));
    for (const topic of this.#toDelete) await this.cluster.deleteTopic(topic).catch(warn(`topic ${topic}`));
    this.cluster.close();
  }

  #producer(compression: TopicShape['compression']): Cluster {
    return new Cluster({
      'bootstrap.servers': this.bootstrap,
      'compression.codec': compression,
      'batch.size': String(BATCH_BYTES),
      'linger.ms': '10',
    });
  }
}

/** Like `produceAll`, but for records that are bytes already, and of which there are millions. */
export async function sendAll(cluster: Cluster, records: Iterable<OutgoingRecord>): Promise<void> {
  let pending = 0;
  let failure: Error | undefined;
  let wake: (() => void) | undefined;
  const done = (error?: Error): void => {
    failure ??= error;
    if (--pending === WINDOW_RECORDS / 2) wake?.();
  };
  for (const record of records) {
    if (failure) break;
    cluster.send(record, done);
    if (++pending >= WINDOW_RECORDS) await new Promise<void>((resolve) => (wake = resolve));
  }
  await until('the broker to acknowledge the records', () => pending === 0);
  if (failure) throw failure;
}
