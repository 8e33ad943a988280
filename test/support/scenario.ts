import { randomUUID } from 'node:crypto';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inject, onTestFailed, onTestFinished } from 'vitest';
import { runTool } from '../../scripts/lib/broker.mjs';
import { checkHistory, wholeLogs } from '../../src/harness/checker.js';
import { HistoryFile } from '../../src/harness/history.js';
import { recorderEnv } from '../../src/harness/recorder.js';
import { Traffic } from '../../src/harness/traffic.js';
import { PATIENCE_MS, until } from './until.js';
import { WorkerHandle } from '../../src/harness/worker-handle.js';
import { Cluster } from '../../src/kafka/cluster.js';
import { partitionsOf } from '../../src/protocol/partitions.js';
import { SPELL } from '../../src/protocol/spelling.js';
import { withAdmin } from './admin.js';

export { noFaults } from '../../src/harness/checker.js';
export { until };

export const PROTOCOLS = inject('protocols') ?? ['cooperative', 'eager', 'consumer'];
/** For a topic whose records have old timestamps, which the broker would delete at its next check. */
export const KEPT = { 'retention.ms': '-1' };
/** The soak runs the tests again, with their long variants. */
export const LONG = inject('long') === true;
/** For a long test that the protocol matters little to. */
export const USUAL_PROTOCOLS = LONG ? PROTOCOLS : ['cooperative'];
export const SESSION_MS = 6000;
/** So that the test's own client soon gives up on a broker that is frozen. */
const IMPATIENT = {
  'socket.timeout.ms': '3000',
  'request.timeout.ms': '2000',
  'topic.metadata.refresh.interval.ms': '1000',
  'reconnect.backoff.max.ms': '500',
};
/** Workers run their handler on the caller's thread, of which there is one, and which cannot be killed. */
export const EMBEDDED = inject('embedded') === true;
/** A setting as this run's workers name it. */
export const spell = SPELL[EMBEDDED ? 'option' : 'variable'];
export const spellPattern = (name) => spell(name).replace(/[[\].]/g, '\\$&');
/** Node's arguments for a worker that tries runs, however slow its handler is. */
export const ALWAYS_RUNS = ['--import', new URL('../fixtures/always-runs.mjs', import.meta.url).href];
const PROGRAM = EMBEDDED ? join(import.meta.dirname, 'embedded-worker.mjs') : undefined;
const TOOLS = new URL('./handler-tools.mjs', import.meta.url).href;

/** A topic, a group and a history of its own for the running test. Everything is removed when the test ends. */
export async function scenario({ partitions = 1, config = {}, create = true, ...options } = {}) {
  const made = new Scenario(partitions, options);
  onTestFailed(() => made.dump());
  onTestFinished(() => made.close());
  if (create && !options.topic) await made.createTopic(made.topic, partitions, config);
  if (options.protocol === 'consumer') await made.shortenSession();
  return made;
}

class Scenario {
  topic = `t-${randomUUID().slice(0, 8)}`;
  group = `g-${this.topic}`;
  dir = mkdtempSync(join(tmpdir(), 'keylane-test-'));
  history = new HistoryFile(join(this.dir, 'history'));
  workers = [];
  #properties;
  #oldClients = [];
  #topics = [];
  #traffic = [];
  #produced = 0;
  #watching;
  #closed = false;

  /**
   * `protocol` also gives the group a short session. `properties` are for the test's own client. `brokers` are those of
   * brokers.ts, and `topic` is one that exists.
   */
  constructor(partitions, { brokers, servers = brokers?.servers ?? inject('servers'), protocol, topic, properties }) {
    this.topic = topic ?? this.topic;
    this.servers = servers;
    this.workerServers = brokers?.linkedServers ?? servers;
    this.protocol = protocol;
    this.partitions = partitionsOf(this.topic, partitions);
    this.#properties = {
      'bootstrap.servers': servers,
      'batch.size': '65536',
      ...(brokers && IMPATIENT),
      ...properties,
    };
    this.cluster = new Cluster(this.#properties);
  }

  async createTopic(topic, partitions = 1, config = {}) {
    await this.cluster.createTopic(topic, partitions, config);
    this.#topics.push(topic);
    return topic;
  }

  async addPartitions(total) {
    await this.cluster.addPartitions(this.topic, total);
    this.partitions = partitionsOf(this.topic, total);
    // A client that has written to the topic remembers its old size.
    this.#oldClients.push(this.cluster);
    this.cluster = new Cluster(this.#properties);
  }

  /** Deletes the first partition's records below this offset, as retention would. */
  trim(offset, topic = this.topic) {
    const partitions = [{ partition: 0, offset: String(offset) }];
    return withAdmin(this.servers, async (admin) => {
      // KafkaJS deletes only in a topic whose leaders it has looked up.
      await admin.fetchTopicOffsets(topic);
      await admin.deleteTopicRecords({ topic, partitions });
    });
  }

  shortenSession() {
    const entity = ['--entity-type', 'groups', '--entity-name', this.group];
    const config = ['--alter', '--add-config', `consumer.session.timeout.ms=${SESSION_MS}`];
    return runTool('kafka.admin.ConfigCommand', ['--bootstrap-server', this.servers, ...entity, ...config]);
  }

  /** `make(index)` may override any field of a record. */
  produce(count, { keys = 100, bytes = 20, make = () => ({}) } = {}) {
    const record = this.#maker(keys, bytes, make);
    return this.cluster.produceAll(
      (function* () {
        for (let i = 0; i < count; i++) yield record(i);
      })(),
    );
  }

  traffic(perSecond, { keys = 100, bytes = 20, make = () => ({}), most = 5_000_000 } = {}) {
    const traffic = new Traffic(this.cluster, perSecond, most, this.#maker(keys, bytes, make));
    this.#traffic.push(traffic);
    return traffic;
  }

  /**
   * Starts a real worker. `handle`, `setup` and the hooks are copied into it as text, and get handler-tools.mjs as one
   * more argument. Pass values to them in `args`.
   */
  worker({ env = {}, args = {}, nodeArgs, cwd, program = PROGRAM, ...parts } = {}) {
    const name = `m${this.workers.length}`;
    const file = join(this.dir, `${name}.mjs`);
    const source = Object.entries(parts).map(([part, code]) => `${part}: ${code}`);
    const call = `build(${JSON.stringify(this.dir)}, ${JSON.stringify(args)}, { ${source.join(',\n')} })`;
    writeFileSync(file, `import { build } from '${TOOLS}';\nexport default ${call};\n`);
    const worker = new WorkerHandle(
      {
        KAFKA_BOOTSTRAP_SERVERS: this.workerServers,
        KAFKA_GROUP_ID: this.group,
        KEYLANE_TOPICS: this.topic,
        KEYLANE_HANDLER: file,
        KEYLANE_WORKERS: '1',
        KEYLANE_COMMIT_INTERVAL: '200ms',
        ...protocolEnv(this.protocol),
        ...recorderEnv(this.history, name),
        ...env,
      },
      { nodeArgs, cwd, program },
    );
    worker.name = name;
    void worker.exited.then(() => this.#closed || this.history.append({ type: 'died', member: name }));
    this.workers.push(worker);
    this.#watching ??= this.#watchCommits();
    return worker;
  }

  /** A signal reaches one thread, and on a busy machine the others run on until that one gets its turn. */
  freeze(worker) {
    worker.signal('SIGSTOP');
    const tasks = `/proc/${worker.pid}/task`;
    const runs = (task) => /^State:\s+[RSD]/m.test(readFileSync(`${tasks}/${task}/status`, 'utf8'));
    const anyRuns = () => {
      try {
        return readdirSync(tasks).some(runs);
      } catch {
        // A thread has ended in between.
        return existsSync(tasks);
      }
    };
    while (anyRuns());
    this.history.append({ type: 'frozen', member: worker.name });
  }

  open(gate) {
    writeFileSync(join(this.dir, `gate-${gate}`), '');
  }

  shut(gate) {
    rmSync(join(this.dir, `gate-${gate}`));
  }

  notes() {
    const file = join(this.dir, 'notes');
    const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
    return lines.map((line) => JSON.parse(line));
  }

  /** The history's events of one type that have these fields. */
  events(type, fields = {}) {
    const wanted = Object.entries({ type, ...fields });
    return this.history.read().filter((event) => wanted.every(([name, value]) => event[name] === value));
  }

  /** The numbers of the partitions that a worker's hooks say it has. */
  owned(worker) {
    const owned = new Set();
    for (const { type, member, partitions = [] } of this.history.read()) {
      if (member === worker.name)
        for (const { partition } of partitions) owned[type === 'assigned' ? 'add' : 'delete'](partition);
    }
    return [...owned].sort((a, b) => a - b);
  }

  /** Waits until these workers share all the partitions evenly. */
  settled(...workers) {
    return until(`${workers.map(({ name }) => name)} to share the partitions`, () => {
      const shares = workers.map((worker) => this.owned(worker));
      const sizes = shares.map((share) => share.length);
      const all = this.partitions.length;
      return (
        shares.flat().length === all &&
        new Set(shares.flat()).size === all &&
        Math.max(...sizes) - Math.min(...sizes) <= 1
      );
    });
  }

  commits() {
    return until('the coordinator', () => this.cluster.committed(this.group, this.partitions).catch(() => false));
  }

  async committed() {
    return (await this.commits()).map(({ offset }) => offset);
  }

  ends() {
    return until('the log ends', () => this.cluster.offsets(this.partitions).catch(() => false));
  }

  /** Waits until the commits stand at the log ends. */
  async caughtUp(timeoutMs = PATIENCE_MS) {
    const ends = await this.ends();
    const atEnds = async () => (await this.committed()).every((offset, i) => offset === ends[i]);
    await until(`the commits to reach ${ends}`, atEnds, timeoutMs);
  }

  /** The checker's findings, the first few of each kind. By default every offset up to the log ends must have run. */
  async faults(expected, most = 10) {
    const faults = checkHistory(this.history.read(), expected ?? wholeLogs(this.partitions, await this.ends()));
    return Object.fromEntries(Object.entries(faults).map(([kind, found]) => [kind, found.slice(0, most)]));
  }

  dump() {
    for (const { name, output, status } of this.workers.slice(-6)) {
      console.log(
        `--- ${name} (${status ?? 'running'})\n${output
          .slice(-25)
          .map((line) => line.slice(0, 700))
          .join('\n')}`,
      );
    }
  }

  async close() {
    this.#closed = true;
    await Promise.allSettled([
      ...this.workers.map((worker) => worker.stop('SIGKILL')),
      ...this.#traffic.map((each) => each.stop()),
    ]);
    await this.#watching;
    if (this.servers === inject('servers'))
      await Promise.allSettled(this.#topics.map((topic) => this.cluster.deleteTopic(topic)));
    for (const client of [...this.#oldClients, this.cluster]) client.close();
    this.history.close();
    rmSync(this.dir, { recursive: true, force: true });
  }

  #maker(keys, bytes, make) {
    const value = Buffer.alloc(bytes, 'x');
    return (i) => ({ topic: this.topic, key: `k${this.#produced++ % keys}`, value, ...make(i) });
  }

  async #watchCommits() {
    const seen = new Map();
    while (!this.#closed) {
      const commits = await this.cluster.committed(this.group, this.partitions).catch(() => []);
      for (const { topic, partition, offset, metadata } of commits) {
        if (offset < 0 || seen.get(partition) === `${offset} ${metadata}`) continue;
        seen.set(partition, `${offset} ${metadata}`);
        this.history.append({ type: 'commit', topic, partition, offset, metadata });
      }
      await sleep(100);
    }
  }
}

function protocolEnv(protocol) {
  const classic = { KAFKA_SESSION_TIMEOUT_MS: String(SESSION_MS), KAFKA_HEARTBEAT_INTERVAL_MS: '300' };
  if (protocol === 'consumer')
    return { KAFKA_GROUP_PROTOCOL: 'consumer', KEYLANE_OWNERSHIP_LEASE: `${(2 * SESSION_MS) / 3}ms` };
  if (protocol === 'eager') return { ...classic, KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'range' };
  return protocol ? classic : {};
}
