import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

const bcrypt = createRequire(import.meta.url).resolve('bcrypt');
/** Makes bcrypt the state. It hashes on libuv's pool, and aborts the process if it cannot call back. */
const setup = (_, { args }) => process.getBuiltinModule('module').createRequire(args.bcrypt)(args.bcrypt);

test('a stop while a native module is at work commits, leaves the group and exits 0', async () => {
  const s = await scenario();
  await s.produce(4);
  const worker = s.worker({
    env: { KEYLANE_COMMIT_INTERVAL: '1h', KEYLANE_DRAIN_TIMEOUT: '100ms' },
    args: { bcrypt },
    setup,
    handle: async ({ offset }, { state }) => {
      while (offset >= 2) await state.hash('secret', 10);
    },
  });
  await until('two to finish and two to run', () => s.events('start').length === 4 && s.events('finish').length === 2);
  expect(await worker.stop()).toBe(0);
  expect(await s.committed()).toEqual([2]);
  // Kafka deletes a group only when it has no members.
  await s.cluster.deleteGroup(s.group);
});

test('the group has been left by the time that teardown can crash the process', async () => {
  const s = await scenario();
  await s.produce(3);
  const worker = s.worker({
    env: { KEYLANE_COMMIT_INTERVAL: '1h' },
    teardown: () => process.kill(process.pid, 'SIGKILL'),
  });
  await until('the records', () => s.events('finish').length === 3);
  expect(await worker.stop()).toBe('SIGKILL');
  expect(await s.committed()).toEqual([3]);
  await s.cluster.deleteGroup(s.group);
});

test.for([
  ['rejects', 'uncaught_error', {}],
  ['exits', 'exit', {}],
  ['ignores its timeout', 'timeout', { KEYLANE_HANDLER_TIMEOUT: '500ms' }],
  ['spins', 'timeout', { KEYLANE_HANDLER_TIMEOUT: '500ms' }],
  ['exhausts the heap', 'out_of_memory', { KEYLANE_WORKER_HEAP_BYTES: '48MiB' }],
])('a handler that %s while a native module is at work costs only its thread', async ([how, cause, env]) => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 1 });
  await s.produce(3, { keys: 1 });
  const worker = s.worker({
    env: { ...dead.env, ...env },
    args: { bcrypt, how },
    setup,
    handle: async ({ offset }, { state }, { args }) => {
      if (offset !== 1) return;
      await state.hash('secret', 4);
      const hashes = [4, 4, 11].map((cost) => state.hash(Buffer.from('secret'), state.genSaltSync(cost)));
      if (args.how === 'rejects') void Promise.reject(new Error('stray'));
      if (args.how === 'exits') process.exit(3);
      if (args.how === 'spins') for (;;);
      if (args.how === 'exhausts the heap') for (const kept = []; ;) kept.push(new Array(10_000).fill(offset));
      await Promise.all(hashes);
      for (;;) await state.hash('secret', 8);
    },
  });
  await until('the last record', () => s.events('finish').length === 2 || worker.status);
  expect(worker.events('thread-died')).toMatchObject([{ cause }]);
  expect(await worker.stop()).toBe(0);
  expect((await dead.read()).map(({ text }) => text['keylane-offset'])).toEqual(['1']);
  expect(await s.committed()).toEqual([3]);
});

test('when a native module aborts as its thread ends, the worker commits, leaves the group and exits 1', async () => {
  const s = await scenario();
  await s.produce(3, { keys: 1 });
  const worker = s.worker({
    env: { KEYLANE_COMMIT_INTERVAL: '1h' },
    args: { bcrypt },
    setup,
    // The thread ends inside the module's own call.
    handle: ({ offset }, { state }) => offset === 2 && new Promise(() => state.hash('x', 4, () => process.exit(3))),
  });
  expect(await worker.exited).toBe(1);
  expect(worker.events('fatal')).toMatchObject([{ cause: 'native_abort' }]);
  expect(await s.committed()).toEqual([2]);
  await s.cluster.deleteGroup(s.group);
});

test('any other abort still ends the process at once', async () => {
  const s = await scenario({ create: false });
  const worker = s.worker({ setup: (_, { gate, note }) => (note('in setup'), gate('never')) });
  await until('the thread', () => s.notes().length > 0);
  expect(await worker.stop('SIGABRT')).toBe('SIGABRT');
});

test('a thread that is given up on while it boots does not abort the process', async () => {
  const s = await scenario({ create: false });
  const preload = join(s.dir, 'preload.mjs');
  writeFileSync(
    preload,
    `import { isMainThread } from 'node:worker_threads';
    import bcrypt from ${JSON.stringify(bcrypt)};
    while (!isMainThread) await bcrypt.hash('secret', 6);`,
  );
  const worker = s.worker({ env: { KEYLANE_SETUP_TIMEOUT: '3s' }, nodeArgs: ['--import', preload] });
  expect(await worker.exited).toBe(2);
  expect(worker.events('cannot-start')[0].msg).toMatch(/the import of the handler's module.*KEYLANE_SETUP_TIMEOUT/);
});
