import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFailed, onTestFinished } from 'vitest';

const PROGRAM = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));

/** Runs `keylane` with no KAFKA_* or KEYLANE_* variables but these. Its output grows as it is written. */
export function command(args, env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(KAFKA|KEYLANE)_/.test(name));
  const child = spawn(process.execPath, [PROGRAM, ...args], { env: { ...Object.fromEntries(inherited), ...env } });
  const run = { child, stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (run[name] += text));
  run.ended = new Promise((resolve) => child.on('close', (status) => resolve(Object.assign(run, { status }))));
  onTestFailed(() => console.log(run.stderr, run.stdout));
  onTestFinished(async () => {
    child.kill('SIGTERM');
    await run.ended;
  });
  return run;
}
