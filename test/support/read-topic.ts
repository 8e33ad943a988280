import { promisify } from 'node:util';
import { rdkafka } from '../../src/kafka/addon.js';
import { until } from './until.js';
import { partitionsOf } from '../../src/protocol/partitions.js';

/** All that a topic holds now, as node-rdkafka reads it. `headers` are pairs, and `text` has them by name. */
export async function readTopic(s, topic, partitionCount = 1) {
  const partitions = partitionsOf(topic, partitionCount);
  const ends = await until('the log ends', () => s.cluster.offsets(partitions).catch(() => false));
  const total = ends.reduce((a, b) => a + b, 0);
  if (total === 0) return [];
  const properties = { 'bootstrap.servers': s.servers, 'group.id': `reader-${topic}`, 'enable.auto.commit': false };
  const consumer = new rdkafka.KafkaConsumer({ ...properties, 'fetch.wait.max.ms': 20 }, {});
  const call = (name, ...args) => promisify(consumer[name]).call(consumer, ...args);
  await call('connect', { topic });
  const records = [];
  try {
    consumer.assign(partitions.map((partition) => ({ ...partition, offset: 0 })));
    await until(`the records of ${topic}`, async () => {
      records.push(...(await call('consume', Math.min(20_000, total - records.length))));
      return records.length === total;
    });
  } finally {
    await call('disconnect');
  }
  return records.map(({ partition, key, value, timestamp, headers = [] }) => {
    const pairs = headers.flatMap((header) => Object.entries(header));
    const text = Object.fromEntries(pairs.map(([name, bytes]) => [name, String(bytes)]));
    return { partition, key, value, timestamp, headers: pairs, text };
  });
}

/** Gives a scenario a dead-letter topic, with the settings that use it. */
export async function deadLetters(s, { attempts = 3, config, create = true } = {}) {
  const topic = `${s.topic}.dead`;
  if (create) await s.createTopic(topic, 1, config);
  const read = () => readTopic(s, topic);
  return {
    topic,
    read,
    env: {
      KEYLANE_DEAD_LETTER_TOPIC: topic,
      KEYLANE_MAX_ATTEMPTS: String(attempts),
      KEYLANE_RETRY_BACKOFF: '20ms',
      KEYLANE_RETRY_BACKOFF_MAX: '100ms',
    },
    offsets: async () => (await read()).map(({ text }) => Number(text['keylane-offset'])).sort((a, b) => a - b),
  };
}
