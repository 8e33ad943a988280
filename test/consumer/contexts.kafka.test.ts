import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from 'vitest';
import { functionHook } from '../../src/auth/hook.js';
import { scenario } from '../support/scenario.js';
import { project } from '../support/service.js';
import { expectCleanCalls } from './clean-calls.js';

test.for([
  { threads: true, hooks: true },
  { threads: true, hooks: false },
  { threads: false, hooks: true },
  { threads: false, hooks: false },
])('every call starts with no store, keeps its own, and leaves none to the service: %j', async (options) => {
  const { dir } = await scenario({ create: false });
  project(dir, {});
  await expectCleanCalls(dir, process.execPath, options);
});

test("auth() neither finds nor changes its caller's store", async () => {
  const storage = new AsyncLocalStorage();
  const found = [];
  const hook = functionHook(() => {
    found.push(storage.getStore());
    storage.enterWith('auth');
    return { token: 'a', expiresAt: new Date(Date.now() + 60_000) };
  });
  await storage.run('caller', async () => found.push((await hook.call(), storage.getStore())));
  expect(found).toEqual([undefined, 'caller']);
});
