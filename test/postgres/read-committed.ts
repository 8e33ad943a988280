import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { rdkafka } from '../../src/kafka/addon.js';
import { partitionsOf } from '../../src/protocol/partitions.js';
import { until } from '../support/scenario.js';

/** A topic's committed events, as text. Offsets do not count them, so it writes an end to each partition, and reads up to that. */
export async function readCommitted(s, topic, partitionCount = 1) {
  const partitions = partitionsOf(topic, partitionCount);
  const end = `end ${randomUUID()}`;
  await s.cluster.produceAll(partitions.map((partition) => ({ ...partition, key: 'end', value: end })));
  const properties = { 'bootstrap.servers': s.servers, 'group.id': `reader-${topic}`, 'enable.auto.commit': false };
  const reading = { 'isolation.level': 'read_committed', 'fetch.wait.max.ms': 20 };
  const consumer = new rdkafka.KafkaConsumer({ ...properties, ...reading }, {});
  const call = (name, ...args) => promisify(consumer[name]).call(consumer, ...args);
  await call('connect', { topic });
  const records = [];
  try {
    consumer.setDefaultConsumeTimeout(20);
    consumer.assign(partitions.map((partition) => ({ ...partition, offset: 0 })));
    await until(`the records of ${topic}`, async () => {
      records.push(...(await call('consume', 20_000)));
      return records.filter(({ value }) => `${value}` === end).length === partitionCount;
    });
  } finally {
    await call('disconnect');
  }
  return records
    .filter(({ key }) => `${key}` !== 'end')
    .map(({ value, headers = [] }) => ({ value: `${value}`, eventId: `${Object.assign({}, ...headers)['event-id']}` }));
}
