import { expect, test } from 'vitest';
import { decodeGapMap } from '../../../src/core/group/gap-map.js';
import { topOf } from '../../../src/core/group/progress.js';
import { jsonOf } from '../../support/oncall.js';
import { range } from '../../support/ownership.js';
import { produceMixed, SMALL, sticking, untilParked } from '../../support/parking.js';
import { deadLetters } from '../../support/read-topic.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const GUILTY = 25;
/** A static member takes its place back at once, with no session to wait out. */
const STATIC = { KAFKA_GROUP_INSTANCE_ID: 'one' };

/** Ends the process as the kernel does when memory runs out, while other records are under way. */
const crashing = async ({ partition, offset }, _, { args, sleep }) => {
  await sleep(10);
  if (partition === 0 && offset === args.guilty) process.kill(process.pid, 'SIGKILL');
};

/** Starts a worker whenever the last has ended, until the condition holds. Returns the one that lives. */
async function supervise(s, options, mostCrashes, what, condition) {
  await until(what, async () => {
    const last = s.workers.at(-1);
    if (last && last.status === undefined) return condition(last);
    expect(s.workers.length, 'crashes').toBeLessThanOrEqual(mostCrashes);
    s.worker(options);
  });
  return s.workers.at(-1);
}

const accusations = (s) => s.workers.flatMap((worker) => worker.events('record-crashed'));

/** What ran since the last commit repeats after a crash. */
async function faultsWithoutGuilty(s) {
  const offsetsOf = (partition) => range(0, 60).filter((offset) => partition > 0 || offset !== GUILTY);
  const expected = s.partitions.map((each) => ({ ...each, offsets: offsetsOf(each.partition) }));
  return { ...(await s.faults(expected)), repeated: [] };
}

test('a record that ends the process is named and dead-lettered, and no other is', async () => {
  const s = await scenario({ partitions: 2 });
  const attempts = 3;
  const dead = await deadLetters(s, { attempts });
  await s.produce(120, { make: (i) => ({ partition: i % 2, key: `k${i % 20}` }) });
  const options = { env: { ...STATIC, ...dead.env }, args: { guilty: GUILTY }, handle: crashing };
  await supervise(s, options, attempts + 3, 'all to be committed', async () =>
    (await s.committed()).every((offset) => offset === 60),
  );

  expect((await dead.read()).map(({ text }) => text)).toMatchObject([
    {
      'keylane-partition': '0',
      'keylane-offset': `${GUILTY}`,
      'keylane-attempts': `${attempts}`,
      'keylane-error': expect.stringContaining('ProcessCrashed'),
    },
  ]);
  expect(accusations(s).length).toBeGreaterThan(0);
  for (const line of accusations(s)) {
    expect(line).toMatchObject({ partition: 0, offset: GUILTY, level: 50 });
    expect(line.msg).toContain(`${s.topic}:0:${GUILTY}`);
  }
  expect(await faultsWithoutGuilty(s)).toEqual(noFaults());
});

test("a parked key's record that ends the process is found, beside a backlog of large records", async () => {
  const s = await scenario();
  const attempts = 3;
  await produceMixed(s, 8000, 1);
  const first = s.worker({ env: { ...STATIC, ...SMALL }, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 8000);
  expect(await first.stop()).toBe(0);
  await s.produce(200, { make: (i) => ({ key: 'later', value: Buffer.alloc(100_000, i) }) });

  const dead = await deadLetters(s, { attempts });
  const handle = async ({ offset }, _, { sleep }) => {
    if (offset === 0) process.kill(process.pid, 'SIGKILL');
    if (offset >= 8000) await sleep(100);
  };
  await supervise(
    s,
    { env: { ...STATIC, ...SMALL, ...dead.env }, handle },
    attempts + 4,
    'its dead letter',
    (worker) => worker.events('dead-lettered').length > 0,
  );
  expect((await dead.read()).map(({ text }) => text['keylane-offset'])).toEqual(['0']);
});

test('with no dead-letter topic the worker stays up, names the record, and takes a skip', async () => {
  const s = await scenario();
  await s.produce(60, { keys: 10 });
  const options = { env: STATIC, args: { guilty: GUILTY }, handle: crashing };
  const advice = (worker) => worker.events('record-crashed').find(({ retryInMs }) => retryInMs > 0);
  const worker = await supervise(s, options, 5, 'a worker to leave the record alone', advice);
  const place = `${s.topic}:0:${GUILTY}`;
  // Kills from outside look the same, so the record may be sound.
  expect(advice(worker).msg).toMatch(new RegExp(`keylane peek ${place}, and at the memory limit$`));

  expect(await jsonOf(s, `skip ${place} --discard`)).toMatchObject({ outcome: 'done', discarded: true });
  await s.caughtUp();
  expect(worker.status).toBeUndefined();
  expect(s.events('start', { member: worker.name, offset: GUILTY })).toEqual([]);
  expect(await faultsWithoutGuilty(s)).toEqual(noFaults());
});

test('a second such record is found, though a later one of its partition is resting', async () => {
  const s = await scenario();
  await s.produce(60, { keys: 60 });
  const EARLIER = 10;
  const handle = async ({ offset }, _, { args, isOpen, gate }) => {
    if (offset === args.earlier && !isOpen('dependency')) throw new Error('not yet');
    if (offset === args.guilty && isOpen('skipping')) await gate('answered');
    if (offset === args.earlier || offset === args.guilty) process.kill(process.pid, 'SIGKILL');
  };
  const options = { env: STATIC, args: { guilty: GUILTY, earlier: EARLIER }, handle };
  const rests = (offset) => (worker) =>
    worker.events('record-crashed').some((line) => line.offset === offset && line.retryInMs > 0);
  await supervise(s, options, 7, 'the later one to rest', rests(GUILTY));
  s.open('dependency');
  await supervise(s, options, s.workers.length + 10, 'the earlier one to rest', rests(EARLIER));
  // The later one is no longer held, and may end one more worker.
  const seen = s.workers.length;
  const worker = await supervise(s, options, seen + 1, 'a worker to stay up', (last) =>
    last.events('record-crashed').some(({ offset, counted }) => offset === EARLIER && !counted),
  );
  s.open('skipping');
  expect(await jsonOf(s, `skip ${s.topic}:0:${EARLIER} --discard`)).toMatchObject({ outcome: 'done' });
  s.open('answered');
  await until('the later one to end the worker', () => worker.status !== undefined);
  await supervise(s, options, s.workers.length + 5, 'the later one to rest again', rests(GUILTY));
  expect(new Set(accusations(s).map(({ offset }) => offset))).toEqual(new Set([EARLIER, GUILTY]));
});

test("a parked key's second such record waits behind the one that is resting, and runs after its skip", async () => {
  const s = await scenario();
  const [FIRST, SECOND, END] = [8000, 8001, 8010];
  await produceMixed(s, FIRST, 1);
  await s.produce(END - FIRST, { make: (i) => ({ key: i === 0 ? 'first' : i % 2 ? 'stuck-0' : `later-${i}` }) });
  await s.produce(1, { make: () => ({ key: 'last' }) });
  const handle = async ({ offset, key }, _, { args, isOpen }) => {
    if (String(key).startsWith('stuck') && !isOpen('heal')) throw new Error('its endpoint is down');
    if (offset === args.first && !isOpen('deployed')) throw new Error('not yet');
    if (offset === args.first || (offset === args.second && !isOpen('repaired'))) process.kill(process.pid, 'SIGKILL');
  };
  const options = { env: { ...STATIC, ...SMALL }, args: { first: FIRST, second: SECOND }, handle };
  s.worker(options);
  await until('a commit that has passed both', async () => {
    const [{ offset, metadata }] = await s.commits();
    const progress = decodeGapMap(offset, metadata);
    return progress.parked.length > 0 && topOf(progress) === END + 1;
  });
  s.open('deployed');
  const accused = (worker) => worker.events('record-crashed').find(({ retryInMs }) => retryInMs > 0);
  await supervise(s, options, 7, 'the first to rest', accused);

  s.open('heal');
  const worker = await supervise(
    s,
    options,
    s.workers.length + 1,
    'a worker to stay up',
    async (last) => accused(last)?.counted === false && (await s.committed())[0] === FIRST,
  );
  expect(s.events('start', { member: worker.name, offset: SECOND })).toEqual([]);

  s.open('repaired');
  expect(await jsonOf(s, `skip ${s.topic}:0:${FIRST} --discard`)).toMatchObject({ outcome: 'done' });
  await s.caughtUp();
  const finished = s.events('finish', { member: worker.name }).map(({ offset }) => offset);
  expect(finished.filter((offset) => offset > FIRST)).toEqual([8001, 8003, 8005, 8007, 8009]);
});

test('kills from outside, again and again while a slow record runs, do not dead-letter it', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(5, { keys: 1 });
  const options = {
    env: { ...STATIC, ...dead.env },
    handle: ({ offset }, _, { gate }) => offset === 2 && gate('done'),
  };
  // No worker lasts long: it is killed as soon as it runs the record, or has chosen to run nothing.
  for (let kills = 0; kills < 7; kills++) {
    const [before] = await s.commits();
    const worker = s.worker(options);
    await until('it to run the record, or to wait', async () => {
      if (s.events('start', { member: worker.name, offset: 2 }).length > 0) return true;
      const [{ offset, metadata }] = await s.commits();
      return metadata !== before.metadata && decodeGapMap(offset, metadata).deaths?.suspect?.state === 'waiting';
    });
    await worker.stop('SIGKILL');
  }
  expect(accusations(s)).toContainEqual(expect.objectContaining({ offset: 2 }));
  expect(await dead.read()).toEqual([]);

  s.open('done');
  s.worker(options);
  await s.caughtUp();
  expect(await dead.read()).toEqual([]);
  expect({ ...(await s.faults()), repeated: [] }).toEqual(noFaults());
});
