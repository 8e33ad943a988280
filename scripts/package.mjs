// Makes the package that users install: docs/maintaining/releasing.md.
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { buildSync } from 'esbuild';
import ts from 'typescript';
import { main, root, run } from './lib/shell.mjs';
import { buildRelease } from './native/release.mjs';
import { copyShared, packed } from './native/sources.mjs';

/** @typedef {Record<string, string>} Versions */
/** @typedef {{ dependencies?: Versions, optionalDependencies?: Versions, [field: string]: unknown }} Manifest */

const BINARIES = join(root, 'build/package/binaries');
const STAGE = join(root, 'build/package/stage');

/**
 * Dependencies that travel inside the package, each with what is left out. zod and typescript hold 20 MB that
 * Keylane never loads. esbuild, which tsx needs, has an install script that it does not need.
 */
const CARRIED = {
  zod: /\/(src|v3|mini|v4-mini)$|\.d\.c?ts$/,
  typescript: /\/(bin|lib\/(?!typescript\.js$).*)$/,
  esbuild: /\/(install\.js|bin)$/,
  tsx: /\/dist\/(cli|repl)\.[cm]js$/,
};

/**
 * @param {string} folder
 * @returns {Manifest}
 */
const manifestOf = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/**
 * @param {string} folder
 * @param {Manifest} manifest
 */
function writeManifest(folder, manifest) {
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
}

/** Returns the manifest's new fields. Their packages for each platform become our own, so that an install picks them. */
function carry() {
  const { dependencies = {} } = manifestOf(root);
  /** @type {Versions} */
  const optionalDependencies = {};
  for (const [name, leftOut] of Object.entries(CARRIED)) {
    const [from, to] = [root, STAGE].map((folder) => join(folder, 'node_modules', name));
    cpSync(from, to, { recursive: true, filter: (path) => !leftOut.test(path.slice(from.length)) });
    const manifest = manifestOf(from);
    const platforms = Object.entries(manifest.optionalDependencies ?? {});
    for (const [each, version] of platforms) if (/linux|darwin|bsd/.test(each)) optionalDependencies[each] = version;
    dependencies[name] = String(manifest.version);
    writeManifest(to, { ...manifest, scripts: undefined, bin: undefined, optionalDependencies: undefined });
  }
  const outfile = join(STAGE, 'node_modules/typescript/lib/typescript.js');
  buildSync({ entryPoints: [outfile], outfile, allowOverwrite: true, minify: true, logLevel: 'error' });
  return { dependencies, optionalDependencies, bundleDependencies: Object.keys(CARRIED) };
}

/** The declarations that users' types lead to. The others would take 3 MB. */
function publicDeclarations() {
  const named = JSON.stringify(manifestOf(root).exports).match(/dist[^"]+\.d\.ts/g) ?? [];
  const program = ts.createProgram(
    named.map((path) => join(root, path)),
    { module: ts.ModuleKind.NodeNext },
  );
  return new Set(program.getSourceFiles().map(({ fileName }) => fileName));
}

await main(async () => {
  const { values } = parseArgs({
    options: { out: { type: 'string', default: root }, binaries: { type: 'string', multiple: true, default: [] } },
  });
  await buildRelease(BINARIES);
  rmSync(STAGE, { recursive: true, force: true });
  const { files } = packed(run('npm', ['pack', '--dry-run', '--json', '--ignore-scripts']));
  const declarations = publicDeclarations();
  for (const { path } of files) {
    const unused = /^dist\/.*\.d\.ts$/.test(path) && !declarations.has(join(root, path));
    if (!unused && !path.startsWith('binaries/')) cpSync(join(root, path), join(STAGE, path));
  }
  for (const folder of [BINARIES, ...values.binaries]) cpSync(folder, join(STAGE, 'binaries'), { recursive: true });
  copyShared(join(STAGE, 'binaries'));
  const ofTheClone = { scripts: undefined, devDependencies: undefined, allowScripts: undefined, files: undefined };
  writeManifest(STAGE, { ...manifestOf(root), ...ofTheClone, ...carry() });
  const out = resolve(values.out);
  mkdirSync(out, { recursive: true });
  const { filename } = packed(run('npm', ['pack', '--json', '--pack-destination', out], { cwd: STAGE }));
  console.log(join(out, filename));
});
