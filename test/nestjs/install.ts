import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { root } from '../../scripts/lib/shell.mjs';
import { succeed, writeFiles } from '../package/project.js';

const PROGRAMS = join(import.meta.dirname, 'programs');
const NEST = ['common', 'core', 'microservices', 'platform-express'].map((name) => `@nestjs/${name}`);
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
const inCheckout = (name) => readJson(root, 'node_modules', name, 'package.json').version;

/** Nest 12 is ES modules, and services on 11 are CommonJS. */
export const MAJORS = [
  { major: 12, type: 'module', versionOf: inCheckout },
  { major: 11, type: 'commonjs', versionOf: (name) => (name.endsWith('microservices') ? '11.2.12' : '11.2.16') },
];

export async function pack(dir) {
  const name = await succeed(dir, `npm pack '${root}' --ignore-scripts --silent`);
  return join(dir, name.trim());
}

/**
 * Installs the example in `dir` with the packed Keylane, and builds it into dist. `nests` is the same build with
 * kafka.ts for Nest's own transport, and `programs` has the tests' other programs.
 */
export async function install(dir, tarball, { type, versionOf }) {
  cpSync(join(root, 'examples/nestjs'), dir, { recursive: true });
  const manifest = { ...readJson(dir, 'package.json'), type };
  for (const name of NEST) manifest.dependencies[name] = versionOf(name);
  writeFiles(dir, { 'package.json': manifest });
  await succeed(
    dir,
    `npm install '${tarball}' --ignore-scripts --prefer-offline --no-audit --no-fund && npm run build`,
  );

  const module = type === 'module' ? ts.ModuleKind.ES2022 : ts.ModuleKind.CommonJS;
  const compilerOptions = { module, target: 'ES2023', experimentalDecorators: true, emitDecoratorMetadata: true };
  cpSync(join(dir, 'dist'), join(dir, 'nests'), { recursive: true });
  for (const file of readdirSync(PROGRAMS)) {
    const { outputText } = ts.transpileModule(readFileSync(join(PROGRAMS, file), 'utf8'), { compilerOptions });
    writeFiles(dir, { [file === 'nests-kafka.ts' ? 'nests/kafka.js' : `programs/${file.slice(0, -2)}js`]: outputText });
  }
}
