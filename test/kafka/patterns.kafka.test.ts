import { expect, test } from 'vitest';
import { logged, PROTOCOL_ENV } from '../support/ownership.js';
import { readTopic } from '../support/read-topic.js';
import { PROTOCOLS, scenario, until } from '../support/scenario.js';
import { statusOf } from '../support/status.js';

const FAST = { KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS: '500' };

async function fill(s, ...suffixes) {
  for (const suffix of suffixes) {
    const topic = await s.createTopic(`${s.topic}.${suffix}`);
    await s.produce(1, { make: () => ({ topic }) });
  }
}

const suffixesRead = (s, type = 'finish') => s.events(type).map(({ topic }) => topic.slice(s.topic.length + 1));

test.each(PROTOCOLS)('a pattern means what it does in JavaScript, for later topics too (%s)', async (protocol) => {
  const s = await scenario({ create: false });
  await fill(s, '2026', 'dead', 'ddd', 'eu-live', 'eu-test', 'aa', 'ab');
  const patterns = ['\\d+', '(?:eu|us)-(?!test)\\w+?$', '(?<twice>[ab])\\k<twice>'].map(
    (end) => `^${s.topic}\\.${end}`,
  );
  const worker = s.worker({ env: { ...PROTOCOL_ENV[protocol], ...FAST, KEYLANE_TOPICS: patterns.join(',') } });
  await until('the first topics', () => s.events('finish').length >= 3);
  await fill(s, 'us-test', '2027');
  await until('the later topic', () => suffixesRead(s).includes('2027'));

  await s.cluster.deleteTopic(`${s.topic}.2026`);
  await until('the deleted topic to go', async () => (await statusOf(worker)).partitions.length === 3);
  await fill(s, 'us-live');
  await until('the last topic', () => suffixesRead(s).includes('us-live'));
  expect(await worker.stop()).toBe(0);
  expect([...new Set(suffixesRead(s))].sort()).toEqual(['2026', '2027', 'aa', 'eu-live', 'us-live']);
});

test.each(['cooperative', 'consumer'])('a pattern never reads the dead-letter topic (%s)', async (protocol) => {
  const s = await scenario({ create: false });
  const dead = await s.createTopic(`${s.topic}.dead`);
  const worker = s.worker({
    env: { ...PROTOCOL_ENV[protocol], ...FAST, KEYLANE_TOPICS: `^${s.topic}\\.`, KEYLANE_DEAD_LETTER_TOPIC: dead },
    handle: (_record, _, { PermanentError }) => Promise.reject(new PermanentError('bad')),
  });
  await logged(worker, 'kafka-problem', { cause: 'missing_topic' });
  expect((await statusOf(worker)).waits).toMatchObject([
    { what: 'topics', sentence: expect.stringContaining(s.topic) },
  ]);

  await fill(s, 'orders');
  await logged(worker, 'dead-lettered');
  const { partitions, waits } = await statusOf(worker);
  expect(partitions).toMatchObject([{ topic: `${s.topic}.orders` }]);
  expect(waits).toEqual([]);
  expect(await worker.stop()).toBe(0);
  expect(await readTopic(s, dead)).toHaveLength(1);
  expect(suffixesRead(s, 'start')).toEqual(['orders']);
});

test('a pattern passes over the topics in KAFKA_TOPIC_BLACKLIST', async () => {
  const s = await scenario({ create: false });
  await fill(s, 'orders', 'audit2');
  const worker = s.worker({ env: { KEYLANE_TOPICS: `^${s.topic}`, KAFKA_TOPIC_BLACKLIST: 'none,audit[[:digit:]]$' } });
  await until('the record', () => s.events('finish').length);
  expect((await statusOf(worker)).partitions).toMatchObject([{ topic: `${s.topic}.orders` }]);
});
