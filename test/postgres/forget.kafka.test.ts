import { afterAll, beforeAll, expect, test } from 'vitest';
import { createRecord, runHandler } from '../../src/handler/testing.js';
import { forgetClaims, idempotent } from '../../src/postgres/index.js';
import { consumerOf } from '../support/embed.js';
import { jsonOf, keylane } from '../support/oncall.js';
import { startPostgres } from '../support/postgres.js';
import { scenario } from '../support/scenario.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

test('a seek says that claimed records are skipped, and they are applied once their claims are forgotten', async () => {
  const s = await scenario();
  const pool = (await postgres.database()).pool();
  await s.produce(3);
  let applied = 0;
  const consumer = consumerOf(s, { handler: idempotent({ pool }, () => void applied++) });
  await consumer.start();
  await consumer.idle();
  expect((await keylane(s, `seek ${s.topic} --to latest`)).stdout).not.toContain('forgetClaims');
  expect((await keylane(s, `seek ${s.topic} --to 2h --yes`)).stdout).toMatch(/claimed will be skipped.*forgetClaims/);
  await consumer.idle();
  expect(applied).toBe(3);

  await jsonOf(s, `pause ${s.topic}`);
  await jsonOf(s, `seek ${s.topic} --to 2h --yes`);
  expect(await forgetClaims({ pool, group: s.group, topic: s.topic, since: '2h' })).toEqual({ forgotten: 3, kept: 0 });
  await jsonOf(s, `resume ${s.topic}`);
  await consumer.idle();
  expect(applied).toBe(6);
});

test('it forgets only the stretch, of one group and topic, and keeps claims whose events are unsent', async () => {
  const db = await postgres.database();
  const [pool, table] = [db.pool(), 'public.Own'];
  const handle = idempotent({ pool, table }, (record, { produce }) => produce({ topic: 'out', value: record.id }));
  const run = (id, fields, options) =>
    runHandler(handle, createRecord({ headers: { 'event-id': id }, ...fields }), options);
  for (const id of ['early', 'inside', 'late']) await run(id);
  await run('group', { group: 'other' });
  await run('topic', { topic: 'other' });
  await expect(run('unsent', {}, { produce: () => Promise.reject(new Error('refused')) })).rejects.toThrow('outbox');
  await db.rows(`UPDATE "Own" SET claimed_at = CASE id WHEN 'early' THEN '2020-01-01Z'::timestamptz
    WHEN 'late' THEN '2020-01-03Z' ELSE '2020-01-02Z' END`);
  const options = {
    pool,
    table,
    group: 'test',
    topic: 'test',
    since: '2020-01-02T00:00Z',
    until: new Date('2020-01-03'),
  };
  expect(await forgetClaims(options)).toEqual({ forgotten: 1, kept: 1 });
  const left = await db.rows('SELECT id FROM "Own" ORDER BY id');
  expect(left.map(({ id }) => id)).toEqual(['early', 'group', 'late', 'topic', 'unsent']);

  for (const [changes, message] of [
    [{ since: undefined }, 'since: undefined is not a time'],
    [{ since: '2020-01-02T00:00' }, 'is not a time'],
    [{ since: '2' }, 'is not a time'],
    [{ since: '1h' }, 'since must come before until'],
    [{ group: undefined }, "needs the group's name"],
    [{ partition: 0 }, 'partition is not an option'],
    [{ pool: undefined }, 'needs a pool'],
    [{ table: undefined }, 'keylane_claims" does not exist'],
  ])
    await expect(forgetClaims({ ...options, ...changes })).rejects.toThrow(message);
});
