import { expect, test } from 'vitest';
import { deadLetters } from '../../support/read-topic.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const GUILTY = 25;

test.each([
  ['spins', 'timeout', { KEYLANE_HANDLER_TIMEOUT: '1500ms' }],
  ['calls process.exit', 'exit', { KEYLANE_WORKERS: '2' }],
  ['throws from a timer', 'uncaught_error', {}],
  ['exhausts the heap', 'out_of_memory', { KEYLANE_WORKER_HEAP_BYTES: '48MiB' }],
])('a record that %s is the only one charged, and no finished record runs again', async (_, cause, env) => {
  const s = await scenario({ protocol: 'cooperative' });
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(60, { keys: 20 });
  const worker = s.worker({
    env: { ...dead.env, ...env },
    args: { cause, guilty: GUILTY },
    handle: async ({ offset }, _, { args, sleep, isOpen, gate }) => {
      // Bystanders are in the thread when it first dies, some older than the guilty record and some newer.
      if (offset >= 21 && offset <= 36 && offset !== args.guilty) await gate('died');
      if (offset !== args.guilty) return;
      if (!isOpen('died')) await sleep(100);
      if (args.cause === 'exit') process.exit(3);
      if (args.cause === 'uncaught_error')
        await new Promise(() =>
          setTimeout(() => {
            throw new Error('stray');
          }),
        );
      for (const kept = []; ;) if (args.cause === 'out_of_memory') kept.push(new Array(10_000).fill(offset));
    },
  });
  await until('the thread to die', () => worker.events('thread-died').length > 0);
  s.open('died');
  await s.caughtUp();

  expect((await dead.read()).map(({ text }) => text)).toMatchObject([
    { 'keylane-offset': `${GUILTY}`, 'keylane-attempts': '2' },
  ]);
  const others = s.events('start').filter(({ offset }) => offset !== GUILTY);
  expect(others.length).toBeGreaterThan(59);
  expect(others.filter(({ attempt }) => attempt > 1)).toEqual([]);
  const finished = s.events('finish').map(({ offset }) => offset);
  expect(finished.toSorted((a, b) => a - b)).toEqual([...Array(60).keys()].filter((offset) => offset !== GUILTY));
  for (let key = 0; key < 20; key++) {
    const own = finished.filter((offset) => offset % 20 === key);
    expect(own).toEqual(own.toSorted((a, b) => a - b));
  }
  const metrics = await worker.scrape();
  expect(metrics.sum('keylane_worker_restarts_total', { cause })).toBe(3);
  expect(metrics.sum('keylane_worker_restarts_total')).toBe(3);
  expect(worker.events('ownership').map(({ change }) => change)).toEqual(['assigned']);
});

test('the signal fires at the timeout, and a handler that heeds it costs no thread', async () => {
  const s = await scenario();
  await s.produce(1);
  const worker = s.worker({
    env: { KEYLANE_HANDLER_TIMEOUT: '1s', KEYLANE_RETRY_BACKOFF: '1ms' },
    handle: async (_, { signal, attempt }, { note }) => {
      if (attempt > 1) return;
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      note(signal.reason.name);
    },
  });
  await s.caughtUp();
  expect(s.notes()).toEqual(['TimeoutError']);
  expect(s.events('start').map(({ attempt }) => attempt)).toEqual([1, 2]);
  expect(worker.events('record-failed')).toMatchObject([{ error: { type: 'TimeoutError' } }]);
  expect(worker.events('thread-died')).toEqual([]);
});

test.each(['waits', 'blocks in a system call'])(
  'the retry never overlaps an attempt that ignores its timeout and %s',
  async (how) => {
    const s = await scenario();
    await s.produce(2, { keys: 1 });
    const worker = s.worker({
      env: { KEYLANE_HANDLER_TIMEOUT: '1s', KEYLANE_RETRY_BACKOFF: '1ms', KEYLANE_WORKERS: '2' },
      args: { how, notes: `${s.dir}/notes` },
      handle: async ({ offset }, { attempt }, { args, note, sleep }) => {
        if (offset > 0 || attempt > 1) return void (note(`offset ${offset}`), await sleep(100));
        if (args.how !== 'waits') {
          const script = 'for i in $(seq 40); do echo \\"first\\" >> "$0"; sleep 0.1; done';
          process.getBuiltinModule('node:child_process').execFileSync('sh', ['-c', script, args.notes]);
        }
        for (;;) await sleep(10, note('first'));
      },
    });
    await s.caughtUp();
    expect(s.notes().filter((note, i, all) => note !== all[i - 1])).toEqual(['first', 'offset 0', 'offset 1']);
    expect(worker.events('thread-died')).toMatchObject([{ cause: 'timeout' }]);
  },
);

test("a handler's timer fires after traffic has stopped", async () => {
  const s = await scenario();
  await s.produce(1);
  s.worker({
    handle: (_, __, { isOpen, note }) => {
      const timer = setInterval(() => isOpen('idle') && (clearInterval(timer), note('fired')), 50);
    },
  });
  await s.caughtUp();
  s.open('idle');
  await until('the timer', () => s.notes().length > 0);
  expect(s.notes()).toEqual(['fired']);
  expect(await s.faults()).toEqual(noFaults());
});
