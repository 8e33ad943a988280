import { expect } from 'vitest';
import { checkHistory, noFaults } from '../../src/harness/checker.js';
import { Cluster } from '../../src/kafka/cluster.js';
import { range } from './ownership.js';
import { until } from './scenario.js';

/** Deletes the scenario's topic and creates it again, with so many records in each partition. Their keys begin with `new`. */
export async function recreate(s, records) {
  const { length } = s.partitions;
  await s.cluster.deleteTopic(s.topic);
  await until('the topic to be recreated', () =>
    s.cluster.createTopic(s.topic, length).then(
      () => true,
      () => false,
    ),
  );
  const cluster = new Cluster({ 'bootstrap.servers': s.servers });
  await cluster.produceAll(
    range(0, records * length).map((i) => ({
      topic: s.topic,
      partition: i % length,
      key: `new${i % 7}`,
      value: 'new',
    })),
  );
  cluster.close();
}

/** Waits for the new topic's records, and checks that each ran once and in order, from the first that started. */
export async function expectNewTopicRead(s, records) {
  const isNew = ({ key }) => key?.startsWith('new');
  const finished = () => new Set(s.events('finish').flatMap((e) => (isNew(e) ? `${e.partition}@${e.offset}` : [])));
  await until('every new record to run', () => finished().size === records * s.partitions.length);
  await until('their commits', async () => (await s.committed()).every((offset) => offset === records));
  const history = s.history.read().filter((event) => isNew(event) || 'partitions' in event);
  const expected = s.partitions.map((partition) => ({ ...partition, offsets: range(0, records) }));
  expect(checkHistory(history, expected)).toEqual(noFaults());
}
