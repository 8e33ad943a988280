import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { writeFiles } from '../package/project.js';
import { logged, range } from '../support/ownership.js';
import { scenario, until } from '../support/scenario.js';
import { project } from '../support/service.js';

const WATCHING = `process.argv.push('--watch'); await import('${join(root, 'dist/src/cli/main.js')}');`;

async function watching(s, files, env = {}) {
  project(s.dir, { ...files, 'watching.mjs': WATCHING });
  const handler = Object.keys(files)[0];
  const worker = s.worker({
    cwd: s.dir,
    program: join(s.dir, 'watching.mjs'),
    env: { KEYLANE_HANDLER: handler, KEYLANE_WORKERS: '2', ...env },
  });
  await logged(worker, 'watching');
  /** Writes files, and returns the line that says how their reload went. */
  const save = async (changes, write = () => writeFiles(s.dir, changes)) => {
    const outcomes = () => worker.logs.filter(({ event }) => event === 'reloaded' || event === 'reload-failed');
    const { length } = outcomes();
    write();
    return until('the reload', () => outcomes().at(length));
  };
  return { worker, save };
}

test.each([
  ['ts', '.js', { 'package.json': { type: 'module' } }],
  ['ts', '.js', { 'package.json': {} }],
  ['mjs', '.mjs', {}],
])(
  'a changed .%s file is reloaded under traffic, a broken one is shown, and no record is the worse',
  async (type, imported, more) => {
    const s = await scenario({ partitions: 2 });
    const file = `lib/version.${type}`;
    const handler = `import { version } from './lib/version${imported}';
    export default {
      async handle({ key, partition, offset }, { log }) {
        await new Promise((resolve) => setTimeout(resolve, 5));
        log.info({ event: 'ran', version, key: String(key) }, '');
      },
      teardown: ({ log }) => log.info({ event: 'torn-down', version }, ''),
    };`;
    const { worker, save } = await watching(s, {
      [`handler.${type}`]: handler,
      [file]: 'export const version = 1;',
      ...more,
    });
    const traffic = s.traffic(200, { keys: 10 });
    await logged(worker, 'ran', { version: 1 });
    expect(await save({ [file]: 'export const version = 2;' })).toMatchObject({ event: 'reloaded' });
    await logged(worker, 'ran', { version: 2 });

    const failed = await save({ [file]: 'export const version = (;' });
    expect(failed).toMatchObject({
      event: 'reload-failed',
      files: [join(s.dir, file)],
      msg: expect.stringMatching(/Unexpected/),
    });
    const before = worker.events('ran').length;
    await until('the last good handler to go on', () => worker.events('ran').length > before + 50);
    expect((await worker.get('/readyz')).status).toBe(200);

    const replace = () => {
      writeFileSync(join(s.dir, 'saving'), 'export const version = 3;');
      renameSync(join(s.dir, 'saving'), join(s.dir, file));
    };
    expect(await save({}, replace)).toMatchObject({ event: 'reloaded' });
    await logged(worker, 'ran', { version: 3 });
    await traffic.stop();
    await s.caughtUp();
    expect(worker.events('ownership')).toHaveLength(1);
    expect(await worker.stop()).toBe(0);
    for (const [partition, end] of (await s.ends()).entries()) {
      const ran = worker.events('ran').filter((line) => line.partition === partition);
      expect(ran.map(({ offset }) => offset).sort((a, b) => a - b)).toEqual(range(0, end));
      const byKey = ran.toSorted((a, b) => a.key.localeCompare(b.key));
      expect(byKey).toEqual(byKey.toSorted((a, b) => a.key.localeCompare(b.key) || a.offset - b.offset));
    }
    expect(worker.events('torn-down').map(({ version }) => version)).toEqual([1, 1, 2, 2, 3, 3]);
    expect([...worker.events('thread-died'), ...worker.events('record-failed')]).toEqual([]);
  },
);

test('a fixed handler takes its failed record at once, while a call that was running ends in the old thread', async () => {
  const s = await scenario();
  await s.produce(2);
  const handler = (body) => `import { existsSync } from 'node:fs';
    export default async ({ offset }, { log }) => {
      log.info({ event: 'began' }, '');
      while (offset === 1 && !existsSync('gate-end')) await new Promise((resolve) => setTimeout(resolve, 10));
      ${body}
    };`;
  const broken = handler("if (offset === 0) throw new Error('a bug');");
  const { worker, save } = await watching(s, { 'handler.mjs': broken }, { KEYLANE_RETRY_BACKOFF: '1h' });
  await logged(worker, 'record-failed');
  await logged(worker, 'began', { offset: 1 });
  await save({ 'handler.mjs': handler('') });
  await until('the fixed record', async () => (await s.committed())[0] === 1);
  s.open('end');
  await s.caughtUp();
  expect(worker.events('began').filter(({ offset }) => offset === 1)).toHaveLength(1);
});

test('a file that is missing is waited for, and a change of routes is refused', async () => {
  const s = await scenario();
  const { save } = await watching(s, { 'handler.mjs': 'export default () => {};', 'lib/keep': '' });
  const missing = await save({ 'handler.mjs': "export { default } from './lib/new.mjs';" });
  expect(missing.msg).toMatch(/Cannot find module/);
  expect(await save({ 'lib/new.mjs': 'export default () => {};' })).toMatchObject({ event: 'reloaded' });
  expect((await save({ 'lib/new.mjs': 'export default { handleBatch() {} };' })).msg).toContain('restart the worker');
  await s.produce(5);
  await s.caughtUp();
});

test('a folder that is made later, or made anew, is watched', async () => {
  const s = await scenario();
  const { worker } = await watching(s, { 'handler.ts': 'export default () => {};', 'package.json': {} });
  const version = (number) =>
    `export default { setup: ({ log }) => log.info({ event: 'set-up', number: ${number} }, ''), handle() {} };`;
  writeFiles(s.dir, { 'handler.ts': "export { default } from './lib/new';" });
  await logged(worker, 'reload-failed');
  for (const number of [1, 2, 3]) {
    if (number === 2) rmSync(join(s.dir, 'lib'), { recursive: true });
    writeFiles(s.dir, { 'lib/new.ts': version(number) });
    await until('the reload', () => {
      const at = worker.logs.findIndex((line) => line.number === number);
      return at >= 0 && worker.logs.slice(at).some(({ event }) => event === 'reloaded');
    });
  }
  expect(worker.events('set-up').at(-1).number).toBe(3);
});
