import { expect, test } from 'vitest';
import { expectOrderedFlow } from '../../support/ordered-flow.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

function mostAtOnce(events) {
  let running = 0;
  let most = 0;
  for (const { type } of events) {
    if (type === 'start') most = Math.max(most, ++running);
    if (type === 'finish' || type === 'fail') running--;
  }
  return most;
}

test('50,000 keyed records pass through two threads with no loss, reordering or overlap', () =>
  expectOrderedFlow(50_000));

test.for([
  { ordering: 'key', keys: 5, concurrency: 256, threads: 2, atOnce: 15 },
  { ordering: 'partition', keys: 100, concurrency: 256, threads: 2, atOnce: 3 },
  { ordering: 'none', keys: 1, concurrency: 256, threads: 2, atOnce: 60 },
  { ordering: 'key', keys: 'no', concurrency: 256, threads: 1, atOnce: 60 },
  { ordering: 'key', keys: 100, concurrency: 7, threads: 2, atOnce: 7 },
  { ordering: 'key', keys: 100, concurrency: 1, threads: 3, atOnce: 1 },
])(
  '$ordering order over $keys keys, with concurrency $concurrency on $threads threads, runs $atOnce records at once',
  async ({ ordering, keys, concurrency, threads, atOnce }) => {
    const s = await scenario({ partitions: 3 });
    await s.produce(60, { make: (i) => ({ partition: i % 3, key: keys === 'no' ? null : `k${i % keys}` }) });
    const worker = s.worker({
      env: { KEYLANE_ORDERING: ordering, KEYLANE_CONCURRENCY: String(concurrency), KEYLANE_WORKERS: String(threads) },
      handle: async (_, __, { gate, sleep }) => {
        await gate('go');
        await sleep(2);
      },
    });
    await until('all to be fetched', async () => (await worker.scrape()).sum('keylane_buffered_records') === 60);
    await until('the slots to fill', () => s.events('start').length >= atOnce);
    s.open('go');
    await s.caughtUp();
    expect(mostAtOnce(s.history.read())).toBe(atOnce);
    expect(await s.faults()).toEqual(noFaults());
  },
);

test('a thread that computes does not sit on records that an idle thread could start', async () => {
  const s = await scenario();
  await s.produce(40);
  s.worker({
    env: { KEYLANE_WORKERS: '2' },
    handle: ({ offset }, _, { isOpen }) => {
      while (offset === 0 && !isOpen('go')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    },
  });
  await until('the other thread to run all the rest', () => s.events('finish').length === 39);
  s.open('go');
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});

test('a stuck lane with 100,000 records behind it holds only its own partition', async () => {
  const s = await scenario({ partitions: 3 });
  await s.produce(100_001, { make: () => ({ partition: 0, key: 'stuck' }) });
  const worker = s.worker({
    env: { KEYLANE_BUFFER_BYTES: '8MiB', KEYLANE_ORDERING: 'partition' },
    handle: ({ partition }, _, { gate }) => partition === 0 && gate('go'),
  });
  await until('its partition to be held', async () => (await worker.scrape()).sum('keylane_paused_partitions') === 1);
  await s.produce(60_000, { make: (i) => ({ partition: 1 + (i % 2) }) });
  await until('the other partitions to finish', async () => String(await s.committed()) === '0,30000,30000');
  expect(s.events('start', { partition: 0 })).toHaveLength(1);
  s.open('go');
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});
