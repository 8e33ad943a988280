import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFailed, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { expectNestService } from '../support/nestjs.js';
import { scenario, until } from '../support/scenario.js';
import { shell, SOURCES, succeed, userEnv, writeFiles } from './project.js';

const HANDLER = `
import { defineHandler, PermanentError } from 'keylane';
import { Size, type Order } from './order.js';

export default defineHandler({
  setup: () => ({ largest: Size.Large }),
  handle(record, { state, log }) {
    const order = record.json<Order>();
    if (order.items > state.largest) throw new PermanentError('too large');
    log.info({ event: 'handled', items: order.items }, 'Handled');
  },
});
`;
// An enum needs a compiler: stripping the types is not enough.
const ORDER = 'export enum Size { Large = 2 }\nexport interface Order { items: number }\n';
const TYPED = `
import type { KafkaRecord } from 'keylane';
import { createConsumer } from 'keylane/consumer';
import { createDecoder } from 'keylane/schema-registry';
import { createRecord, runHandler } from 'keylane/testing';

export const offset = (record: KafkaRecord): number => record.offset;
// @ts-expect-error A key may be null.
export const key = (record: KafkaRecord): Buffer => record.key;
export const helpers = [createRecord, runHandler, createDecoder];
export const lag: number = createConsumer({ kafka: {}, handler: ({ offset }) => offset }).status().lag;
`;

describe.each(Object.keys(SOURCES))('installed in an empty project from %s', (source) => {
  let dir, project;

  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'keylane-package-'));
    project = join(dir, 'project');
    writeFiles(project, { 'package.json': { private: true }, 'handler.ts': HANDLER, 'order.ts': ORDER });
    await succeed(project, `npm install '${await SOURCES[source](dir)}'`);
  });
  afterAll(() => rmSync(dir, { recursive: true, force: true }));

  function setType(type) {
    const manifest = JSON.parse(readFileSync(join(project, 'package.json'), 'utf8'));
    writeFiles(project, { 'package.json': { ...manifest, type } });
  }

  /** Two orders are handled, and the third goes to the dead-letter topic at its first attempt. */
  async function expectWork(line, handler) {
    const s = await scenario();
    const deadLetters = await s.createTopic(`${s.topic}-dead`);
    await s.produce(3, { keys: 1, make: (i) => ({ value: JSON.stringify({ items: i + 1 }) }) });
    const settings = {
      KAFKA_BOOTSTRAP_SERVERS: s.servers,
      KAFKA_GROUP_ID: s.group,
      KEYLANE_TOPICS: s.topic,
      KEYLANE_HANDLER: handler,
      KEYLANE_DEAD_LETTER_TOPIC: deadLetters,
      KEYLANE_HTTP_ADDRESS: 'off',
    };
    const fromFile = line.includes('--env-file');
    const lines = Object.entries(settings).map((pair) => `${pair.join('=')}\n`);
    if (fromFile) writeFiles(project, { '.env': lines.join('') });
    // In a process group, which is signalled as a terminal does it.
    const env = userEnv(fromFile ? {} : settings);
    const child = spawn('sh', ['-c', `exec ${line}`], { cwd: project, env, detached: true });
    let output = '';
    let ended = false;
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    const closed = once(child, 'close').then(() => (ended = true));
    onTestFailed(() => console.log(output));
    onTestFinished(() => void (ended || process.kill(-child.pid, 'SIGKILL')));

    await until('the commit', async () => ended || (await s.committed())[0] === 3, 120_000);
    expect(ended).toBe(false);
    process.kill(-child.pid, 'SIGINT');
    await closed;
    const logs = output.match(/^\{"level".*$/gm).map((text) => JSON.parse(text));
    const events = (event) => logs.filter((log) => log.event === event);
    expect(events('handled').map(({ items }) => items)).toEqual([1, 2]);
    expect(events('dead-lettered')).toMatchObject([{ offset: 2, attempts: 1 }]);
    expect(events('stopped')).toMatchObject([{ status: 0 }]);
  }

  test('npx keylane demo passes its checks', async () => {
    expect(await succeed(project, 'npx --no keylane demo')).toMatch(/^ok +none lost/m);
  });

  test.each([
    ['has no type', undefined],
    ['is of type module', 'module'],
  ])('npx keylane run takes a TypeScript handler in a project that %s', async (_, type) => {
    setType(type);
    await expectWork('npx --no keylane run', 'handler.ts');
  });

  test.each([
    ['esm', 'bundle.mjs'],
    ['cjs', 'bundle.cjs'],
  ])('it runs that handler bundled by esbuild as %s, with its own copy of the error classes', async (format, file) => {
    const options = { entryPoints: ['handler.ts'], bundle: true, platform: 'node', format, outfile: file };
    await build({ ...options, absWorkingDir: project });
    expect(readFileSync(join(project, file), 'utf8')).toMatch(/PermanentError = class|class PermanentError/);
    await expectWork('npx --no keylane run', file);
  });

  test("it takes its settings from Node's --env-file", async () => {
    await expectWork('node --env-file=.env node_modules/.bin/keylane run', 'handler.ts');
  });

  test.each([
    ['nodenext', 'nodenext', undefined],
    ['nodenext', 'nodenext', 'module'],
    ['node16', 'node16', undefined],
    ['bundler', 'preserve', 'module'],
  ])('its types resolve under %s resolution (module %s, package type %s)', async (moduleResolution, module, type) => {
    setType(type);
    const typeRoots = [join(root, 'node_modules/@types')];
    const compilerOptions = { module, moduleResolution, strict: true, noEmit: true, types: ['node'], typeRoots };
    writeFiles(project, { 'typed.ts': TYPED, 'tsconfig.json': { compilerOptions, files: ['handler.ts', 'typed.ts'] } });
    const { status, output } = await shell(project, `node '${join(root, 'node_modules/typescript/bin/tsc')}'`);
    expect({ status, output }).toEqual({ status: 0, output: '' });
  });

  test('every entry point loads, with no native code', async () => {
    const load =
      "for (const name of ['keylane', 'keylane/testing', 'keylane/postgres', 'keylane/schema-registry']) await import(name)";
    expect(await shell(project, `node --no-addons --input-type=module -e "${load}"`)).toMatchObject({ status: 0 });
  });

  test.each([
    ['CommonJS', 'service.cjs', "const { createConsumer } = require('keylane/consumer');"],
    ['an ES module', 'service.mjs', "import { createConsumer } from 'keylane/consumer';"],
  ])('a service in %s consumes, and ends by itself', async (_, file, load) => {
    const s = await scenario();
    await s.produce(3, { keys: 1 });
    const options = { kafka: { 'bootstrap.servers': s.servers, 'group.id': s.group }, topics: [s.topic] };
    const code = `${load}
      const handler = ({ offset }) => void (offset === 2 && consumer.stop());
      const consumer = createConsumer({ ...${JSON.stringify(options)}, handler });
      consumer.start();`;
    writeFiles(project, { [file]: code });
    await succeed(project, `node ${file}`);
    expect(await s.committed()).toEqual([3]);
  });

  // Once is enough for the minutes that it compiles.
  if (source !== 'a tarball') return;
  test('the NestJS example builds and runs', async () => {
    const example = join(project, 'nestjs');
    cpSync(join(root, 'examples/nestjs'), example, { recursive: true });
    await succeed(example, 'npm install && npm run build');
    await expectNestService(await scenario(), example);
  });

  test('when the native code is missing, the message gives a command that builds it', async () => {
    // What an install with --ignore-scripts leaves out.
    for (const built of ['node-rdkafka/build', 'keylane/build']) {
      rmSync(join(project, 'node_modules', built), { recursive: true });
    }
    const { status, output } = await shell(project, 'npx --no keylane run');
    expect(status).toBe(1);
    expect(output).toContain(`does not load on ${process.platform}-${process.arch}`);
    await succeed(project, /"(npm rebuild [^"]+)"/.exec(output)[1]);
    await expectWork('npx --no keylane run', 'handler.ts');
  });
});
