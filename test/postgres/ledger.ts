import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { partitionsOf } from '../../src/kafka/cluster.js';
import { startPostgres } from '../support/postgres.js';
import { readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

const PORTION = 400;
const ACCOUNTS = 30;

/** Kills a worker that keeps a ledger, by single records and in batches, and compares the rows with their events. */
export async function runLedger(kills) {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const [s, db] = [await scenario({ partitions: 3 }), await postgres.database()];
  const batches = await s.createTopic(`${s.topic}.batches`, 3);
  const credits = await s.createTopic(`${s.topic}.credits`, 3);
  await db.rows('CREATE TABLE ledger (id serial, account text, entry integer)');
  const count = async (table) => (await db.rows(`SELECT count(*)::integer FROM ${table}`))[0].count;
  const start = (turn) =>
    s.worker({
      env: {
        KEYLANE_HANDLER: fileURLToPath(new URL('ledger-handler.mjs', import.meta.url)),
        KEYLANE_TOPICS: '',
        KEYLANE_WORKERS: '2',
        // A worker that dies before its first commit leaves the next one all its records, to be grouped anew.
        KEYLANE_COMMIT_INTERVAL: turn % 3 === 0 ? '1m' : '100ms',
        KAFKA_GROUP_INSTANCE_ID: 'one',
        KAFKA_LINGER_MS: turn % 2 === 0 ? '20' : '1',
        DATABASE_URL: db.url,
        SINGLES: s.topic,
        BATCHES: batches,
        CREDITS: credits,
      },
    });
  const entryOf = (n) => ({ topic: n % 2 ? batches : s.topic, key: `a${n % ACCOUNTS}`, value: `${n}` });

  let killsWithStoredEvents = 0;
  for (let kill = 0; kill < kills; kill++) {
    await s.produce(PORTION, { make: (i) => entryOf(kill * PORTION + i) });
    const worker = start(kill);
    const mark = kill * PORTION + 1 + ((kill * 97) % (PORTION / 2));
    await until('progress', async () => (await count('ledger')) >= mark);
    expect(await worker.stop('SIGKILL')).toBe('SIGKILL');
    if ((await count('keylane_claims_outbox')) > 0) killsWithStoredEvents++;
  }
  const last = start(1);
  await s.caughtUp();
  await until('the batches to be committed', async () => {
    const commits = await s.cluster.committed(s.group, partitionsOf(batches, 3));
    return commits.reduce((sum, { offset }) => sum + Math.max(0, offset), 0) === (kills * PORTION) / 2;
  });
  expect(await last.stop()).toBe(0);

  const rows = await db.rows('SELECT * FROM ledger ORDER BY entry');
  expect(rows.map(({ entry }) => entry)).toEqual([...Array(kills * PORTION).keys()]);
  const events = (await readTopic(s, credits, 3)).map(({ text, value }) => ({
    eventId: text['event-id'],
    row: JSON.parse(value),
  }));
  const byAccount = (list) => list.toSorted((a, b) => a.account.localeCompare(b.account));
  const distinct = new Map(events.map(({ eventId, row }) => [eventId, row]));
  expect(byAccount([...distinct.values()])).toEqual(byAccount(rows));
  // A reader that does not drop repeats still ends with each account's newest row.
  const newest = (list) => new Map(list.map((row) => [row.account, row]));
  expect(newest(events.map(({ row }) => row))).toEqual(newest(rows));
  expect(await count('keylane_claims_outbox')).toBe(0);
  expect(s.workers.flatMap((worker) => worker.events('thread-died'))).toEqual([]);
  return { rows: rows.length, kills, killsWithStoredEvents, repeatedEvents: events.length - rows.length };
}
