// Runs the node-gyp that npm brings, so that compiling need not wait for any package.
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { root, runAsync } from '../lib/shell.mjs';

/**
 * node-gyp builds beside binding.gyp, so any other build than a clone's own gets a folder that looks like the top.
 * @param {string} name
 */
export function folderFor(name) {
  const folder = join(root, 'build/targets', name);
  const description = existsSync(join(root, 'binding.gyp')) ? 'binding.gyp' : 'dist/binding.gyp';
  cpSync(join(root, description), join(folder, 'binding.gyp'));
  for (const link of ['native', 'scripts', '.cache']) {
    if (!existsSync(join(folder, link))) symlinkSync(join('../../..', link), join(folder, link));
  }
  return folder;
}

/**
 * Builds what is out of date, and copies the results to `binaries`.
 * @param {string} folder
 * @param {string} args What follows `node-gyp configure build`.
 * @param {NodeJS.ProcessEnv} env
 * @param {string} binaries
 */
export async function nodeGyp(folder, args, env, binaries) {
  const call = `node-gyp configure build --jobs=max --loglevel=error ${args}`;
  await runAsync('npm', ['exec', '--call', call], { cwd: folder, env: { ...process.env, ...env } });
  const built = join(folder, 'build/Release');
  mkdirSync(binaries, { recursive: true });
  for (const name of readdirSync(built).filter((each) => /\.(node|so\.1)$/.test(each))) {
    // By a rename, because a process may have the old file open, and pnpm shares it with other projects.
    cpSync(join(built, name), join(binaries, `${name}.new`));
    renameSync(join(binaries, `${name}.new`), join(binaries, name));
  }
}
