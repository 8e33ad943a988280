import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { command } from '../support/command.js';
import { envOf, groupOfThree, jsonOf, keylane } from '../support/oncall.js';
import { range } from '../support/ownership.js';
import { startPostgres } from '../support/postgres.js';
import { deadLetters } from '../support/read-topic.js';
import { KEPT, scenario, until } from '../support/scenario.js';
import { letterOf, moduleOf } from '../support/dead-letters.js';

const listed = async (s, flags, env) =>
  (await keylane(s, `dead-letters list --json${flags && ` ${flags}`}`, env)).stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

test("a running group's dead letters are listed, and run again as the records that they were", async () => {
  const s = await scenario({ partitions: 3, protocol: 'cooperative', config: KEPT });
  const dead = await deadLetters(s);
  const describe = `({ topic, partition, offset, timestamp, id, key, value, headers }) =>
    ({ topic, partition, offset, timestamp, id, key: String(key), value: String(value), headers })`;
  const [first] = await groupOfThree(s, {
    env: dead.env,
    args: { describe },
    handle: (record, _, { note, args, PermanentError }) => {
      note(eval(args.describe)(record));
      throw new PermanentError(record.offset % 2 ? 'Odd\u001b[2J' : 'even');
    },
  });
  await s.produce(30, {
    keys: 6,
    make: (i) => ({ partition: i % 3, value: `v${i}`, headers: { h: `${i}` }, timestamp: 1e12 + i }),
  });
  await s.caughtUp();
  const originals = s.notes();
  expect(await listed(s, '', dead.env)).toHaveLength(30);
  expect(await listed(s, '--error ODD --key k1 --since 1h', dead.env)).toEqual([]);
  expect(await listed(s, `--error odd --key k3 --topic ${s.topic} --since 1h`, dead.env)).toMatchObject(
    [1, 3, 5, 7, 9].map((offset) => ({
      topic: s.topic,
      partition: 0,
      offset,
      value: `v${3 * offset}`,
      headers: [{ key: 'h' }],
    })),
  );
  expect(await listed(s, '--until 1h', dead.env)).toEqual([]);
  expect((await keylane(s, 'dead-letters list --key k3', dead.env)).stdout).toContain(
    `${s.topic}:0:1  key k3  1 attempt  PermanentError: Odd\\x1b[2J\n`,
  );

  const env = {
    ...dead.env,
    KEYLANE_HANDLER: moduleOf(s, `export default (record) => { console.log('noise'); note((${describe})(record)); };`),
  };
  expect(await jsonOf(s, 'dead-letters replay --dry-run', env)).toMatchObject({ records: 30, succeeded: 0 });
  const replaying = jsonOf(s, 'dead-letters replay', env);
  await first.stop();
  expect(await replaying).toMatchObject({ records: 30, succeeded: 30, failed: 0 });
  const byKey = (notes) => notes.toSorted((a, b) => a.key.localeCompare(b.key));
  expect(byKey(s.notes().slice(30))).toEqual(byKey(originals));
  expect(await s.committed()).toEqual([10, 10, 10]);

  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({ records: 0, earlier: 30 });
  expect(await jsonOf(s, 'dead-letters replay --restart', env)).toMatchObject({ succeeded: 30 });
});

test('what fails again is reported and gets one new dead letter, which only a later replay runs', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const strangers = [
    { topic: dead.topic, value: 'no dead letter' },
    letterOf({ ...s, group: 'other' }, dead.topic, 99),
  ];
  await s.cluster.produceAll([...range(0, 20).map((i) => letterOf(s, dead.topic, i)), ...strangers]);
  const code = `export default ({ offset }) => { if (offset % 2 && !isOpen('fixed')) throw new RangeError('still'); note(offset); };`;
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, code) };
  const run = await keylane(s, 'dead-letters replay', env);
  expect(run.status).toBe(1);
  expect(run.stdout).toMatch(
    /^20 dead letters will be run.*\n(Failed again: t-\w+:0:\d+ {2}RangeError: still\n){10}10 succeeded, and 10 failed again/,
  );
  const again = (await dead.read()).slice(22);
  expect(again).toHaveLength(10);
  expect(
    again.find(({ text }) => text['keylane-offset'] === '1').headers.map(([name, value]) => `${name}=${value}`),
  ).toEqual(
    [
      'own=1',
      `keylane-id=id-1`,
      `keylane-topic=${s.topic}`,
      'keylane-partition=0',
      'keylane-offset=1',
      `keylane-group=${s.group}`,
    ].concat(
      'keylane-attempts=3',
      'keylane-error=RangeError: still',
      `keylane-timestamp=${again[0].text['keylane-timestamp']}`,
    ),
  );
  s.open('fixed');
  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({ records: 10, succeeded: 10 });
  expect(s.notes().sort((a, b) => a - b)).toEqual(range(0, 20));
});

test.each(['SIGINT', 'SIGKILL'])('after %s the same command goes on, with every key in order', async (signal) => {
  const s = await scenario();
  const topic = await s.createTopic(`${s.topic}.dead`, 3);
  await s.cluster.produceAll(range(0, 3000).map((i) => letterOf(s, topic, i)));
  const code = `export default async ({ offset }) => { await sleep(offset < 1000 || isOpen('fast') ? 0 : 1000); note(offset); };`;
  const env = { KEYLANE_DEAD_LETTER_TOPIC: topic, KEYLANE_HANDLER: moduleOf(s, code) };
  const first = command(['dead-letters', 'replay', '--since', '1h'], envOf(s, env));
  await until('its progress', () => /^1,\d+ of 3,000 have ended/m.test(first.stderr));
  // Progress counts what has finished. Only what is also committed outlives a SIGKILL.
  const committed = async () => (await jsonOf(s, 'dead-letters replay --since 1h --dry-run', env)).earlier >= 1000;
  if (signal === 'SIGKILL') await until('its commit', committed);
  first.child.kill(signal);
  await first.ended;
  s.open('fast');
  const { records, earlier } = await jsonOf(s, 'dead-letters replay --since 1h', env);
  expect([records + earlier, earlier >= 1000]).toEqual([3000, true]);
  const ran = [...new Set(s.notes())];
  for (let key = 0; key < 10; key++)
    expect(ran.filter((offset) => offset % 10 === key)).toEqual(range(0, 300).map((i) => 10 * i + key));
  if (signal === 'SIGINT') expect([first.status, s.notes().length]).toEqual([1, 3000]);
});

test("each route's handler gets its own, batches too, and no partition hook runs", async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const from = ['a', 'b', 'unread'];
  await s.cluster.produceAll(range(0, 9).map((i) => letterOf({ ...s, topic: from[i % 3] }, dead.topic, i)));
  const code = `export default [
    { topics: ['a'], deadLetterTopic: '${dead.topic}', handler: { handle: (r) => note(['one', r.topic, r.offset]), startOffset: () => 99 } },
    { topics: ['b'], deadLetterTopic: '${dead.topic}', batchKeep: 'last', handler: { handleBatch: (all) => all.forEach((r) => note(['batch', r.topic, r.offset])) } },
  ];`;
  const env = { KEYLANE_TOPICS: '', KEYLANE_HANDLER: moduleOf(s, code) };
  expect(await listed(s, '', env)).toHaveLength(9);
  expect((await keylane(s, 'dead-letters replay', env)).stdout).toMatch(/^6 dead letters.*\nIt leaves out 3 more/);
  expect(s.notes().sort()).toEqual([
    ...[1, 4, 7].map((i) => ['batch', 'b', i]),
    ...[0, 3, 6].map((i) => ['one', 'a', i]),
  ]);
});

test('a dead letter of the first release, which has no keylane-timestamp, is replayed with its own stamp', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const timestamp = Date.now() - 5000;
  const { headers, ...letter } = letterOf(s, dead.topic, 7);
  await s.cluster.produceAll([{ ...letter, timestamp, headers: { ...headers, 'keylane-timestamp': undefined } }]);
  const KEYLANE_HANDLER = moduleOf(s, 'export default (r) => note([r.id, r.offset, r.timestamp, r.headers.length]);');
  await jsonOf(s, 'dead-letters replay', { ...dead.env, KEYLANE_HANDLER });
  expect(s.notes()).toEqual([['id-7', 7, timestamp, 1]]);
});

test('a handler whose setup throws ends the replay, and says so', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.cluster.produceAll([letterOf(s, dead.topic, 0)]);
  writeFileSync(join(s.dir, 'h.mjs'), "export default { setup() { throw new Error('no database'); }, handle() {} };");
  const run = await keylane(s, 'dead-letters replay', { ...dead.env, KEYLANE_HANDLER: join(s.dir, 'h.mjs') });
  expect(run).toMatchObject({ status: 1, stderr: expect.stringContaining('no database') });
});

test('a replay that is resumed does not meet what failed again before it was interrupted', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.cluster.produceAll(range(0, 1000).map((i) => letterOf(s, dead.topic, i, 1)));
  const code = `export default async ({ offset }) => {
    note(offset);
    if (offset === 0) throw new RangeError('still');
    if (!isOpen('fast')) await sleep(200);
  };`;
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, code) };
  const first = command(['dead-letters', 'replay'], envOf(s, env));
  await until('the next record', () => s.notes().includes(1));
  first.child.kill('SIGINT');
  await first.ended;
  s.open('fast');
  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({ failed: 0 });
  expect(s.notes()).toEqual([0, 0, ...range(0, 1000)]);
  expect(await jsonOf(s, 'dead-letters replay --dry-run', env)).toMatchObject({ records: 1 });
});

test('idempotentBatch keeps what comes before a failed record, though its offset is higher', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const db = await postgres.database();
  await db.rows('CREATE TABLE effects (n int)');
  await s.cluster.produceAll([900, 2].map((offset) => letterOf(s, dead.topic, offset, 1)));
  const code = `import pg from '${import.meta.resolve('pg')}';
    import { idempotentBatch } from '${new URL('../../dist/src/postgres/index.js', import.meta.url)}';
    const handleBatch = idempotentBatch({ pool: new pg.Pool({ connectionString: '${db.url}' }) }, async (records, { db, fail }) => {
      note(records.length);
      for (const record of records)
        if (record.offset === 2) fail(record, new RangeError('still'));
        else await db.query('INSERT INTO effects VALUES ($1)', [record.offset]);
    });
    export default { handleBatch };`;
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, code) };
  expect(await jsonOf(s, 'dead-letters replay', env, 1)).toMatchObject({ succeeded: 1, failed: 1 });
  expect([s.notes()[0], await db.rows('SELECT n FROM effects')]).toEqual([2, [{ n: 900 }]]);
});
