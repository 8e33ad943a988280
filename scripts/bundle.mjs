// Makes what tsc does not: the status page's script, and each entry again as CommonJS, which Jest needs.
import { cpSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { root } from './lib/shell.mjs';

/** @type {{ exports: Record<string, string | Record<'require' | 'default', { default: string }>> }} */
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
/** @type {import('esbuild').BuildOptions} */
const common = { absWorkingDir: root, bundle: true, target: 'es2023', logLevel: 'warning' };

await build({ ...common, entryPoints: ['src/observe/browser/main.ts'], outfile: 'dist/page-script.js' });

for (const entry of Object.values(manifest.exports)) {
  if (typeof entry === 'string') continue;
  await build({
    ...common,
    entryPoints: [entry.default.default],
    outfile: entry.require.default,
    platform: 'node',
    format: 'cjs',
    packages: 'external',
    // It is an ES module, so it goes inside.
    alias: { 'import-meta-resolve': './node_modules/import-meta-resolve/index.js' },
    // Errors and records are shown by the names of their classes.
    keepNames: true,
    // It is only ever given to createRequire, which takes a path too.
    define: { 'import.meta.url': '__filename' },
  });
}

// The same declarations, in a folder that says that they are of CommonJS.
const types = join(root, 'dist/cjs/types');
for (const folder of ['src', 'workers']) {
  const filter = (/** @type {string} */ path) => path.endsWith('.d.ts') || statSync(path).isDirectory();
  cpSync(join(root, 'dist', folder), join(types, folder), { recursive: true, filter });
}
writeFileSync(join(types, 'package.json'), '{ "type": "commonjs" }\n');
