// The binaries that a release carries.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, succeeds, unlessDone } from '../lib/shell.mjs';
import { ensure, FOR_LOGINS } from '../lib/system.mjs';
import { folderFor, nodeGyp } from './gyp.mjs';
import { fetchSource, PINNED, sourceOf } from './sources.mjs';

/** Each folder of binaries, with zig's name for it. On macOS, gyp tells the system's compilers the processor. */
const TARGETS = {
  'linux-x64': 'x86_64-linux-gnu.2.28',
  'linux-arm64': 'aarch64-linux-gnu.2.28',
  'linux-x64-musl': 'x86_64-linux-musl',
  'darwin-x64': '',
  'darwin-arm64': '',
};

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
  const folder = join(root, 'build/targets/include');
  for (const name of ['curl', 'sasl']) {
    const listed = run('cc', ['-M', '-xc', '-'], { input: `#include <${name}/${name}.h>` });
    const [found] = new RegExp(`\\S+/${name}(?=/${name}\\.h)`).exec(listed) ?? [''];
    cpSync(found, join(folder, name), { recursive: true });
  }
  return folder;
}

/** @param {string} target */
function compilersFor(target) {
  if (!target) return { CC: 'cc', CXX: 'c++' };
  const zig = `'${findZig()}'`;
  // Unless it is told not to, zig adds debugging data, and checks for undefined behaviour.
  const flags = `-target ${target} -g0 -s -fno-sanitize=undefined -UNDEBUG -idirafter '${loginHeaders()}'`;
  return { CC: `${zig} cc ${flags}`, CXX: `${zig} c++ ${flags}`, AR: `${zig} ar` };
}

/**
 * For each target of this operating system. The addon is compiled against the oldest Node, and loads in all.
 * @param {string} binaries
 */
export async function buildRelease(binaries) {
  const nodes = Object.entries(PINNED.nodes);
  await Promise.all(nodes.map(([name, source]) => fetchSource(name, source)));
  for (const [platform, target] of Object.entries(TARGETS)) {
    const [system, arch] = platform.split('-');
    if (system !== process.platform) continue;
    console.error(`Compiling for ${platform}`);
    const compilers = compilersFor(target);
    const build = (/** @type {string} */ node, /** @type {string} */ what) => {
      const args = `${what} --arch=${arch} --for_release=1 --with_curl=1 --with_sasl=1`;
      const env = { ...compilers, npm_config_nodedir: sourceOf(node) };
      return nodeGyp(folderFor(`${platform}-${node}`), args, env, join(binaries, platform));
    };
    await build(nodes[0][0], 'keylane');
    // zig links to a library only under such a name.
    cpSync(join(binaries, platform, 'keylane.node'), join(root, 'build/targets', `${platform}.so`));
    const rest = system === 'linux' ? 'binding forwarder' : 'binding';
    for (const [node] of nodes) await build(node, `${rest} --built_addon=../../${platform}.so`);
  }
}
