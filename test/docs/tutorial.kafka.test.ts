import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { WorkerHandle } from '../../src/harness/worker-handle.js';
import { blocksOf, proseOf } from '../support/doc-blocks.js';
import { readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

const PAGE = 'docs/learning/tutorial.md';
const PACKAGE = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const WORKER_COMMAND = /^((?:\w+=\S+ )*)node (\S+) node_modules\/\.bin\/keylane run\n$/;

/**
 * `npx` must not look for a package elsewhere. The traffic's pauses end when the test makes the file `hurry`, and its
 * 150th lasts until then, so that the traffic outlasts the deploy on any machine.
 */
const STAND_INS = `
npx() { node "node_modules/.bin/$1" "\${@:2}"; }
sleep() { until [ -e hurry ]; do command sleep "$@"; if ((++pauses < 150)); then break; fi; done; }
`;

/** Follows the page block by block, in a folder and on topics of the test's own. */
class Reader {
  unread = blocksOf(PAGE);
  #s;
  #functions = STAND_INS;

  constructor(s) {
    this.#s = s;
  }

  /** The page's next block, which must hold `expected`. So a block that is added or moved fails the test. */
  next(expected) {
    const { code, line } = this.unread.shift();
    expect(code, `${PAGE}:${line}`).toContain(expected);
    return code
      .replace(/(?<=--topic |_TOPICS?=|keylane-topic:)orders/g, this.#s.topic)
      .replace(/(?<=KAFKA_GROUP_ID=).*/, this.#s.group);
  }

  /** Keeps the next block for all later commands, as a terminal would. */
  define(expected) {
    this.#functions += this.next(expected);
  }

  /** Runs the next block in bash, and resolves with its output. */
  async run(expected, env = {}) {
    const { dir } = this.#s;
    const shell = spawn('bash', ['-e', '-o', 'pipefail', '-c', this.#functions + this.next(expected)], {
      cwd: dir,
      // Without its optimising compiler, a tool that runs for a second takes much less CPU.
      env: { PATH: process.env.PATH, HOME: dir, JAVA_TOOL_OPTIONS: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC', ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    });
    onTestFinished(() => void (shell.exitCode ?? shell.signalCode ?? process.kill(-shell.pid, 'SIGKILL')));
    const [stdout, stderr, [status]] = await Promise.all([text(shell.stdout), text(shell.stderr), once(shell, 'exit')]);
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  }

  /** Starts a worker as the command says, but on a free port. */
  start(command) {
    const [, variables, nodeArg] = WORKER_COMMAND.exec(command);
    const env = Object.fromEntries([...variables.matchAll(/(\w+)=(\S+)/g)].map(([, name, value]) => [name, value]));
    if (env.KEYLANE_HTTP_ADDRESS) env.KEYLANE_HTTP_ADDRESS = env.KEYLANE_HTTP_ADDRESS.replace(/\d+$/, '0');
    const worker = new WorkerHandle(env, { nodeArgs: [nodeArg], cwd: this.#s.dir });
    this.#s.workers.push(Object.assign(worker, { name: env.KEYLANE_RELEASE }));
    return worker;
  }
}

/** What the first two blocks leave behind. They compile and download, so test/package covers the install. */
function install({ dir, servers }) {
  mkdirSync(join(dir, 'node_modules/.bin'), { recursive: true });
  symlinkSync(root, join(dir, 'keylane'));
  symlinkSync(root, join(dir, 'node_modules/keylane'));
  symlinkSync(join(root, PACKAGE.bin.keylane), join(dir, 'node_modules/.bin/keylane'));
  writeFileSync(join(dir, 'package.json'), '{ "name": "shop" }');
  writeFileSync(join(dir, '.env'), `KAFKA_BOOTSTRAP_SERVERS=${servers}\n`);
}

/** Waits for a log message that the page tells its reader to wait for. */
function logged(worker, message) {
  expect(proseOf(PAGE)).toContain(`\`${message}\``);
  return until(message, () => worker.logs.some(({ msg }) => msg.startsWith(message)));
}

const statusOf = async (worker) => (await worker.get('/status')).json();
const linesOf = (output) => output.split('\n').slice(0, -1);

test('the tutorial retries, dead-letters, and goes through a deploy with no loss and no repeat', async () => {
  const s = await scenario({ partitions: 6, create: false });
  const deadTopic = `${s.topic}-dead`;
  onTestFinished(
    async () => void (await Promise.allSettled([s.topic, deadTopic].map((t) => s.cluster.deleteTopic(t)))),
  );
  const file = join(s.dir, 'shipped.txt');
  const shipped = () => (existsSync(file) ? linesOf(readFileSync(file, 'utf8')) : []);
  const page = new Reader(s);

  page.next(`npm install ~/keylane/keylane-${PACKAGE.version}.tgz`);
  page.next('kafka -- start > .env');
  install(s);
  page.define('send()');
  await page.run('--create');
  writeFileSync(join(s.dir, 'handler.ts'), page.next('defineHandler'));
  await page.run('KEYLANE_HANDLER=handler.ts');
  const startV1 = page.next('KEYLANE_RELEASE=v1');
  const first = page.start(startV1);

  // A retry holds up its own key, and no other.
  await logged(first, 'Partitions assigned: 6');
  await page.run('refusals');
  await until('three orders, and two failures', () => shipped().length >= 3 && first.events('record-failed')[1]);
  expect(shipped()).toEqual(linesOf(page.next('attempt=3')));
  expect(first.events('record-failed').map(({ error }) => error.message)).toEqual(
    Array(2).fill('the warehouse is busy'),
  );

  // A bad order blocks its key until there is a dead-letter topic.
  await page.run('"quantity":0');
  await until('a stuck record', async () => (await statusOf(first)).reason === 'stuck_record');
  expect(await page.run('keylane status', { KEYLANE_HTTP_ADDRESS: new URL(await first.url()).host })).toContain(
    'PermanentError',
  );
  expect(shipped()).toHaveLength(3);
  await page.run('KEYLANE_DEAD_LETTER_TOPIC');
  expect(await first.stop('SIGINT')).toBe(0);
  const v1 = page.start(startV1);
  await until('the order behind the dead letter', () => shipped()[3]);
  expect(shipped().slice(3)).toEqual(['5 ann attempt=1 v1']);
  const deadLetter = await page.run('ConsoleConsumer');
  for (const header of linesOf(page.next('keylane-error'))) expect(deadLetter).toContain(header);

  // The deploy. The rest of the traffic comes at once, so that v1 is stopped with records running and more waiting.
  const traffic = page.run('done | send');
  traffic.catch(() => {}); // It is awaited below.
  await until('the traffic', () => shipped()[4]);
  const v2 = page.start(page.next('KEYLANE_RELEASE=v2'));
  await logged(v2, 'Partitions assigned: 3');
  writeFileSync(join(s.dir, 'hurry'), '');
  await until('v1 to be busy', () => statusOf(v1).then(({ running, backlog }) => running > 0 && backlog > 50));
  expect(await v1.stop('SIGINT')).toBe(0);
  const shippedAtStop = shipped().length;
  await traffic;
  await s.caughtUp();
  expect(await v2.stop('SIGINT')).toBe(0);
  expect(await page.run('uniq -d')).toBe(page.next('shipped twice: 0'));
  page.next('kafka -- stop');
  expect(page.unread).toEqual([]);

  // Against Kafka's own log: every order but the dead letter shipped once, in its customer's order.
  const log = await readTopic(s, s.topic, 6);
  const partitionOf = (customer) => log.find(({ key }) => String(key) === customer).partition;
  expect(partitionOf('eve'), 'the order that passed the retry').toBe(partitionOf('ann'));
  const sent = log.map(({ key, value }) => `${JSON.parse(value).id} ${key}`);
  const done = shipped().map((line) => line.split(' ', 2).join(' '));
  const byCustomer = (orders) => orders.toSorted((a, b) => a.split(' ')[1].localeCompare(b.split(' ')[1]));
  expect(byCustomer(done)).toEqual(byCustomer(sent.filter((order) => order !== '4 ann')));
  expect((await readTopic(s, deadTopic)).map(({ key, value }) => `${key} ${value}`)).toEqual([
    'ann {"id":4,"quantity":0}',
  ]);
  const customersAfterStop = new Set(done.slice(shippedAtStop).map((order) => order.split(' ')[1]));
  const lastOfV1 = shipped().findLast((line) => line.endsWith('v1'));
  expect(customersAfterStop, 'v2 took over a key in mid-backlog').toContain(lastOfV1.split(' ')[1]);
});
