import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { partitionsOf } from '../../src/protocol/partitions.js';
import { startPostgres } from '../support/postgres.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { readCommitted } from './read-committed.js';

const PORTION = 400;
const ACCOUNTS = 30;

/**
 * Kills a worker that keeps a ledger, by single records and in batches, and compares the rows with their events. The
 * workers take turns at the values in `exactlyOnce`.
 */
export async function runLedger(kills, exactlyOnce = ['off']) {
  const always = (value) => exactlyOnce.every((each) => each === value);
  const isBad = (n) => n % 106 === 13;
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const [s, db] = [await scenario({ partitions: 3 }), await postgres.database()];
  const batches = await s.createTopic(`${s.topic}.batches`, 3);
  const credits = await s.createTopic(`${s.topic}.credits`, 3);
  const dead = await deadLetters(s);
  await db.rows('CREATE TABLE ledger (id serial, account text, entry integer)');
  const count = async (table) => (await db.rows(`SELECT count(*)::integer FROM ${table}`))[0].count;
  const start = (turn, last = false) =>
    s.worker({
      env: {
        KEYLANE_HANDLER: fileURLToPath(new URL('ledger-handler.mjs', import.meta.url)),
        KEYLANE_TOPICS: '',
        KEYLANE_DEAD_LETTER_TOPIC: dead.topic,
        KEYLANE_EXACTLY_ONCE: exactlyOnce[turn % exactlyOnce.length],
        KEYLANE_WORKERS: '2',
        // A worker that dies before its first commit leaves the next one all its records, to be grouped anew.
        KEYLANE_COMMIT_INTERVAL: turn % 3 === 0 && !last ? '1m' : '100ms',
        KAFKA_GROUP_INSTANCE_ID: 'one',
        KAFKA_LINGER_MS: turn % 2 === 0 ? '20' : '1',
        DATABASE_URL: db.url,
        SINGLES: s.topic,
        BATCHES: batches,
        CREDITS: credits,
        BATCH_RECORDS: String([20, 7, 33, 12][turn % 4]),
      },
    });
  const entryOf = (n) => ({
    topic: n % 2 ? batches : s.topic,
    key: `a${n % ACCOUNTS}`,
    value: `${n}`,
    headers: isBad(n) ? { bad: 'yes' } : {},
  });
  const produce = (turn) => s.produce(PORTION, { make: (i) => entryOf(turn * PORTION + i) });

  let killsWithStoredEvents = 0;
  for (let kill = 0; kill < kills; kill++) {
    await produce(kill);
    const worker = start(kill);
    const mark = kill * PORTION + 1 + ((kill * 97) % (PORTION / 2));
    await until('progress', async () => (await count('ledger')) + Math.ceil(mark / 106) > mark);
    expect(await worker.stop('SIGKILL')).toBe('SIGKILL');
    if ((await count('keylane_claims_outbox')) > 0) killsWithStoredEvents++;
  }
  const [{ now }] = await db.rows('SELECT now()::text');
  const entries = [...Array((kills + 1) * PORTION).keys()];
  await produce(kills);
  const last = start(kills, true);
  await s.caughtUp();
  await until('the batches to be committed', async () => {
    const commits = await s.cluster.committed(s.group, partitionsOf(batches, 3));
    return commits.reduce((sum, { offset }) => sum + Math.max(0, offset), 0) === entries.length / 2;
  });
  expect(await last.stop()).toBe(0);

  const rows = await db.rows('SELECT * FROM ledger ORDER BY entry');
  expect(rows.map(({ entry }) => entry)).toEqual(entries.filter((n) => !isBad(n)));
  const events = (await readCommitted(s, credits, 3)).map(({ eventId, value }) => ({
    eventId,
    row: JSON.parse(value),
  }));
  const byAccount = (list) => list.toSorted((a, b) => a.account.localeCompare(b.account));
  const distinct = new Map(events.map(({ eventId, row }) => [eventId, row]));
  expect([...distinct.values()].sort((a, b) => a.entry - b.entry)).toEqual(rows);
  if (always('on')) expect(byAccount(events.map(({ row }) => row))).toEqual(byAccount(rows));
  if (always('off')) {
    expect(byAccount([...distinct.values()])).toEqual(byAccount(rows));
    // A reader that does not drop repeats still ends with each account's newest row.
    const newest = (list) => new Map(list.map((row) => [row.account, row]));
    expect(newest(events.map(({ row }) => row))).toEqual(newest(rows));
    expect(await count('keylane_claims_outbox')).toBe(0);
  }
  // A kill between Kafka's commit and the deletion leaves rows. A clean stop leaves none.
  expect(await count(`keylane_claims_outbox WHERE stored_at > '${now}'`)).toBe(0);
  expect(s.workers.flatMap((worker) => worker.events('thread-died'))).toEqual([]);
  const leftRows = await count('keylane_claims_outbox');
  return { rows: rows.length, kills, killsWithStoredEvents, repeatedEvents: events.length - rows.length, leftRows };
}
