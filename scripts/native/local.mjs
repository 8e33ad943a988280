// The binaries for this machine and this Node, by the system's compilers.
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import native from '../../native/load.cjs';
import { root, succeeds } from '../lib/shell.mjs';
import { folderFor, nodeGyp } from './gyp.mjs';
import { copyShared, fetchLibraries } from './sources.mjs';

const COMPILERS = { CC: process.env.CC?.trim() || 'cc', CXX: process.env.CXX?.trim() || 'c++' };

/** All that TypeScript needs of the native code. */
export async function fetchAll() {
  const tools = [COMPILERS.CC, COMPILERS.CXX, process.env.MAKE ?? 'make', 'patch'];
  const missing = tools.filter((tool) => !succeeds('sh', ['-c', `command -v ${tool.split(/\s/)[0]}`]));
  if (missing.length > 0) {
    throw new Error(
      `Building needs a C and a C++ compiler (CC and CXX), make, patch and Python 3. Install ${missing.join(', ')}.`,
    );
  }
  await fetchLibraries();
  copyShared(join(root, 'binaries'));
}

/** The headers that are named, or else those beside this Node. Where it has none, node-gyp downloads them. */
function nodeDir() {
  const named = process.env.npm_config_nodedir;
  const folder = resolve(named ?? join(process.execPath, '../..'));
  const header = join(folder, 'include/node/node_version.h');
  const abi = new RegExp(`^#define NODE_MODULE_VERSION ${process.versions.modules}\\b`, 'm');
  if (existsSync(header) && abi.test(readFileSync(header, 'utf8'))) return folder;
  if (!named) return undefined;
  throw new Error(`${folder}/include/node has no headers of Node ${process.version}: fix or unset npm_config_nodedir.`);
}

/** Fetch first. */
export function buildLocally() {
  const folder = existsSync(join(root, 'binding.gyp')) ? root : folderFor('local');
  const env = { ...COMPILERS, npm_config_nodedir: nodeDir() };
  return nodeGyp(folder, '', env, native.folder);
}
