// The binaries for this machine and this Node, by the system's compilers.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { root, succeeds } from '../lib/shell.mjs';
import { abiOf, buildBinaries } from './recipe.mjs';
import { copyShared, fetchLibraries } from './sources.mjs';

const BINARIES = join(root, 'binaries');

/**
 * @param {string} variable
 * @param {string} fallback
 */
function compilerOf(variable, fallback) {
  const command = (process.env[variable]?.trim() || fallback).split(/\s+/);
  if (!succeeds(command[0], [...command.slice(1), '--version'])) {
    throw new Error(
      `Building needs a C and a C++ compiler, and ${command[0]} does not run. Install g++ or clang, or set ${variable}.`,
    );
  }
  return command;
}

/** All that TypeScript needs of the native code. */
export async function fetchAll() {
  await fetchLibraries();
  copyShared(BINARIES);
}

/** Fetch first. */
export async function buildLocally() {
  const node = join(process.env.npm_config_nodedir ?? resolve(process.execPath, '../..'), 'include/node');
  if (!existsSync(join(node, 'node_api.h'))) {
    throw new Error(`Node's headers are not in ${node}: set npm_config_nodedir to the folder that holds include/node.`);
  }
  if (abiOf(node) !== process.versions.modules) {
    throw new Error(
      `The headers in ${node} are not those of Node ${process.version}: unset npm_config_nodedir, or mend it.`,
    );
  }
  const [cc, cxx] = [compilerOf('CC', 'cc'), compilerOf('CXX', 'c++')];
  const has = (/** @type {string} */ header) => succeeds(cc[0], [...cc.slice(1), '-E', '-'], `#include <${header}>`);
  await buildBinaries({
    platform: `${process.platform}-${process.arch}`,
    cc,
    cxx,
    nodes: [node],
    features: ['curl/curl.h', 'sasl/sasl.h'].filter(has).join(),
    cold: '-O0',
    objects: join(root, 'build/objects/local'),
    binaries: BINARIES,
  });
}
