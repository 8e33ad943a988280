import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { noFaults, scenario, until } from '../support/scenario.js';

const readiness = async (worker) => (await worker.get('/readyz')).status;
const deaths = (worker, count) =>
  until(`${count} deaths`, () => worker.events('thread-died').length >= count && worker.events('thread-died'), 20_000);
/** The first record ends its thread once, after the test has opened the gate "broken". */
const exitOnce = async ({ offset, partition }, { attempt }, { gate }) => {
  if (offset > 0 || partition > 0 || attempt > 1) return;
  await gate('broken');
  process.exit(3);
};

async function broken(s, options) {
  await s.produce(5, { make: () => ({ partition: 0, key: 'k' }) });
  const worker = s.worker({ handle: exitOnce, ...options });
  await until('the first record', () => s.events('start').length > 0 || worker.status);
  expect(await readiness(worker)).toBe(200);
  s.open('broken');
  return worker;
}

async function expectRecovery(s, worker) {
  s.shut('broken');
  await s.caughtUp();
  await until('readiness', async () => (await readiness(worker)) === 200);
  expect(await s.faults()).toMatchObject({ lost: [] });
}

test.for(['setup', 'onAssigned'])('a replacement whose %s never returns is replaced, and not ready', async (part) => {
  const s = await scenario();
  const worker = await broken(s, {
    env: { KEYLANE_SETUP_TIMEOUT: '5s' },
    [part]: (...given) => given.at(-1).isOpen('broken') && new Promise(() => undefined),
  });
  await deaths(worker, 1);
  const probe = await worker.get('/readyz');
  expect([probe.status, await probe.text()]).toEqual([503, expect.stringContaining('Thread 0')]);
  const [, late] = await deaths(worker, 2);
  expect(late).toMatchObject({
    cause: 'setup',
    error: { message: expect.stringMatching(`${part}.*KEYLANE_SETUP_TIMEOUT`) },
  });
  expect([await readiness(worker), (await worker.get('/livez')).status]).toEqual([503, 200]);
  await expectRecovery(s, worker);
});

test('a first setup that outlasts a chosen timeout ends the worker with status 2', async () => {
  const s = await scenario({ create: false });
  const worker = s.worker({ env: { KEYLANE_SETUP_TIMEOUT: '1s' }, setup: () => new Promise(() => undefined) });
  expect(await worker.exited).toBe(2);
  expect(worker.events('cannot-start')[0].msg).toMatch(/1000ms.*KEYLANE_SETUP_TIMEOUT/);
});

test('a thread that dies as soon as it is up is replaced ever more slowly, until the cause goes', async () => {
  const s = await scenario();
  const worker = s.worker({
    setup: (_, { isOpen }) => void setInterval(() => isOpen('broken') && process.exit(3), 50),
  });
  await s.settled(worker);
  s.open('broken');
  const waits = (await deaths(worker, 5)).map(({ retryInMs }) => retryInMs);
  expect(waits[4]).toBeGreaterThan(2 * waits[1]);
  await s.produce(5);
  await expectRecovery(s, worker);
});

test('a replacement whose onAssigned throws is tried again until it does not', async () => {
  const s = await scenario();
  const worker = await broken(s, {
    onAssigned: (_, __, { isOpen }) => {
      if (isOpen('broken')) throw new Error('the cache is down');
    },
  });
  expect((await deaths(worker, 3)).slice(1, 3)).toMatchObject([{ cause: 'setup' }, { cause: 'setup' }]);
  expect(await readiness(worker)).toBe(503);
  await expectRecovery(s, worker);
});

test('a partition whose onAssigned has never succeeded keeps no replacement from the others', async () => {
  const s = await scenario({ partitions: 2 });
  const worker = await broken(s, {
    onAssigned: (partitions, _, { isOpen }) => {
      if (!isOpen('fixed') && partitions.some(({ partition }) => partition === 1)) throw new Error('no such shard');
    },
  });
  await s.produce(5, { make: () => ({ partition: 1 }) });
  await until('the sound partition', async () => (await s.committed())[0] === 5, 20_000);
  expect(worker.events('thread-died')).toHaveLength(1);
  expect(s.events('start', { partition: 1 })).toEqual([]);
  s.open('fixed');
  await s.caughtUp();
});

test.for(['throw new Error("no agent")', 'process.exit(4)'])(
  'a replacement that dies in a preloaded module by %s is tried again until it does not',
  async (end) => {
    const s = await scenario();
    const isBroken = `require('fs').existsSync(${JSON.stringify(`${s.dir}/gate-broken`)})`;
    writeFileSync(`${s.dir}/preload.cjs`, `if (${isBroken}) ${end};`);
    const worker = await broken(s, { nodeArgs: ['--require', `${s.dir}/preload.cjs`] });
    expect((await deaths(worker, 3))[2].error.message).toMatch(/no agent|code: 4/);
    expect(await readiness(worker)).toBe(503);
    await expectRecovery(s, worker);
  },
);

test.for(['setup', 'onAssigned'])(
  'a partition that arrives while the only thread is in its %s runs once that thread has been told of it',
  async (part) => {
    const s = await scenario();
    const worker = s.worker({
      env: { KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS: '200' },
      args: { part },
      setup: async (_, { args, isOpen, gate }) => {
        if (args.part === 'setup' && isOpen('broken')) await gate('fixed');
        return { told: new Set(), first: !isOpen('broken') };
      },
      onAssigned: async (partitions, { state }, { isOpen, gate }) => {
        if (state.first) setInterval(() => isOpen('broken') && process.exit(3), 10);
        else await gate('fixed');
        for (const { partition } of partitions) state.told.add(partition);
      },
      handle: ({ partition }, { state }, { note }) => note(state.told.has(partition)),
    });
    await s.settled(worker);
    s.open('broken');
    await deaths(worker, 1);
    await s.addPartitions(2);
    await s.produce(4, { make: (i) => ({ partition: i % 2 }) });
    await until('the partition', async () => (await (await worker.get('/status')).json()).partitions.length === 2);
    s.open('fixed');
    await s.caughtUp();
    expect(s.notes()).toEqual([true, true, true, true]);
    expect(worker.events('hook-failed')).toEqual([]);
    expect(await s.faults()).toEqual(noFaults());
  },
);
