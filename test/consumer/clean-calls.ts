import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { writeFiles } from '../package/project.js';
import { scenario } from '../support/scenario.js';

/** Each part says what it found in the storage, and enters a store of its own. */
const HANDLER = `import { AsyncLocalStorage } from 'node:async_hooks';
  import { setImmediate as turn } from 'node:timers/promises';
  export const storage = new AsyncLocalStorage();
  const enter = (part, log, store = part) => {
    log.info({ event: 'entered', part, found: storage.getStore() ?? null });
    storage.enterWith(store);
  };
  const hooks = ['setup', 'onAssigned', 'startOffset', 'onRevoked', 'teardown'].map((part) => [
    part,
    (...given) => enter(part, given.at(-1).log),
  ]);
  const work = (part, { id, offset }, { log, attempt }) => {
    enter(attempt > 1 ? 'retry' : part, log, id);
    const check = () => void (storage.getStore() === id || log.info({ event: 'entered', part, found: 'not its own' }));
    if (offset % 10 === 0 && attempt === 1) throw new Error('once');
    if (offset % 4 === 1) return turn().then(check);
    if (offset % 4 === 2) return { then: (done) => done(check()) };
  };
  const handlerOf = (members) => ({ ...(process.env.HOOKS && Object.fromEntries(hooks)), ...members });
  export const single = handlerOf({ handle: (record, context) => work('handle', record, context) });
  const batch = handlerOf({ handleBatch: ([first], context) => work('handleBatch', first, context) });
  export default [
    { topics: [process.env.SINGLE], handler: single },
    { topics: [process.env.BATCH], handler: batch, batchRecords: 3 },
  ];`;

/** It loads Keylane in the middle of a request, and looks for stores in its own code and in its logger. */
const SERVICE = `import { createRequire } from 'node:module';
  import routes, { single, storage } from './contexts-handler.mjs';
  const { SERVERS, GROUP, THREADS, HOOKS } = process.env;
  const load = () => ['keylane/consumer', 'keylane/testing'].map(createRequire(import.meta.url));
  const [{ createConsumer }, { runHandler, createRecord }] = HOOKS ? storage.run('a request', load) : load();
  const seen = new Set();
  const look = (part) => seen.add(part + ': ' + (storage.getStore() ?? null));
  const write = ({ event, part, found }) => (event === 'entered' ? seen.add(part + ': ' + found) : look('logger'));
  const logger = { debug: write, info: write, warn: write, error: write };
  const consumer = createConsumer({
    kafka: { 'bootstrap.servers': SERVERS, 'group.id': GROUP },
    ...(THREADS ? { handler: './contexts-handler.mjs', workers: 1 } : { handler: routes }),
    retryBackoff: '1ms',
    commitInterval: '50ms',
    logger,
  });
  await consumer.start();
  const finished = () => consumer.status().partitions.filter(({ commitPoint }) => commitPoint === 100).length === 2;
  while (!finished()) await new Promise((done) => setTimeout(done, 5)), look('service');
  await consumer.stop();
  for (const offset of [1, 2, 3]) await runHandler(single, createRecord({ offset }), { log: logger }), look('test');
  console.log(JSON.stringify([...seen]));`;

/** `dir` is a project that has Keylane. Without hooks, the first store of all is a record's. */
export async function expectCleanCalls(dir, node, { threads, hooks }) {
  const [s, batches] = await Promise.all([scenario(), scenario()]);
  await Promise.all([s, batches].map((each) => each.produce(100, { keys: 7 })));
  writeFiles(dir, { 'contexts-handler.mjs': HANDLER, 'contexts.mjs': SERVICE });
  const places = { SERVERS: s.servers, GROUP: s.group, SINGLE: s.topic, BATCH: batches.topic };
  const env = { ...places, THREADS: threads ? '1' : '', HOOKS: hooks ? '1' : '' };
  const { stdout } = await promisify(execFile)(node, ['contexts.mjs'], { cwd: dir, env, timeout: 120_000 });
  const parts = ['handle', 'handleBatch', 'retry', 'logger', 'service', 'test'];
  if (hooks) parts.push('setup', 'onAssigned', 'startOffset', 'onRevoked', 'teardown');
  expect(JSON.parse(stdout).sort()).toEqual(parts.map((part) => `${part}: null`).sort());
}
