// The binaries that a release carries.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, succeeds, unlessDone } from '../lib/shell.mjs';
import { ensure, FOR_LOGINS } from '../lib/system.mjs';
import { buildBinaries } from './recipe.mjs';
import { fetchSource, PINNED } from './sources.mjs';

const GLIBC = '2.28';
const MACOS = '12.0';
const MACHINES = { x64: 'x86_64', arm64: 'aarch64' };

/** zig compiles for any Linux processor and any glibc, and links its C++ library in. */
function findZig() {
  if (succeeds('zig', ['version']) && run('zig', ['version']).trim() === PINNED.zig) return 'zig';
  const folder = join(root, '.cache/zig');
  unlessDone(join(folder, '.keylane-installed'), [PINNED.zig], 'Installing zig', () => {
    if (!succeeds('micromamba', ['--version']))
      throw new Error(`A release needs zig ${PINNED.zig} on the PATH, or micromamba to install it with.`);
    run('micromamba', ['create', '--yes', '--quiet', '--prefix', folder, '-c', 'conda-forge', `zig=${PINNED.zig}`]);
  });
  return join(folder, 'bin/zig');
}

/** The headers of libcurl and Cyrus, which are the same for both processors, apart from the system's others. */
function loginHeaders() {
  ensure(FOR_LOGINS);
  const folder = join(root, 'build/release/include');
  for (const name of ['curl', 'sasl']) {
    const listed = run('cc', ['-M', '-xc', '-'], { input: `#include <${name}/${name}.h>` });
    const [found] = new RegExp(`\\S+/${name}(?=/${name}\\.h)`).exec(listed) ?? [''];
    cpSync(found, join(folder, name), { recursive: true });
  }
  return folder;
}

/** @param {keyof typeof MACHINES} arch */
function compilersFor(arch) {
  if (process.platform === 'darwin') {
    const flags = ['-arch', arch === 'x64' ? 'x86_64' : arch, `-mmacosx-version-min=${MACOS}`];
    return { cc: ['cc', ...flags], cxx: ['c++', ...flags] };
  }
  const zig = findZig();
  // Unless it is told not to, zig adds debugging data, and checks for undefined behaviour.
  const flags = ['-target', `${MACHINES[arch]}-linux-gnu.${GLIBC}`, '-g0', '-s', '-fno-sanitize=undefined', '-UNDEBUG'];
  const all = [...flags, '-idirafter', loginHeaders()];
  return { cc: [zig, 'cc', ...all], cxx: [zig, 'c++', ...all] };
}

/**
 * For both processors of this operating system.
 * @param {string} binaries
 */
export async function buildRelease(binaries) {
  const folders = await Promise.all(Object.entries(PINNED.nodes).map(([name, source]) => fetchSource(name, source)));
  const nodes = folders.map((folder) => join(folder, 'include/node'));
  if (!nodes.every(existsSync)) throw new Error('A Node of native/sources.json has no headers.');
  for (const arch of /** @type {const} */ (['x64', 'arm64'])) {
    const platform = `${process.platform}-${arch}`;
    console.error(`Compiling for ${platform}`);
    const objects = join(root, 'build/objects', platform);
    await buildBinaries({ platform, ...compilersFor(arch), nodes, features: '', cold: '-Os', objects, binaries });
  }
}
