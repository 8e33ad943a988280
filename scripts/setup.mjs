// Installs and builds whatever is missing or out of date. It runs before anything is installed, so it imports no package.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { ensureJars } from './lib/broker.mjs';
import { main, root, run, unlessDone } from './lib/shell.mjs';
import { ensure, FEATURES, FOR_TESTS, TO_BUILD } from './lib/system.mjs';

/** @param {string} path */
const read = (path) => readFileSync(join(root, path));

await main(() => {
  const forTests = process.argv.includes('--tests');
  ensure([...TO_BUILD, ...(forTests ? FOR_TESTS : FEATURES)]);

  const nodeDir = resolve(process.execPath, '../..');
  if (existsSync(join(nodeDir, 'include/node/node_api.h'))) process.env.npm_config_nodedir = nodeDir;
  const jobs = String(availableParallelism());

  unlessDone(join(root, 'node_modules/.keylane-installed'), [read('package-lock.json')], 'Installing packages', () => {
    run('npm', ['ci', '--ignore-scripts', '--include=dev']);
  });

  const rdkafka = join(root, 'node_modules/node-rdkafka');
  const platform = [process.versions.modules, ...FEATURES.map(({ present }) => String(present()))];
  const rdkafkaStamp = unlessDone(
    join(rdkafka, 'build/.keylane-built'),
    platform,
    'Compiling librdkafka (a few minutes, once)',
    () => {
      run('node-gyp', ['clean', 'configure'], { cwd: rdkafka });
      // node-rdkafka's makefile does not order configuring before compiling, and compiles librdkafka on one core.
      const config = 'deps/librdkafka/config.h';
      run('make', ['-C', 'build', config], { cwd: rdkafka });
      run('make', ['-C', 'deps/librdkafka', '-j', jobs, 'libs'], { cwd: rdkafka });
      run('make', ['-C', 'build', '-j', jobs, '--assume-old', config, 'BUILDTYPE=Release'], { cwd: rdkafka });
    },
  );

  const sources = readdirSync(join(root, 'native')).filter((file) => /\.(c|cc|h)$/.test(file));
  const inputs = [rdkafkaStamp, read('binding.gyp'), ...sources.map((file) => read(`native/${file}`))];
  unlessDone(join(root, 'build/.keylane-built'), inputs, 'Compiling the addon', () => {
    run('node-gyp', ['rebuild', '--jobs', jobs]);
  });

  const typescript = ['src', 'workers'].flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => /\.(ts|json)$/.test(file))
      .flatMap((file) => [file, read(join(folder, file))]),
  );
  const settings = [read('package.json'), read('tsconfig.json'), read('scripts/bundle.mjs')];
  unlessDone(join(root, 'dist/.keylane-built'), [...settings, ...typescript], 'Compiling TypeScript', () => {
    // The compiler leaves the output of a file that has moved.
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    run('npm', ['run', 'prepare']);
  });

  if (forTests) ensureJars();
});
