import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

export const root = resolve(import.meta.dirname, '../..');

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
  const stamp = inputs.reduce((hash, input) => hash.update(input), createHash('sha256')).digest('hex');
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return stamp;
  console.error(doing);
  rmSync(stampFile, { force: true });
  step();
  mkdirSync(dirname(stampFile), { recursive: true });
  writeFileSync(stampFile, stamp);
  return stamp;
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
