import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { scenario, until } from '../support/scenario.js';

const LINES = 600;
/** More than a pipe holds, to each stream. */
const WRITE = `for (let i = 0; i < ${LINES}; i++) {
  console.log('out', i, 'x'.repeat(1000));
  process.stderr.write(Buffer.from('err ' + i + ' ' + 'x'.repeat(1000) + '\\n'));
}`;

/** A worker whose output is read slowly. `ended` resolves when all of it has been. */
function slowlyRead(s, source, env) {
  writeFileSync(join(s.dir, 'h.mjs'), source);
  const child = spawn(process.execPath, [join(root, 'dist/src/cli/main.js'), 'run'], {
    env: {
      KAFKA_BOOTSTRAP_SERVERS: s.servers,
      KAFKA_GROUP_ID: s.group,
      KEYLANE_TOPICS: s.topic,
      KEYLANE_HANDLER: join(s.dir, 'h.mjs'),
      KEYLANE_WORKERS: '1',
      KEYLANE_HTTP_ADDRESS: 'off',
      ...env,
    },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const text = { stdout: '', stderr: '' };
  const read = async (name) => {
    for await (const chunk of child[name]) await sleep(20, (text[name] += chunk));
  };
  return { child, text, ended: Promise.all([read('stdout'), read('stderr')]) };
}

const numbers = (text, prefix) => [...text.matchAll(new RegExp(`^${prefix} (\\d+) x{1000}$`, 'gm'))].map(([, i]) => +i);
const inHandle = (end) =>
  `export default { teardown() {}, async handle(_, context) { if (context.attempt > 1) return; ${WRITE}; ${end} } }`;
const HURRIED = { KEYLANE_SHUTDOWN_TIMEOUT: '2s', KEYLANE_DRAIN_TIMEOUT: '100ms' };

test.for([
  ['setup throws', `export default { handle() {}, setup() { ${WRITE}; throw new Error('no') } }`, 'cannot-start'],
  ['an error is uncaught', inHandle('await new Promise(() => Promise.reject(new Error()))'), 'thread-died'],
  ['the thread exits', inHandle('process.exit(3)'), 'thread-died'],
  ['the thread is killed', inHandle('for (;;);'), 'thread-died', { KEYLANE_HANDLER_TIMEOUT: '1500ms' }],
  [
    'the heap runs out',
    inHandle('for (const kept = []; ; ) kept.push(new Array(10_000).fill(0))'),
    'thread-died',
    { KEYLANE_WORKER_HEAP_BYTES: '48MiB' },
  ],
  ['the worker is stopped', `export default { handle() {}, teardown() { ${WRITE} } }`, 'started'],
  ['a stop runs out of time', inHandle(`context.log.info('spinning'); for (;;);`), 'spinning', HURRIED],
])('all that a handler wrote reaches a slow reader when %s', async ([, source, sign, env]) => {
  const s = await scenario();
  await s.produce(1);
  const { child, text, ended } = slowlyRead(s, source, env);
  await until(sign, () => text.stdout.includes(`"${sign}"`));
  child.kill('SIGTERM');
  await ended;
  expect(numbers(text.stdout, 'out')).toEqual([...Array(LINES).keys()]);
  expect(numbers(text.stderr, 'err')).toEqual([...Array(LINES).keys()]);
});

test('long lines that several threads write to a full pipe stay whole', async () => {
  const s = await scenario();
  const source = `export default { handle() {}, setup({ log, workerIndex }) {
    const msg = String(workerIndex).repeat(100_000);
    for (let i = 0; i < 5; i++) log.info(msg), console.log(JSON.stringify({ msg }));
  } }`;
  const { child, text, ended } = slowlyRead(s, source, { KEYLANE_WORKERS: '3' });
  await until('the start', () => text.stdout.includes('"started"'));
  child.kill('SIGTERM');
  await ended;
  const lines = text.stdout.trimEnd().split('\n');
  expect(lines.filter((line) => /^(\d)\1{99999}$/.test(JSON.parse(line).msg))).toHaveLength(30);
});
