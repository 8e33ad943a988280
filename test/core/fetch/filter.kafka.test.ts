import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { moduleWorker } from '../../support/module-worker.js';
import { jsonOf } from '../../support/oncall.js';
import { deadLetters } from '../../support/read-topic.js';
import { scenario, until } from '../../support/scenario.js';
import { explained } from '../../support/status.js';

const handle = ({ offset }, _, { note }) => note(offset);
const filtered = async (worker) => (await worker.scrape()).sum('keylane_records_total', { outcome: 'filtered' });
const oneIn = (n) => (i) => ({ headers: { type: i % n === 0 ? 'notify' : 'other' } });

test('a record runs only if the last of each header has a listed value, byte for byte', async () => {
  const s = await scenario();
  const cases = [
    [true, 'type=notify', 'région=é'],
    [true, 'région=é', 'more=1', 'type=remind'],
    [true, 'type=other', 'type=notify', 'région='],
    [false, 'type=notify', 'type=other', 'région=é'],
    [false, 'type=notify', 'type', 'région=é'],
    [false, 'type=notify', 'région'],
    [false, 'type=notify'],
    [false, 'type=notif', 'région=é'],
    [false, 'type=notify\0', 'région=é'],
    [false, 'Type=notify', 'région=é'],
    [false],
  ];
  const headersOf = ([, ...texts]) =>
    texts.map((text) => text.split('=')).map(([key, value = null]) => ({ key, value }));
  await s.produce(cases.length, { keys: 1, make: (i) => ({ headers: headersOf(cases[i]) }) });
  const worker = s.worker({ handle, env: { KEYLANE_FILTER: '{"type":["notify","remind"],"région":["é",""]}' } });
  await s.caughtUp();
  expect([s.notes(), await filtered(worker)]).toEqual([cases.flatMap(([runs], i) => (runs ? i : [])), 8]);
});

test('a long stretch that is all filtered is committed, uses no token, and the status says so', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(150_000, { make: oneIn(1e9) });
  const worker = s.worker({ handle, env: { KEYLANE_FILTER: 'type=notify', KEYLANE_RATE_LIMIT: '1/s' } });
  await s.caughtUp();
  expect([s.notes().length, await filtered(worker)]).toEqual([1, 149_999]);
  s.traffic(50);
  await explained(worker, 'none', ({ sentence }) => /None of the last \d+ has run, because of/.test(sentence));
});

test("a parked key's records are filtered when they are read again, and counted once", async () => {
  const s = await scenario();
  await s.produce(20_000, { bytes: 200, make: (i) => ({ key: i % 4 < 2 ? 'stuck' : `k${i}`, ...oneIn(2)(i) }) });
  const worker = s.worker({
    env: { KEYLANE_FILTER: 'type=notify', KEYLANE_BUFFER_BYTES: '512KiB', KEYLANE_RETRY_BACKOFF_MAX: '200ms' },
    handle: ({ key }, _, { isOpen }) => {
      if (String(key) === 'stuck' && !isOpen('mended')) throw new Error('down');
    },
  });
  await explained(worker, 'parked_keys', ({ routes }) => routes[0].filtered === 10_000);
  s.open('mended');
  await s.caughtUp();
  const offsets = s.events('finish').map(({ offset }) => offset);
  expect(offsets.filter((offset) => offset % 4 === 0)).toEqual(Array.from({ length: 5000 }, (_, i) => 4 * i));
  expect([offsets.length, await filtered(worker)]).toEqual([10_000, 10_000]);
});

test('a batch has only what is wanted and due, and a filtered record supersedes none', async () => {
  const s = await scenario();
  const timestamp = Date.now() - 120_000;
  await s.produce(40, { keys: 1, make: (i) => ({ ...oneIn(4)(i), timestamp }) });
  await s.produce(1, { keys: 1, make: oneIn(1) });
  moduleWorker(s, ({ args, note }) => [
    {
      topics: args.topic,
      handler: { handleBatch: (records) => note(records.map(({ offset }) => offset)) },
      filter: { type: ['notify'] },
      delay: '2m',
      batchKeep: 'last',
    },
  ]);
  await until('the commit', async () => (await s.committed())[0] === 40);
  expect(s.notes().flat().at(-1)).toBe(36);
});

test('a replay leaves out what the filter drops, says how many, and waits for no delay', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.produce(9, { make: oneIn(3) });
  const worker = s.worker({
    env: dead.env,
    handle: (_, __, { PermanentError }) => Promise.reject(new PermanentError('no')),
  });
  await s.caughtUp();
  await worker.stop();
  const KEYLANE_HANDLER = join(s.dir, 'mended.mjs');
  writeFileSync(KEYLANE_HANDLER, "export default (r) => { if (r.offset % 3) throw new Error('not for me'); };");
  const env = { ...dead.env, KEYLANE_HANDLER, KEYLANE_FILTER: 'type=notify', KEYLANE_DELAY: '1d' };
  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({
    records: 3,
    filtered: 6,
    succeeded: 3,
    failed: 0,
  });
});
