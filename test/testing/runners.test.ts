// An integration test as a user writes it, in each test runner. A handle that was left would keep the process alive.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { project, service } from '../support/service.js';

const dir = mkdtempSync(join(tmpdir(), 'keylane-runners-'));

const REQUIRED = `const assert = require('node:assert');
const { readdirSync, readFileSync } = require('node:fs');
const { setTimeout } = require('node:timers/promises');
const { defineRoutes, PermanentError } = require('keylane');
const { createConsumer } = require('keylane/consumer');
const { createRecord, runHandler, startTestBroker } = require('keylane/testing');`;
const IMPORTED = REQUIRED.replace(/const (.*) = require\((.*)\)/g, 'import $1 from $2');
const BODY = `async () => {
  const broker = await startTestBroker({ topics: { orders: 3, refunds: 1, receipts: 1, 'orders.dead': 1 } });
  const routes = defineRoutes([
    { topics: ['orders'], deadLetterTopic: 'orders.dead', maxAttempts: 3, retryBackoff: '10ms',
      async handler(record, { attempt, produce }) {
        if (record.text() === 'bad') throw new PermanentError('bad');
        if (record.text() === 'flaky' && attempt < 3) throw new Error('not yet');
        await produce({ topic: 'receipts', value: record.text() + attempt });
      } },
    { topics: ['refunds'], handler: (record, { produce }) => produce({ topic: 'receipts', value: 'refund' }) },
  ]);
  const kafka = { 'bootstrap.servers': broker.bootstrapServers, 'group.id': 'shop' };
  const consumer = createConsumer({ kafka, handler: routes, logLevel: 'silent' });
  await consumer.start();
  await broker.send('orders', ['good', 'bad', 'flaky'].map((value) => ({ key: value, value })));
  await broker.send('refunds', [{ value: '' }]);
  await consumer.idle();
  const read = async (topic) => (await broker.read(topic)).map((record) => record.text()).sort().join();
  assert.equal(await read('receipts'), 'flaky3,good1,refund');
  assert.equal(await read('orders.dead'), 'bad');
  await consumer.stop();
  await broker.stop();
  assert.equal((await runHandler(routes, createRecord({ topic: 'refunds' }))).produced.length, 1);

  // vitest kills its child, so that would hide what is left.
  const nameOf = (task) => { try { return readFileSync('/proc/self/task/' + task + '/comm', 'utf8'); } catch { return ''; } };
  while (readdirSync('/proc/self/task').some((task) => nameOf(task).startsWith('rdk:'))) await setTimeout(5);
  while (process.getActiveResourcesInfo().some((kind) => /TCP|MessagePort/.test(kind))) await setTimeout(5);
}`;

beforeAll(() =>
  project(
    dir,
    {
      'package.json': {},
      'jest.test.js': `${REQUIRED} test('orders', ${BODY}, 100_000);`,
      'vitest.test.mjs': `import { test } from 'vitest'; ${IMPORTED} test('orders', ${BODY}, 100_000);`,
      // An installed package is not transformed, where a linked one would be.
      'vitest.config.mjs': `export default { test: { server: { deps: { external: [/dist\\/(src|workers)\\//] } } } };`,
      'node.test.cjs': `const { test } = require('node:test'); ${REQUIRED} test('orders', ${BODY});`,
      'node.test.mjs': `import { test } from 'node:test'; ${IMPORTED} test('orders', ${BODY});`,
    },
    ['vitest'],
  ),
);
afterAll(() => rmSync(dir, { recursive: true }));

const bin = (name) => join(root, 'node_modules/.bin', name);

test.each([
  ['Jest', [bin('jest'), '--detectOpenHandles', '--no-cache', 'jest.test.js'], /Tests: +1 passed/],
  ['vitest', [bin('vitest'), 'run', 'vitest.test.mjs'], /Tests +1 passed/],
  ['node:test by require', ['--test-reporter=tap', 'node.test.cjs'], /# pass 1/],
  ['node:test by import', ['--test-reporter=tap', 'node.test.mjs'], /# pass 1/],
])('retries, routes and dead letters pass in %s, and leave no handle', async (_, args, passed) => {
  const run = service(dir, args, { NO_COLOR: '1', FORCE_COLOR: undefined });
  expect(await run.exited).toBe(0);
  expect(run.output).toMatch(passed);
  expect(run.output).not.toMatch(/open handle|did not exit|prevents.*from exiting/);
});
