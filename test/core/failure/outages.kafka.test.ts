import { expect, test } from 'vitest';
import { Random } from '../../sim/random.js';
import { deadLetters } from '../../support/read-topic.js';
import { noFaults, scenario, spell, until } from '../../support/scenario.js';

test('while every key fails, work is held and nothing is dead-lettered; then it resumes', async () => {
  const s = await scenario({ partitions: 2 });
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(200, { keys: 200 });
  const worker = s.worker({
    env: { ...dead.env, KEYLANE_WORKERS: '2', KEYLANE_CONCURRENCY: '16' },
    handle: async (_, __, { gate, isOpen, sleep }) => {
      if (isOpen('down')) await gate('busy');
      await sleep(2);
      if (isOpen('down')) throw new Error('connection refused');
    },
  });
  await s.caughtUp();
  s.open('down');
  await s.produce(2000, { keys: 200 });
  // While only the first few have arrived, the topic is a quiet one, where no outage can be seen.
  await until('many keys to run', () => s.events('start').length === 216);
  s.open('busy');
  await until('the outage', () => worker.events('outage').length > 0);
  await until('what was running to end', async () => (await worker.scrape()).sum('keylane_running_records') === 0);
  const before = s.events('start').length;
  await until('far more probes than attempts', () => s.events('start').length > before + 30);
  expect((await worker.scrape()).sum('keylane_outage')).toBe(1);
  const probes = s.history
    .read()
    .filter(({ type }) => type === 'start' || type === 'fail')
    .slice(-40);
  expect(probes.filter(({ type }, i) => type === probes[i - 1]?.type)).toEqual([]);
  expect(new Set(probes.map(({ key }) => key)).size).toBeGreaterThan(10);

  s.shut('down');
  await s.caughtUp();
  expect(await dead.read()).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
  expect(worker.events('outage')).toMatchObject([
    { active: true, level: 50 },
    { active: false, level: 30 },
  ]);
  expect((await worker.scrape()).values('keylane_outage')).toEqual([0]);
});

test('a dependency that hangs is an outage too', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(100, { keys: 50 });
  const worker = s.worker({
    env: { ...dead.env, KEYLANE_HANDLER_TIMEOUT: '700ms' },
    handle: (_, { signal }, { isOpen, sleep }) => isOpen('up') || sleep(600_000, undefined, { signal }),
  });
  await until('the outage', () => worker.events('outage').length > 0);
  const before = s.events('start').length;
  await until('a probe to time out', () => s.events('fail').length > before);
  expect(worker.events('outage')).toMatchObject([{ active: true }]);
  expect(worker.events('record-failed')[0].error.message).toContain(spell('handlerTimeout'));
  s.open('up');
  await s.caughtUp();
  expect(await dead.read()).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
});

test.each([
  ['PermanentError on every key', { count: 200, permanent: true }, {}],
  ['a lone bad record', { count: 1 }, {}],
  ['failures on every key with detection off', { count: 200 }, { KEYLANE_OUTAGE_DETECTION: 'off' }],
])('%s makes dead letters and no outage', async (_, args, env) => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.produce(args.count);
  const worker = s.worker({
    env: { ...dead.env, ...env },
    args,
    handle: (_, __, { args, PermanentError }) => {
      throw new (args.permanent ? PermanentError : Error)('bad');
    },
  });
  await s.caughtUp();
  expect(await dead.offsets()).toEqual([...Array(args.count).keys()]);
  expect(s.events('fail').length).toBe(args.count * (args.permanent ? 1 : 3));
  expect(worker.events('outage')).toEqual([]);
});

test.each([
  ['many keys', 997],
  ['few keys', 37],
])('one bad record in twenty, over %s, is dead-lettered as usual', async (_, keys) => {
  const s = await scenario();
  const dead = await deadLetters(s);
  // Scattered: at a fixed distance, slow dead letters bring the keys into step, and then they do all fail together.
  const random = new Random(1);
  const bad = Array.from({ length: 2000 }, (_, offset) => offset).filter(() => random.chance(0.05));
  await s.produce(2000, { keys });
  const worker = s.worker({
    env: dead.env,
    args: { bad },
    // Bad records fail at once, before any of the good ones beside them has finished.
    handle: async ({ offset }, _, { args, sleep }) => {
      if (args.bad.includes(offset)) throw new Error('bad');
      await sleep(10);
    },
  });
  await s.caughtUp();
  expect(await dead.offsets()).toEqual(bad);
  expect(s.events('finish').length).toBe(2000 - bad.length);
  expect(worker.events('outage')).toEqual([]);
});

test.each([
  ['at once', { badMs: 0, goodMs: 20 }],
  ['slowly', { badMs: 100, goodMs: 0 }],
])('half of the records failing %s is no outage', async (_, args) => {
  const s = await scenario({ partitions: 3 });
  const dead = await deadLetters(s, { attempts: 2 });
  let seed = 1;
  const values = Array.from({ length: 3000 }, () => ((seed = (seed * 48_271) % 2_147_483_647) % 2 ? 'bad' : 'good'));
  await s.produce(values.length, { keys: values.length, make: (i) => ({ value: values[i] }) });
  const worker = s.worker({
    env: { ...dead.env, KEYLANE_WORKERS: '2' },
    args,
    handle: async (record, _, { args, sleep }) => {
      const ms = args[`${record.text()}Ms`];
      if (ms > 0) await sleep(ms);
      if (record.text() === 'bad') throw new Error('bad');
    },
  });
  const bad = values.filter((value) => value === 'bad').length;
  await until(
    'the good records',
    () => s.events('finish').length === values.length - bad || worker.events('outage')[0],
  );
  expect(worker.events('outage')).toEqual([]);
  await s.caughtUp();
  expect([(await dead.read()).length, worker.events('outage')]).toEqual([bad, []]);
});
