// Runs compilers on every core, and skips what is up to date.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { runAsync } from '../lib/shell.mjs';

let freeCores = availableParallelism();
/** @type {(() => void)[]} */
const waiting = [];

/** @param {(string | Buffer)[]} inputs */
const digest = (inputs) => inputs.reduce((hash, input) => hash.update(input), createHash('sha256')).digest('hex');

/**
 * @param {string} folder
 * @param {RegExp} pattern
 */
export function filesIn(folder, pattern) {
  const names = readdirSync(folder).filter((name) => pattern.test(name));
  return names.sort().map((name) => join(folder, name));
}

/** @param {string[]} files */
export const contentOf = (files) => digest(files.map((file) => readFileSync(file)));

/**
 * Returns the path of what the command makes. That is named by a hash, so a file that exists is up to date.
 * @param {string} stem
 * @param {string[]} command
 * @param {string[]} inputs All that the result depends on, beside the command.
 */
export async function make(stem, command, inputs) {
  const [, name, extension] = /^(.*)(\.\w+)$/.exec(stem) ?? [];
  const path = `${name}-${digest([...command, ...inputs]).slice(0, 16)}${extension}`;
  if (existsSync(path)) return path;
  if (freeCores > 0) freeCores--;
  else await new Promise((resolve) => waiting.push(() => resolve(undefined)));
  try {
    mkdirSync(dirname(path), { recursive: true });
    const unfinished = `${name}-unfinished${extension}`;
    await runAsync(command[0], [...command.slice(1), '-o', unfinished]);
    renameSync(unfinished, path);
    return path;
  } finally {
    const next = waiting.shift();
    if (next) next();
    else freeCores++;
  }
}
