// The pinned sources of native/sources.json. They come from npm, so whoever can install Keylane can build it.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { filesIn, root, run, runAsync, unlessDoneAsync } from '../lib/shell.mjs';

/** @typedef {{ version: string, package: string, integrity: string, folder?: string, licence?: string }} Source */

/** @type {{ libraries: Record<string, Source>, nodes: Record<string, Source>, zig: string }} */
export const PINNED = JSON.parse(readFileSync(join(root, 'native/sources.json'), 'utf8'));

const CONFIG = join(root, 'native/librdkafka/config.h');
const PATCHES = filesIn(join(root, 'native/librdkafka/patches'), /\.patch$/);

/**
 * Not in build/, which `node-gyp rebuild` removes.
 * @param {string} name
 */
export const sourceOf = (name) => join(root, '.cache/sources', name);

/**
 * @param {string} name
 * @param {Source} source
 */
export async function fetchSource(name, source) {
  const folder = sourceOf(name);
  const changes = name === 'librdkafka' ? [CONFIG, ...PATCHES].map((file) => readFileSync(file)) : [];
  await unlessDoneAsync(join(folder, '.keylane-fetched'), [source.integrity, ...changes], async () => {
    const old = `${folder}.old`;
    if (existsSync(folder) && !existsSync(old)) renameSync(folder, old);
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    // Under `npm pack` or `npm publish`, their own flags are in the environment.
    const flags = ['--ignore-scripts', '--prefer-offline', '--json', '--dry-run=false', '--pack-destination', folder];
    const { filename } = packed(await runAsync('npm', ['pack', source.package, ...flags], { cwd: folder }));
    const tarball = join(folder, filename);
    const integrity = `sha512-${createHash('sha512').update(readFileSync(tarball)).digest('base64')}`;
    if (integrity !== source.integrity) throw new Error(`${source.package} is not what native/sources.json pins`);
    const inside = join('package', source.folder ?? '');
    await runAsync('tar', ['xzmf', tarball, '-C', folder, `--strip-components=${inside.split('/').length}`, inside]);
    rmSync(tarball);
    if (name === 'librdkafka') patch(folder);
    keepUnchanged(old, folder);
    rmSync(old, { recursive: true, force: true });
  });
  return folder;
}

/**
 * What `npm pack --json` says of its one package. That is a list until npm 11, and an object from 12.
 * @param {string} json
 * @returns {{ filename: string, files: { path: string }[] }}
 */
export function packed(json) {
  return Object.values(JSON.parse(json))[0];
}

export async function fetchLibraries() {
  await Promise.all(Object.entries(PINNED.libraries).map(([name, source]) => fetchSource(name, source)));
}

/**
 * Puts beside the binaries what all platforms share: node-rdkafka's JavaScript, and the licences.
 * @param {string} binaries
 */
export function copyShared(binaries) {
  const client = join(binaries, 'node-rdkafka');
  for (const path of ['lib', 'index.d.ts', 'config.d.ts', 'errors.d.ts']) {
    cpSync(join(sourceOf('node-rdkafka'), path), join(client, path), { recursive: true });
  }
  const { version } = PINNED.libraries['node-rdkafka'];
  const manifest = { name: 'node-rdkafka', version, type: 'commonjs', main: 'lib/index.js', types: 'index.d.ts' };
  writeFileSync(join(client, 'package.json'), `${JSON.stringify(manifest)}\n`);
  writeFileSync(join(client, 'librdkafka.js'), "module.exports = require('../../native/load.cjs').loadBinding();\n");
  for (const [name, { version, licence = '' }] of Object.entries(PINNED.libraries)) {
    cpSync(join(sourceOf(name), licence), join(binaries, 'licences', `${name}-${version}.txt`));
  }
}

/**
 * A patch that does not fit exactly stops the build.
 * @param {string} folder
 */
function patch(folder) {
  cpSync(CONFIG, join(folder, 'config.h'));
  for (const file of PATCHES) run('patch', ['-p1', '-f', '-F0', '-i', file], { cwd: folder });
}

/**
 * Files that are as they were keep their dates, so that after a changed patch make compiles only what that touches.
 * @param {string} old
 * @param {string} folder
 */
function keepUnchanged(old, folder) {
  for (const file of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const [was, is] = [join(old, file), join(folder, file)];
    if (/\.[ch]$/.test(file) && existsSync(was) && readFileSync(was).equals(readFileSync(is))) renameSync(was, is);
  }
}
