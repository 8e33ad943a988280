import { promisify } from 'node:util';
import { until } from '../../src/harness/until.js';
import { rdkafka } from '../../src/kafka/addon.js';
import { partitionsOf } from '../../src/protocol/partitions.js';
import type { TopicLayout, Topics } from '../topics.js';

/** Every value in a small topic, as text. It joins no group and commits nothing. */
export async function readValues(topics: Topics, layout: TopicLayout): Promise<(string | null)[]> {
  const topic = topics.nameOf(layout);
  const count = (await topics.ends(layout)).reduce((sum, end) => sum + end, 0);
  const values: (string | null)[] = [];
  const properties = { 'bootstrap.servers': topics.bootstrap, 'group.id': topic, 'enable.auto.commit': false };
  const consumer = new rdkafka.KafkaConsumer(properties, {});
  await promisify(consumer.connect.bind(consumer))({ topic });
  try {
    consumer.assign(partitionsOf(topic, layout.partitions).map((partition) => ({ ...partition, offset: 0 })));
    consumer.on('data', ({ value }) => values.push(value?.toString() ?? null));
    consumer.consume();
    await until(`the records of ${topic}`, () => values.length >= count);
    return values;
  } finally {
    await new Promise((resolve) => consumer.disconnect(resolve));
  }
}
