import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

const KILLS = Number(process.env.TEST_KILLS ?? 4);
const PORTION = 3000;
const KEYS = 200;

const eventOf = (n) => ({ key: `k${n % KEYS}`, value: n % 997 ? 'good' : 'bad', headers: { 'event-id': `${n}` } });

test('idempotentBatch applies each event once and in order, through kills, repeats and bad records', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const [s, db] = [await scenario({ partitions: 3 }), await postgres.database()];
  const dead = await deadLetters(s);
  await db.rows('CREATE TABLE entries (n serial, key text, id text)');
  const count = async (from) => (await db.rows(`SELECT count(*)::integer FROM ${from}`))[0].count;
  const gate = await db.pool().connect();
  onTestFinished(() => gate.release(true));
  const start = (commitInterval) =>
    s.worker({
      env: {
        ...dead.env,
        KEYLANE_HANDLER: fileURLToPath(new URL('entries-handler.mjs', import.meta.url)),
        KEYLANE_BATCH_RECORDS: '150',
        KEYLANE_COMMIT_INTERVAL: commitInterval,
        KAFKA_GROUP_INSTANCE_ID: 'one',
        DATABASE_URL: db.url,
      },
    });

  const sent = [];
  for (let kill = 0; kill < KILLS; kill++) {
    const portion = Array.from({ length: PORTION }, (_, i) => kill * PORTION + i);
    const sends = portion.flatMap((n) => (n % 20 === 0 ? [n, n >> 1, n] : n));
    sent.push(...portion);
    // A worker that dies before its first commit leaves the next one all its records as duplicates.
    const worker = start(kill % 4 < 2 ? '1m' : '200ms');
    const produce = (part) => s.produce(part.length, { make: (i) => eventOf(part[i]) });
    const before = await count('entries');
    await produce(sends.slice(0, PORTION / 2));
    await until('progress', async () => (await count('entries')) > before);
    // Every other kill is sure to find a transaction open. The rest strike wherever the worker is.
    const midway = kill % 2 === 0;
    if (midway) await gate.query('SELECT pg_advisory_lock(1)');
    await produce(sends.slice(PORTION / 2));
    if (midway) await until('an open batch', () => count("pg_locks WHERE locktype = 'advisory' AND NOT granted"));
    expect(await worker.stop('SIGKILL')).toBe('SIGKILL');
    await gate.query('SELECT pg_advisory_unlock_all()');
  }
  const last = start('200ms');
  // Four kills with no progress begin a search for a crashing record, which can hold the worker for 80 s.
  await s.caughtUp(360_000);

  const withValue = (value) => sent.filter((n) => eventOf(n).value === value);
  const byKey = (ids) => ids.toSorted((a, b) => (a % KEYS) - (b % KEYS));
  const ids = async (text) => (await db.rows(text)).map(({ id }) => Number(id));
  expect(byKey(await ids('SELECT id FROM entries ORDER BY n'))).toEqual(byKey(withValue('good')));
  expect(await ids('SELECT id FROM keylane_claims ORDER BY id::integer')).toEqual(withValue('good'));
  expect(new Set((await dead.read()).map(({ text }) => Number(text['event-id'])))).toEqual(new Set(withValue('bad')));
  expect((await last.scrape()).sum('keylane_records_total', { outcome: 'duplicate' })).toBeGreaterThan(0);
  expect(s.workers.flatMap((worker) => worker.events('thread-died'))).toEqual([]);
  expect(await last.stop()).toBe(0);
});
