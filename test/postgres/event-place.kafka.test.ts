// An event's own partition and timestamp, through the outbox.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createRecord, runHandler } from '../../src/handler/testing.js';
import { idempotent } from '../../src/postgres/index.js';
import { consumerOf } from '../support/embed.js';
import { startPostgres } from '../support/postgres.js';
import { deadLetters, readTopic } from '../support/read-topic.js';
import { KEPT, scenario } from '../support/scenario.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

test('both are sent again from a table of the first release, and runHandler shows them', async () => {
  const db = await postgres.database();
  await db.rows(readFileSync(new URL('../fixtures/outbox-v1.sql', import.meta.url), 'utf8'));
  const event = { topic: 'out', partition: 2, timestamp: 1_700_000_000_123 };
  const bare = (_, { produce }) => produce({ ...event, value: 'v' });
  const record = createRecord();
  expect((await runHandler(bare, record)).produced).toMatchObject([event]);
  const handle = idempotent({ pool: db.pool() }, bare);
  await expect(runHandler(handle, record, { produce: () => Promise.reject(new Error('no')) })).rejects.toThrow(
    'outbox',
  );
  expect(await runHandler(handle, record)).toMatchObject({ outcome: 'duplicate', produced: [event] });
});

test('both reach Kafka, and a partition that does not exist is refused before COMMIT', async () => {
  const s = await scenario();
  const [dead, topic] = [await deadLetters(s), await s.createTopic(`${s.topic}.out`, 3, KEPT)];
  const db = await postgres.database();
  await s.produce(2);
  const handler = idempotent({ pool: db.pool() }, ({ offset }, { produce }) =>
    produce({ topic, value: 'v', partition: 2 + offset, timestamp: 1234 }),
  );
  const consumer = consumerOf(s, { handler, deadLetterTopic: dead.topic, maxAttempts: 1 });
  await consumer.start();
  await consumer.idle();
  expect(await readTopic(s, topic, 3)).toMatchObject([{ partition: 2, timestamp: 1234 }]);
  expect((await dead.read()).map(({ text }) => text['keylane-error'])).toEqual([
    expect.stringContaining('it has no partition 3, and its last is 2'),
  ]);
  expect(await db.rows('SELECT 1 FROM keylane_claims')).toHaveLength(1);
});
