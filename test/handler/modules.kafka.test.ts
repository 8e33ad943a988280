import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { scenario, until } from '../support/scenario.js';

/** A worker in a project of the user's own, with Keylane installed. */
function project(s, files, env = {}) {
  mkdirSync(join(s.dir, 'node_modules'));
  symlinkSync(root, join(s.dir, 'node_modules/keylane'));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(s.dir, name), text);
  return s.worker({
    cwd: s.dir,
    env: { KEYLANE_HANDLER: Object.keys(files)[0], KEYLANE_RETRY_BACKOFF: '1ms', ...env },
  });
}

const BODY = `{
  if (context.attempt === 1) throw new PermanentError('first try');
  context.log.info({ event: 'seen' }, record.text());
}`;
const TYPED = `import { defineHandler, PermanentError, type KafkaRecord } from 'keylane';
import { Kind } from './kind.js';
interface Unused {
  kind: Kind;
}
export default defineHandler({ setup: () => Kind.Order, async handle(record: KafkaRecord, context) ${BODY} });`;
const KIND = { 'kind.ts': 'export enum Kind { Order }' };

test.for([
  [
    'an ES module',
    'h.mjs:3',
    { 'h.mjs': `import { PermanentError } from 'keylane';\nexport default (record, context) => ${BODY}` },
  ],
  [
    'CommonJS',
    'h.cjs:3',
    { 'h.cjs': `const { PermanentError } = require('keylane');\nmodule.exports = { handle(record, context) ${BODY} }` },
  ],
  [
    'compiled CommonJS',
    'h.js:3',
    {
      'h.js': `const { PermanentError } = require('keylane');\nexports.__esModule = true; exports.default = (record, context) => ${BODY}`,
    },
  ],
  ['TypeScript in a module package', 'h.ts:7', { 'h.ts': TYPED, ...KIND, 'package.json': '{"type":"module"}' }],
  ['TypeScript in a CommonJS package', 'h.ts:7', { 'h.ts': TYPED, ...KIND, 'package.json': '{}' }],
])('a handler written as %s runs, and its stack points at its own source', async ([, place, files]) => {
  const s = await scenario();
  await s.produce(1, { make: () => ({ value: 'hello' }) });
  const worker = project(s, files);
  await until('the record', () => worker.events('seen').length > 0 || worker.status);
  expect(worker.events('seen')).toMatchObject([{ msg: 'hello', topic: s.topic, partition: 0, offset: 0, attempt: 2 }]);
  expect(worker.events('record-failed')[0].error.stack.split('\n')[1]).toContain(place);
});

test.for([
  ['has a syntax error', 'export default (;', /does not load/],
  ['exports no function', 'export const handle = () => {};', /default export of .*h\.mjs must be a function/],
  ['has a hook that is no function', 'export default { handle() {}, setup: {} };', /setup in .* must be a function/],
  ['imports what is missing', "import 'no-such-package';", /no-such-package/],
  ['exits as it loads', 'process.exit(3);', /exited with code: 3/],
])('a handler that %s ends the worker with status 2 before it joins', async ([, text, message]) => {
  const s = await scenario({ create: false });
  const worker = project(s, { 'h.mjs': text });
  expect(await worker.exited).toBe(2);
  expect(worker.events('cannot-start')[0].msg).toMatch(message);
  expect(worker.events('started')).toEqual([]);
});

test('setup and teardown run once in each thread, around its own state', async () => {
  const s = await scenario();
  const worker = s.worker({
    env: { KEYLANE_WORKERS: '3' },
    setup: ({ workerIndex, workerCount }) => `${workerIndex} of ${workerCount}`,
    teardown: ({ state }) => console.log(`bye from ${state}`),
  });
  await s.settled(worker);
  expect(await worker.stop()).toBe(0);
  expect(worker.output.filter((line) => line.startsWith('bye')).sort()).toEqual(
    [0, 1, 2].map((i) => `bye from ${i} of 3`),
  );
});

test.for([
  ['its module', "process.env.TZ = 'Asia/Tokyo'; export default () => {};"],
  ['a record', "export default () => { process.env.TZ = 'Asia/Tokyo'; };"],
])('a handler that sets TZ in %s is told to set it outside', async ([, text]) => {
  const s = await scenario();
  await s.produce(1);
  const worker = project(s, { 'h.mjs': text }, { TZ: 'UTC', KEYLANE_WORKERS: '2' });
  await until('the warning', () => worker.events('odd-settings').length > 0, 20_000);
  await s.caughtUp();
  expect(await worker.stop()).toBe(0);
  expect(worker.events('odd-settings')).toMatchObject([{ msg: expect.stringMatching(/TZ=Asia\/Tokyo.*environment/) }]);
});

test.for([
  ['NODE_OPTIONS', { env: { NODE_OPTIONS: '--max-old-space-size=4096' } }],
  ['command line', { nodeArgs: ['--max_old_space_size=4096'] }],
])("a heap flag in Node's %s that overrides the threads' limit gets a warning", async ([place, { env, nodeArgs }]) => {
  const s = await scenario();
  const worker = s.worker({
    env: { ...env, KEYLANE_WORKER_HEAP_BYTES: '64MiB' },
    nodeArgs,
    setup: (_, { note }) => note(process.getBuiltinModule('v8').getHeapStatistics().heap_size_limit),
  });
  await until('the thread', () => s.notes().length > 0 && worker.events('started').length > 0);
  expect(s.notes()[0]).toBeGreaterThanOrEqual(4096 * 2 ** 20);
  expect(worker.events('odd-settings')).toMatchObject([
    { msg: expect.stringMatching(`size=4096.*${place}.*KEYLANE_WORKER_HEAP_BYTES`) },
  ]);
});
