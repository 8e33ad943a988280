import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deadLetters } from '../../support/read-topic.js';
import { EMBEDDED, noFaults, ALWAYS_RUNS, scenario, until } from '../../support/scenario.js';

const inRuns = async (worker) => (await worker.scrape()).sum('keylane_run_records_total');

test.skipIf(EMBEDDED).each([
  ['a handler', 'export default (record) => check([record]);'],
  ['an async handler', 'export default async (record) => check([await record]);'],
  ['a batch handler', 'export default { handleBatch: check };'],
])('a backlog for %s goes in runs, in the order of each key', async (_, source) => {
  const s = await scenario({ partitions: 2 });
  await s.produce(20_000, { make: (i) => ({ partition: i % 2, key: `k${i % 1000}`, value: String((i / 1000) | 0) }) });
  const file = join(s.dir, 'quick.mjs');
  writeFileSync(
    file,
    `const next = new Map();
    function check(records) {
      for (const { key, value } of records) {
        const name = key.toString();
        if (Number(value) !== (next.get(name) ?? 0)) throw new Error('out of order');
        next.set(name, Number(value) + 1);
      }
    }
    ${source}`,
  );
  const worker = s.worker({ nodeArgs: ALWAYS_RUNS, env: { KEYLANE_HANDLER: file, KEYLANE_BATCH_RECORDS: '100' } });
  await s.caughtUp();
  const metrics = await worker.scrape();
  expect([metrics.sum('keylane_records_total'), metrics.sum('keylane_retries_total')]).toEqual([20_000, 0]);
  expect(await inRuns(worker)).toBeGreaterThan(0);
});

test('among runs, a record that fails, waits, hangs or ends its thread is alone in paying for it', async () => {
  const s = await scenario({ partitions: 2 });
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(24_000, { keys: 5000, make: (i) => ({ partition: i % 2 }) });
  const worker = s.worker({
    nodeArgs: ALWAYS_RUNS,
    env: { ...dead.env, KEYLANE_WORKERS: '2', KEYLANE_HANDLER_TIMEOUT: '5s' },
    args: { exits: !EMBEDDED },
    handle: ({ partition, offset, value }, { attempt }, { sleep, args, PermanentError }) => {
      if (value[0] !== 'x'.charCodeAt(0)) throw new PermanentError('it was given bytes that a call had changed');
      value.fill(0);
      if (partition === 1) return;
      if (offset === 2000 && attempt === 1) throw new Error('once');
      if (offset === 4000) throw new Error('always');
      if (offset === 6000) return sleep(100);
      if (offset === 8000) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
      if (offset === 10_000 && args.exits) process.exit(1);
    },
  });
  await s.caughtUp();
  const given = EMBEDDED ? [4000] : [4000, 10_000];
  expect(await dead.offsets()).toEqual(given);
  const again = s.events('start').filter(({ attempt }) => attempt > 1);
  expect(again.map(({ offset }) => offset).sort((a, b) => a - b)).toEqual([2000, ...given]);
  expect(s.events('finish')).toHaveLength(24_000 - given.length);
  expect((await s.faults()).reordered).toEqual([]);
  expect(await inRuns(worker)).toBeGreaterThan(0);
});

test('runs are handed over with no repeat, and taken over after a kill with no loss', async () => {
  const s = await scenario({ partitions: 4, protocol: 'cooperative' });
  await s.produce(20_000, { keys: 1000, make: (i) => ({ partition: i % 4 }) });
  // It slows down where it is to be stopped, so that it is still in its backlog then.
  const start = (slowFrom) =>
    s.worker({
      nodeArgs: ALWAYS_RUNS,
      args: { slowFrom },
      handle: ({ offset }, _, { args, note }) => {
        if (offset === args.slowFrom) note(offset);
        if (offset > args.slowFrom) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      },
    });
  const first = start(1000);
  await until('the first worker to slow down', () => s.notes().includes(1000));
  // Its records are counted only when the main thread has heard of them.
  await until('a run to be counted', async () => (await inRuns(first)) > 0);
  await first.stop();
  const second = start(3000);
  await until('the second worker to slow down', () => s.notes().includes(3000));
  expect({ ...(await s.faults()), lost: [] }).toEqual(noFaults());
  await second.stop('SIGKILL');
  start(20_000);
  await s.caughtUp();
  expect({ ...(await s.faults()), repeated: [] }).toEqual(noFaults());
});

test('a key that a handler keeps holds only its own bytes', async () => {
  const s = await scenario();
  await s.produce(3, { bytes: 1000, make: (i) => ({ key: 'k'.repeat([0, 10, 100][i]) }) });
  s.worker({ handle: ({ key }, _, { note }) => note([key.toString().length, key.buffer.byteLength]) });
  await s.caughtUp();
  expect(s.notes()).toEqual([0, 10, 100].map((length) => [length, length]));
});
