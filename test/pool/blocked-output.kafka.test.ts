import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../scripts/lib/ports.mjs';
import { root } from '../../scripts/lib/shell.mjs';
import { Scrape } from '../../src/harness/worker-handle.js';
import { scenario, until } from '../support/scenario.js';
import { project } from '../support/service.js';

const RUN = [join(root, 'dist/src/cli/main.js'), 'run'];
const linesOf = (text) => text.match(/^\{.*\}$/gm).map((line) => JSON.parse(line));

/** A process whose output nobody reads, until `read` is called. */
async function start(s, files, command, env = {}) {
  project(s.dir, files);
  const address = `127.0.0.1:${await freePort()}`;
  const child = spawn(command[0], command.slice(1), {
    cwd: s.dir,
    env: {
      PATH: process.env.PATH,
      KAFKA_BOOTSTRAP_SERVERS: s.servers,
      KAFKA_GROUP_ID: s.group,
      KEYLANE_TOPICS: s.topic,
      KEYLANE_HANDLER: 'h.mjs',
      KEYLANE_WORKERS: '1',
      KEYLANE_COMMIT_INTERVAL: '100ms',
      KEYLANE_HTTP_ADDRESS: address,
      ...env,
    },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const get = async (path) => (await fetch(`http://${address}${path}`, { signal: AbortSignal.timeout(20_000) })).text();
  return {
    child,
    exited: once(child, 'exit').then(([code, signal]) => code ?? signal),
    read: async () => Buffer.concat(await child.stdout.toArray()).toString(),
    phase: async () => JSON.parse(await get('/status')).phase,
    dropped: async () => new Scrape(await get('/metrics')).sum('keylane_log_lines_dropped_total'),
  };
}

/** It writes until it has to wait, after a child process has made the output block. */
const FLOOD = `import { execFileSync } from 'node:child_process';
  import { writeFileSync } from 'node:fs';
  export default ({ offset }) => {
    if (offset === 0) return;
    execFileSync('true', { stdio: 'inherit' });
    writeFileSync('flooding', String(process.pid));
    console.log('x'.repeat(5_000_000));
  };`;
const HURRIED = { KEYLANE_SHUTDOWN_TIMEOUT: '6s', KEYLANE_DRAIN_TIMEOUT: '1s' };
const flooding = async (s) => {
  const file = join(s.dir, 'flooding');
  return until('the flood', () => existsSync(file) && Number(readFileSync(file, 'utf8')));
};

test('with a full stdout, a worker answers, and at SIGTERM commits, leaves and exits 0', async () => {
  const s = await scenario();
  await s.produce(2, { keys: 1 });
  const env = { ...HURRIED, KEYLANE_COMMIT_INTERVAL: '1h' };
  const { child, exited, phase } = await start(s, { 'h.mjs': FLOOD }, [process.execPath, ...RUN], env);
  await flooding(s);
  child.kill('SIGTERM');
  await until('the stop to show', async () => (await phase()) === 'stopping');
  expect(await exited).toBe(0);
  expect(await s.committed()).toEqual([1]);
  await s.cluster.deleteGroup(s.group);
});

test.runIf(process.platform === 'linux')(
  'a worker goes on in a terminal that is stopped, and stops cleanly when that closes',
  async () => {
    const s = await scenario();
    await s.produce(1);
    const files = {
      'h.mjs': `import { writeFileSync } from 'node:fs';
        export default {
          handle({ offset }, { attempt }) { if (offset > 0 && attempt === 1) throw new Error('for a line in the log'); },
          teardown: () => (console.log('to nobody'), writeFileSync('torn-down', '')),
        };`,
      'exit.cjs': `if (require('node:worker_threads').isMainThread)
        process.on('exit', (status) => require('node:fs').writeFileSync('status-' + status, ''));`,
    };
    const line = `exec ${process.execPath} -r ./exit.cjs ${RUN.join(' ')}`;
    const { child, read, phase } = await start(s, files, ['script', '-qc', line, '/dev/null']);
    void read();
    await s.caughtUp();
    child.stdin.write('\x13');
    await s.produce(5);
    await s.caughtUp(30_000);
    expect(await phase()).toBe('running');
    child.kill('SIGKILL');
    await until('the exit', () => existsSync(join(s.dir, 'status-0')));
    expect(existsSync(join(s.dir, 'torn-down'))).toBe(true);
    await s.cluster.deleteGroup(s.group);
  },
);

test('with stdout closed, a worker goes on, and counts the lines', async () => {
  const s = await scenario();
  await s.produce(50);
  const files = { 'h.mjs': `export default () => console.log('seen');` };
  const { child, exited, dropped } = await start(s, files, [process.execPath, ...RUN]);
  child.stdout.destroy();
  await s.caughtUp();
  expect(await dropped()).toBeGreaterThan(50);
  child.kill('SIGTERM');
  expect(await exited).toBe(0);
});

test("a service's unread lines are bounded and counted, and the newest arrive at its exit", async () => {
  const s = await scenario();
  await s.produce(200, { keys: 1 });
  const main = `import { createConsumer } from 'keylane/consumer';
    const consumer = createConsumer({
      kafka: { 'bootstrap.servers': '${s.servers}', 'group.id': '${s.group}' },
      topics: ['${s.topic}'],
      httpAddress: process.env.KEYLANE_HTTP_ADDRESS,
      handler: (_, { log }) => log.info({ event: 'seen' }, 'x'.repeat(100_000)),
    });
    process.once('SIGTERM', () => consumer.stop().then(() => (console.error('exiting'), process.exit(0))));
    consumer.start();`;
  const { child, exited, read, dropped } = await start(s, { 'main.mjs': main }, [process.execPath, 'main.mjs']);
  await s.caughtUp(30_000);
  const counted = await dropped();
  child.kill('SIGTERM');
  await once(child.stderr, 'data');
  const lines = linesOf(await read());
  expect(await exited).toBe(0);
  const seen = lines.filter(({ event }) => event === 'seen');
  expect(seen.length).toBeLessThan(100);
  expect(seen.at(-1).offset).toBe(199);
  expect(counted).toBeGreaterThanOrEqual(200 - seen.length);
  expect(lines.find(({ event }) => event === 'log-lines-dropped').lines).toBeGreaterThanOrEqual(counted);
  expect(lines.at(-1).event).toBe('stopped');
});

test("where a supervisor has replaced the streams' write, as PM2 does, every thread's lines go there", async () => {
  const s = await scenario();
  await s.produce(1);
  const files = {
    'h.mjs': `export default (_, { log, attempt }) => {
      log.info({ event: 'handled' }), console.log('out'), console.error('err');
      if (attempt === 1) process.exit();
    };`,
    'supervisor.mjs': `import { createWriteStream } from 'node:fs';
      for (const name of ['stdout', 'stderr']) {
        const file = createWriteStream(name);
        process[name].write = (data, encoding, done) => void file.write(data.toString(), encoding, done);
      }
      await import('${RUN[0]}');`,
  };
  const { child, exited, read } = await start(s, files, [process.execPath, 'supervisor.mjs', 'run']);
  const unseen = read();
  await s.caughtUp();
  child.kill('SIGINT');
  expect(await exited).toBe(0);
  const [out, err] = ['stdout', 'stderr'].map((name) => readFileSync(join(s.dir, name), 'utf8'));
  expect([await unseen, out.match(/^out$/gm), err]).toEqual(['', ['out', 'out'], 'err\nerr\n']);
  const events = linesOf(out).map(({ event }) => event);
  expect(events.filter((event) => event === 'handled')).toHaveLength(2);
  expect(events).toContain('started');
  expect(events.at(-1)).toBe('stopped');
});
