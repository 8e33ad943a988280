import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { expectNestService } from '../support/nestjs.js';
import { scenario } from '../support/scenario.js';
import { shell, SOURCES, succeed, writeFiles } from './project.js';
import { expectWork, PROJECT } from './work.js';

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
    writeFiles(project, PROJECT);
    // It notes each time that librdkafka's main file is compiled.
    writeFiles(dir, {
      'cc.sh': `case "$*" in *src/rdkafka.c*) echo >> '${dir}/compiled';; esac; exec cc "$@"`,
      compiled: '',
    });
    await succeed(project, `npm install '${await SOURCES[source](dir)}'`, { CC: `sh ${dir}/cc.sh` });
  });
  afterAll(() => rmSync(dir, { recursive: true, force: true }));

  function setType(type) {
    const manifest = JSON.parse(readFileSync(join(project, 'package.json'), 'utf8'));
    writeFiles(project, { 'package.json': { ...manifest, type } });
  }

  test('only an install from git compiles, and once', () => {
    expect(readFileSync(join(dir, 'compiled'), 'utf8')).toBe(source === 'a git URL' ? '\n' : '');
  });

  test('it has no binding.gyp at its top, which a package manager would compile', () => {
    expect(existsSync(join(project, 'node_modules/keylane/package.json'))).toBe(true);
    expect(existsSync(join(project, 'node_modules/keylane/binding.gyp'))).toBe(false);
  });

  test('npx keylane demo passes its checks', async () => {
    expect(await succeed(project, 'npx --no keylane demo')).toMatch(/^ok +none lost/m);
  });

  test.each([
    ['has no type', undefined],
    ['is of type module', 'module'],
  ])('npx keylane run takes a TypeScript handler in a project that %s', async (_, type) => {
    setType(type);
    await expectWork(project, 'npx --no keylane run', 'handler.ts');
  });

  test.each([
    ['esm', 'bundle.mjs'],
    ['cjs', 'bundle.cjs'],
  ])('it runs that handler bundled by esbuild as %s, with its own copy of the error classes', async (format, file) => {
    const options = { entryPoints: ['handler.ts'], bundle: true, platform: 'node', format, outfile: file };
    await build({ ...options, absWorkingDir: project });
    expect(readFileSync(join(project, file), 'utf8')).toMatch(/PermanentError = class|class PermanentError/);
    await expectWork(project, 'npx --no keylane run', file);
  });

  test("it takes its settings from Node's --env-file", async () => {
    await expectWork(project, 'node --env-file=.env node_modules/.bin/keylane run', 'handler.ts');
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

  if (source !== 'a tarball') return;
  test('the NestJS example builds and runs', async () => {
    const example = join(project, 'nestjs');
    cpSync(join(root, 'examples/nestjs'), example, { recursive: true });
    await succeed(example, `npm install '${await SOURCES[source](dir)}' && npm run build`);
    await expectNestService(await scenario(), example);
  });

  test('where no binary fits, the message gives a command that builds it', async () => {
    rmSync(join(project, `node_modules/keylane/binaries/${process.platform}-${process.arch}`), { recursive: true });
    const { status, output } = await shell(project, 'npx --no keylane run');
    expect(status).toBe(1);
    expect(output).toContain(`does not load on ${process.platform}-${process.arch}`);
    await succeed(project, /"(npx [^"]+)"/.exec(output)[1].replace('npx', 'npx --no'));
    await expectWork(project, 'npx --no keylane run', 'handler.ts');
  });
});
