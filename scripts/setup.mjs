// Installs and builds whatever is missing or out of date. It runs before anything is installed, so it imports no package.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ensureJars } from './lib/broker.mjs';
import { main, root, runAsync, unlessDoneAsync } from './lib/shell.mjs';
import { ensure, FOR_TESTS, TO_BUILD } from './lib/system.mjs';
import { buildLocally, fetchAll } from './native/local.mjs';

/** @param {string} path */
const read = (path) => readFileSync(join(root, path));

function installPackages() {
  return unlessDoneAsync(join(root, 'node_modules/.keylane-installed'), [read('package-lock.json')], () => {
    console.error('Installing packages');
    return runAsync('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-audit', '--prefer-offline']);
  });
}

function compileTypeScript() {
  const sources = ['src', 'workers'].flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => /\.(ts|json)$/.test(file))
      .flatMap((file) => [file, read(join(folder, file))]),
  );
  const settings = ['package.json', 'tsconfig.json', 'scripts/bundle.mjs', 'binding.gyp'].map(read);
  return unlessDoneAsync(join(root, 'dist/.keylane-built'), [...settings, ...sources], () => {
    console.error('Compiling TypeScript');
    // The compiler leaves the output of a file that has moved.
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    return runAsync('npm', ['run', 'compile']);
  });
}

await main(async () => {
  const forTests = process.argv.includes('--tests');
  ensure([...TO_BUILD, ...(forTests ? FOR_TESTS : [])]);
  if (!existsSync(join(root, 'build/Release/keylane.node'))) console.error('Compiling librdkafka (once)');
  const fetched = fetchAll();
  await Promise.all([fetched.then(buildLocally), Promise.all([fetched, installPackages()]).then(compileTypeScript)]);
  if (forTests) ensureJars();
});
