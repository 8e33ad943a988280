import { execFile, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

export const root = resolve(import.meta.dirname, '../..');

/**
 * @param {string} folder
 * @param {RegExp} pattern
 */
export function filesIn(folder, pattern) {
  const names = readdirSync(folder).filter((name) => pattern.test(name));
  return names.sort().map((name) => join(folder, name));
}

/**
 * Runs a command, and shows its output only if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} [options]
 */
export function run(command, args, options = {}) {
  const result = spawnSync(command, args, { cwd: root, maxBuffer: 2 ** 28, ...options, encoding: 'utf8' });
  if (result.status === 0) return result.stdout;
  const output = result.error?.message ?? `${result.stdout}${result.stderr}`.slice(-8000);
  throw new Error(`${command} ${args.join(' ')} failed:\n${output}`);
}

/**
 * As `run`, while other things go on.
 * @param {string} command
 * @param {string[]} args
 * @param {{ cwd?: string, env?: NodeJS.ProcessEnv }} [options]
 * @returns {Promise<string>}
 */
export function runAsync(command, args, options = {}) {
  return new Promise((done, fail) =>
    execFile(command, args, { cwd: root, maxBuffer: 2 ** 28, ...options }, (error, stdout, stderr) => {
      if (!error) return done(stdout);
      fail(new Error(`${command} ${args.join(' ')} failed:\n${`${stdout}${stderr}`.slice(-8000) || error.message}`));
    }),
  );
}

/**
 * @param {string} command
 * @param {string[]} args
 * @param {string} [input]
 */
export function succeeds(command, args, input) {
  return spawnSync(command, args, { input }).status === 0;
}

/**
 * Does a step unless it was last done with the same inputs. The stamp lies among the step's results, and goes with them.
 * @param {string} stampFile
 * @param {(string | Buffer)[]} inputs
 * @param {string} doing
 * @param {() => void} step
 */
export function unlessDone(stampFile, inputs, doing, step) {
  const stamp = outdated(stampFile, inputs);
  if (!stamp) return;
  console.error(doing);
  step();
  stamp();
}

/**
 * @param {string} stampFile
 * @param {(string | Buffer)[]} inputs
 * @param {() => Promise<unknown>} step
 */
export async function unlessDoneAsync(stampFile, inputs, step) {
  const stamp = outdated(stampFile, inputs);
  if (!stamp) return;
  await step();
  stamp();
}

/**
 * If the stamp is of other inputs, it removes it, and returns what writes the new one.
 * @param {string} stampFile
 * @param {(string | Buffer)[]} inputs
 */
function outdated(stampFile, inputs) {
  const stamp = inputs.reduce((hash, input) => hash.update(input), createHash('sha256')).digest('hex');
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return undefined;
  rmSync(stampFile, { force: true });
  return () => {
    mkdirSync(dirname(stampFile), { recursive: true });
    writeFileSync(stampFile, stamp);
  };
}

/** @param {() => void | Promise<void>} script */
export async function main(script) {
  try {
    await script();
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  }
}
