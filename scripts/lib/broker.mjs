// One Apache Kafka node in KRaft mode, on loopback. All its state lies in one folder.
import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from './ports.mjs';
import { root, run, unlessDone } from './shell.mjs';
import { ensure, FOR_KAFKA } from './system.mjs';

const JARS = join(root, '.cache/kafka-jars');
const CLASSPATH = ['-cp', join(JARS, '*')];
const START_TIMEOUT_MS = 180_000;

/** The broker of `npm run kafka`. */
export const SHARED_BROKER = join(root, '.cache/kafka');

export function ensureJars() {
  ensure(FOR_KAFKA);
  const pom = join(root, 'scripts/kafka/pom.xml');
  unlessDone(join(JARS, '.keylane-resolved'), [readFileSync(pom)], 'Fetching Apache Kafka', () => {
    rmSync(JARS, { recursive: true, force: true });
    run('mvn', ['--batch-mode', '--file', pom, 'dependency:copy-dependencies', `-DoutputDirectory=${JARS}`]);
  });
}

/**
 * The arguments for `java` that run one of Kafka's command-line tools.
 * @param {string} mainClass
 * @param {string[]} args
 */
export function toolArgs(mainClass, args) {
  return [
    '-XX:TieredStopAtLevel=1',
    '-XX:+UseSerialGC',
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    ...CLASSPATH,
    mainClass,
    ...args,
  ];
}

/**
 * @param {string} mainClass
 * @param {string[]} args
 */
export async function runTool(mainClass, args) {
  return (await promisify(execFile)('java', toolArgs(mainClass, args))).stdout;
}

export function newClusterId() {
  return Buffer.from(randomUUID().replaceAll('-', ''), 'hex').toString('base64url');
}

/**
 * The process id of the folder's broker, if it runs. Its command line is checked, because ids are used again.
 * @param {string} dir
 */
export function brokerPid(dir) {
  try {
    const pid = readFileSync(join(dir, 'pid'), 'utf8');
    return run('ps', ['-ww', '-o', 'args=', '-p', pid]).includes(join(dir, 'server.properties'))
      ? Number(pid)
      : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Starts the folder's broker unless it runs, with the data and the ports that it had. Returns its address when it is ready.
 * @param {string} dir
 * @param {(defaults: Record<string, string | number | boolean>) => Record<string, string | number | boolean>} [configure]
 * @param {object} [options]
 * @param {string[]} [options.formatArgs] More for `kafka-storage format`, such as SCRAM users.
 * @param {string} [options.clusterId] For a node that is one of several.
 * @param {boolean} [options.optimise] Java's optimising compiler pays off in a benchmark. In a test it only takes the cores.
 */
export async function startBroker(dir, configure = () => ({}), options = {}) {
  const { formatArgs = [], clusterId, optimise = dir === SHARED_BROKER } = options;
  const properties = join(dir, 'server.properties');
  const logFile = join(dir, 'broker.log');
  if (brokerPid(dir) === undefined) {
    ensureJars();
    if (!isFormatted(dir)) await format(dir, configure, formatArgs, clusterId);
    const log = openSync(logFile, 'w');
    const jvm = [clusterId === undefined ? '-Xmx1g' : '-Xmx512m', ...(optimise ? [] : ['-XX:TieredStopAtLevel=1'])];
    const args = [...jvm, '-XX:+UseSerialGC', ...CLASSPATH, 'kafka.Kafka', properties];
    const broker = spawn('java', args, { detached: true, stdio: ['ignore', log, log] });
    await once(broker, 'spawn');
    writeFileSync(join(dir, 'pid'), String(broker.pid));
    broker.unref();
    closeSync(log);
  }
  for (
    const deadline = Date.now() + START_TIMEOUT_MS;
    !readFileSync(logFile, 'utf8').includes('Kafka Server started');
  ) {
    if (brokerPid(dir) === undefined || Date.now() > deadline) {
      const log = readFileSync(logFile, 'utf8');
      const from = log.includes(' ERROR ') ? log.indexOf(' ERROR ') : -3000;
      throw new Error(`Kafka did not start. From ${logFile}:\n${log.slice(from).slice(0, 3000)}`);
    }
    await sleep(200);
  }
  return readFileSync(join(dir, 'address'), 'utf8');
}

/**
 * @param {string} dir
 * @param {{ keepData?: boolean }} [options] With `keepData` it shuts down cleanly, and can be started again.
 */
export async function stopBroker(dir, { keepData = false } = {}) {
  const pid = brokerPid(dir);
  if (pid !== undefined) process.kill(pid, keepData ? 'SIGTERM' : 'SIGKILL');
  while (brokerPid(dir) !== undefined) await sleep(100);
  if (!keepData) rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
}

/**
 * A folder that was copied names the original's data, which a second broker would ruin.
 * @param {string} dir
 */
function isFormatted(dir) {
  if (!existsSync(join(dir, 'address'))) return false;
  return readFileSync(join(dir, 'server.properties'), 'utf8').includes(`log.dirs=${join(dir, 'data')}\n`);
}

/**
 * @param {string} dir
 * @param {NonNullable<Parameters<typeof startBroker>[1]>} configure
 * @param {string[]} formatArgs
 */
async function format(dir, configure, formatArgs, clusterId = newClusterId()) {
  const address = `127.0.0.1:${await freePort()}`;
  const controller = `127.0.0.1:${await freePort()}`;
  const defaults = {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'controller.quorum.voters': `1@${controller}`,
    'controller.listener.names': 'CONTROLLER',
    'inter.broker.listener.name': 'PLAINTEXT',
    listeners: `PLAINTEXT://${address},CONTROLLER://${controller}`,
    'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT',
    'log.dirs': join(dir, 'data'),
    'auto.create.topics.enable': false,
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 2,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 1,
    'log.cleaner.backoff.ms': 1000,
    'log.cleaner.dedupe.buffer.size': 16 * 2 ** 20,
    'log.index.size.max.bytes': 2 ** 20,
    'log.segment.delete.delay.ms': 1000,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'group.consumer.min.session.timeout.ms': 1000,
    'group.consumer.min.heartbeat.interval.ms': 100,
    // librdkafka gives a heartbeat only one interval to be answered, and then drops the connection.
    'group.consumer.heartbeat.interval.ms': 1500,
  };
  const properties = join(dir, 'server.properties');
  rmSync(join(dir, 'data'), { recursive: true, force: true });
  mkdirSync(dir, { recursive: true });
  const settings = { ...defaults, ...configure(defaults) };
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(properties, lines.join(''));
  await runTool('kafka.tools.StorageTool', [
    'format',
    `--cluster-id=${clusterId}`,
    '--config',
    properties,
    ...formatArgs,
  ]);
  writeFileSync(join(dir, 'address'), address);
}
