/** The builds of Node on which contenders run. */
import { existsSync, rmSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { root, run, unlessDoneAsync } from '../scripts/lib/shell.mjs';
import { folderFor, nodeGyp } from '../scripts/native/gyp.mjs';
import { fetchSource, PINNED } from '../scripts/native/sources.mjs';

export const PEERS_NODE = '24';
export const PINNED_NODES = Object.keys(PINNED.nodes).map((name) => name.replace('node-', ''));
/** In a checkout. */
export const BINARIES = join('binaries', `${process.platform}-${process.arch}`);

export interface NodeBuild {
  program: string;
  version: string;
  abi: string;
}

export const OWN_NODE: NodeBuild = {
  program: process.execPath,
  version: process.versions.node,
  abi: process.versions.modules,
};

/** Fetches that Node, and compiles node-rdkafka's binding for it. Keylane's own addon fits every Node. */
export async function prepareNode(major: string): Promise<NodeBuild> {
  if (process.arch !== 'x64') {
    if (OWN_NODE.version.startsWith(`${major}.`)) return OWN_NODE;
    throw new Error(`The pinned builds of Node are for x64: on ${process.arch}, run the benchmark with Node ${major}.`);
  }
  const name = `node-${major}`;
  const folder = await fetchSource(name, PINNED.nodes[name]);
  const program = join(folder, 'bin/node');
  const abi = run(program, ['-p', 'process.versions.modules']).trim();
  const node = { program, version: PINNED.nodes[name].version, abi };
  // The set-up has built that one.
  if (abi === OWN_NODE.abi) return node;

  const stamp = join(folder, '.keylane-binding');
  if (!existsSync(bindingOf(root, node))) rmSync(stamp, { force: true });
  await unlessDoneAsync(stamp, [JSON.stringify(PINNED.libraries)], () => {
    console.error(`Compiling node-rdkafka for Node ${major}`);
    // Relative, because gyp splits a path at its spaces.
    const args = `binding --built_addon=../../../../${BINARIES}/keylane.node`;
    return nodeGyp(folderFor(`bench-${name}`), args, { npm_config_nodedir: folder }, join(root, BINARIES));
  });
  return node;
}

export function bindingOf(checkout: string, { abi }: NodeBuild): string {
  return join(checkout, BINARIES, `node-rdkafka-${abi}.node`);
}

/** For npm to run on that Node. */
export function envWith({ program }: NodeBuild): NodeJS.ProcessEnv {
  return { ...process.env, PATH: `${dirname(program)}${delimiter}${process.env.PATH}` };
}
