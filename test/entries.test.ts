// The package as others resolve it: by import and require, and in each test runner.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { root } from '../scripts/lib/shell.mjs';
import { project } from './support/service.js';

const dir = mkdtempSync(join(tmpdir(), 'keylane-entries-'));
const { exports, version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const ENTRIES = Object.keys(exports).flatMap((path) => (path.endsWith('.json') ? [] : `keylane${path.slice(1)}`));
const bin = (name) => join(root, 'node_modules/.bin', name);

const KIT = `
test('the kit works', async () => {
  const handler = (record, { produce }) => produce({ topic: 'out', key: record.key, value: record.json().name });
  const { produced } = await runHandler(handler, createRecord({ key: new Uint8Array([107]), value: '{"name":"Ada"}' }));
  assert.equal(produced[0].key + produced[0].text(), 'kAda');
  await assert.rejects(runHandler(handler, createRecord({ value: null })), (error) => error instanceof PermanentError);
  const { failed } = await runBatch(([first], { fail }) => fail(first, new Error('no')), [createRecord()]);
  assert.equal(failed.length, 1);
  assert.equal((await runHandler([{ topics: ['test'], handler, filter: 'a=b' }], createRecord())).outcome, 'filtered');
});`;
const REQUIRED = `const assert = require('node:assert');
const { PermanentError } = require('keylane');
const { createRecord, runBatch, runHandler } = require('keylane/testing');`;
const IMPORTED = REQUIRED.replace(/const (.*) = require\((.*)\)/g, 'import $1 from $2');

beforeAll(() =>
  project(dir, {
    'package.json': {},
    'jest.test.js': REQUIRED + KIT,
    'node.test.cjs': `const { test } = require('node:test');${REQUIRED}${KIT}`,
    'node.test.mjs': `import { test } from 'node:test';${IMPORTED}${KIT}`,
  }),
);
afterAll(() => rmSync(dir, { recursive: true }));

function run(command, ...args) {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd: dir, encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
  return stdout + stderr;
}

test('import and require give the same names for every entry, and require needs no ES module', () => {
  const names = (load) => `(async () => { for (const entry of ${JSON.stringify(ENTRIES)})
    console.log(entry, Object.keys(await ${load}(entry)).sort().join()); })()`;
  const imported = run(process.execPath, '-e', names('import'));
  expect(imported).toContain('keylane/consumer createConsumer\n');
  expect(run(process.execPath, '-e', names('require'))).toBe(imported);
  // Nest 12 is itself ES modules. test/nestjs does this with Nest 11.
  const own = ENTRIES.filter((entry) => entry !== 'keylane/nestjs');
  run(process.execPath, '--no-experimental-require-module', '-e', `${JSON.stringify(own)}.forEach((e) => require(e))`);
});

test("each copy knows the other's errors, and tells the classes and their subclasses apart", () => {
  const script = `import('keylane').then((imported) => {
    const required = require('keylane');
    class Refused extends required.PermanentError {}
    const errors = [new imported.PermanentError(), new Refused(), new required.RetryLaterError(), new Error(), null];
    for (const type of [required.PermanentError, imported.PermanentError, imported.RetryLaterError, Refused])
      console.log(errors.map((error) => Number(error instanceof type)).join(''));
  })`;
  expect(run(process.execPath, '-e', script).split('\n')).toEqual(['11000', '11000', '00100', '01000', '']);
});

test('the test kit works in Jest, and in node:test with native code forbidden', () => {
  expect(run(bin('jest'), '--runInBand', '--no-cache', 'jest.test.js')).toMatch(/Tests: +1 passed/);
  for (const file of ['node.test.cjs', 'node.test.mjs'])
    expect(run(process.execPath, '--no-addons', '--test-reporter=tap', file)).toContain('# pass 1');
});

test('publint and attw find nothing wrong with the packed package', () => {
  run('npm', 'pack', root, '--ignore-scripts', '--silent');
  const tarball = `keylane-${version}.tgz`;
  run(bin('publint'), '--strict', tarball);
  expect(run(bin('attw'), '--no-definitely-typed', tarball)).toContain('No problems found');
}, 360_000);
