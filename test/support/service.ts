import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFailed, onTestFinished } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { writeFiles } from '../package/project.js';

/** Makes a folder a project with Keylane and these other packages of the checkout's. */
export function project(dir, files, packages = []) {
  mkdirSync(join(dir, 'node_modules'), { recursive: true });
  symlinkSync(root, join(dir, 'node_modules/keylane'));
  for (const name of packages) {
    const folder = name === 'node-rdkafka' ? 'binaries' : 'node_modules';
    symlinkSync(join(root, folder, name), join(dir, 'node_modules', name));
  }
  writeFiles(dir, files);
}

/** A program of the user's own. `lines` are those of its output that are JSON. */
export function service(cwd, args, env = {}) {
  const child = spawn(process.execPath, args, { cwd, env: { ...process.env, ...env } });
  const running = {
    output: '',
    child,
    exited: once(child, 'close').then(([code, signal]) => code ?? signal),
    get lines() {
      return (running.output.match(/^\{.*\}\n/gm) ?? []).map((line) => JSON.parse(line));
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (running.output += chunk));
  onTestFailed(() => console.log(running.output.slice(-6000)));
  onTestFinished(() => void child.kill('SIGKILL'));
  return running;
}
