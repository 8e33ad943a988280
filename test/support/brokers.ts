import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { brokerPid, runTool, stopBroker } from '../../scripts/lib/broker.mjs';
import { freePort } from '../../scripts/lib/ports.mjs';
import { startCluster, startNode, stopCluster } from '../../scripts/lib/cluster.mjs';
import { until } from './until.js';
import { rdkafka } from '../../src/kafka/addon.js';
import { Cluster } from '../../src/kafka/cluster.js';
import { untilCoordinator, withAdmin } from './admin.js';
import { openLink } from './link.js';

export const BROKER_IDS = [1, 2, 3];
export const OFFSETS_TOPIC = '__consumer_offsets';
export const TRANSACTIONS_TOPIC = '__transaction_state';

/**
 * Three Apache Kafka nodes with replication 3, to be killed, frozen, restarted and cut off. Workers reach them through
 * links that can be cut (`linkedServers`), and the test's own clients directly (`servers`). One broker coordinates
 * every group.
 */
export async function startBrokers(settings = {}) {
  const brokers = new Brokers();
  try {
    await brokers.start(settings);
  } catch (error) {
    await brokers.stop();
    throw error;
  }
  return brokers;
}

class Brokers {
  #dir = mkdtempSync(join(tmpdir(), 'keylane-cluster-'));
  #nodes = join(this.#dir, 'nodes');
  #links = [];
  #addresses = [];
  /** Brokers that are frozen or down. */
  #away = new Set();

  get servers() {
    return this.#addresses.filter((_, index) => !this.#away.has(index + 1)).join(',');
  }

  get linkedServers() {
    return this.#links.map(({ address }) => address).join(',');
  }

  async start(settings) {
    this.#links = await Promise.all(BROKER_IDS.map(openLink));
    for (const link of this.#links) link.targetPort = await freePort();
    this.#addresses = await startCluster(this.#nodes, BROKER_IDS.length, (defaults, id) => {
      const { address, targetPort } = this.#links[id - 1];
      return {
        listeners: `${defaults.listeners},LINKED://127.0.0.1:${targetPort}`,
        'advertised.listeners': `${defaults.listeners},LINKED://${address}`,
        'listener.security.protocol.map': `${defaults['listener.security.protocol.map']},LINKED:PLAINTEXT`,
        'offsets.topic.num.partitions': 1,
        'unclean.leader.election.interval.ms': 1000,
        // Leaders move only when a test moves them.
        'auto.leader.rebalance.enable': false,
        ...settings,
      };
    });
    await untilCoordinator(this.servers);
  }

  /** A new client, which knows nothing of brokers that are away or of topics that were. */
  async withClient(use) {
    const client = new Cluster({ 'bootstrap.servers': this.servers });
    try {
      return await use(client);
    } finally {
      client.close();
    }
  }

  async stop() {
    for (const link of this.#links) link.close();
    await stopCluster(this.#nodes);
    rmSync(this.#dir, { recursive: true, force: true });
  }

  async kill(id) {
    this.#signal(id, 'SIGKILL');
    await until(`broker ${id} to die`, () => this.#pid(id) === undefined);
  }

  freeze(id) {
    this.#signal(id, 'SIGSTOP');
  }

  /** As in a rolling restart: it hands over its partitions first. */
  shutDown(id) {
    this.#away.add(id);
    return stopBroker(join(this.#nodes, String(id)), { keepData: true });
  }

  /** Only for workers: it stays in the cluster. */
  cut(id) {
    this.#links[id - 1].cut();
  }

  /** Lets `hold` keep back the requests of workers that connect from now on. */
  holdRequests(hold) {
    for (const link of this.#links) link.hold = hold;
  }

  /** Undoes whichever of those was done to it. */
  async heal(id) {
    this.#links[id - 1].heal();
    if (!this.#away.has(id)) return;
    if (this.#pid(id) === undefined) await startNode(this.#nodes, id);
    else this.#signal(id, 'SIGCONT');
    this.#away.delete(id);
  }

  async healAll() {
    await Promise.all(BROKER_IDS.map((id) => this.heal(id)));
    await this.untilInSync();
  }

  /** Waits until each broker says that every replica is in sync. */
  async untilInSync() {
    const inSync = ({ brokers, topics }) =>
      brokers.length === BROKER_IDS.length &&
      topics.every(({ partitions }) => partitions.every(({ isrs, replicas }) => isrs.length === replicas.length));
    for (const address of this.#addresses) {
      await until('all replicas to be in sync', () => metadataOf(address).then(inSync, () => false));
    }
  }

  /** A topic's partitions in order, each with its `leader`, `replicas` and `isrs`. */
  describe(topic) {
    return until(`the metadata of ${topic}`, async () => {
      const metadata = await metadataOf(this.servers).catch(() => undefined);
      return metadata?.topics.find(({ name }) => name === topic)?.partitions.sort((a, b) => a.id - b.id);
    });
  }

  async leaders(topic) {
    return (await this.describe(topic)).map(({ leader }) => leader);
  }

  async coordinator() {
    return (await this.leaders(OFFSETS_TOPIC))[0];
  }

  /** `replicas` has a list of brokers for each partition, its leader first. */
  async createTopic(topic, replicas, config = {}) {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }));
    const replicaAssignment = replicas.map((ids, partition) => ({ partition, replicas: ids }));
    const topics = [{ topic, replicaAssignment, configEntries }];
    await withAdmin(this.servers, (admin) => admin.createTopics({ topics, waitForLeaders: false, timeout: 30_000 }));
    // A client that asks a broker which has not heard of it yet takes it for missing.
    for (const address of this.servers.split(',')) {
      await until(`${address} to know ${topic}`, async () =>
        (await metadataOf(address).catch(() => undefined))?.topics.some(({ name }) => name === topic),
      );
    }
    await until(`leaders for ${topic}`, async () => (await this.leaders(topic)).every((leader) => leader > 0));
  }

  /** Takes each of these partitions off its leader, which elects another, and then copies it back there. */
  async moveLeaders(partitions) {
    const before = [];
    for (const { topic, partition } of partitions) before.push((await this.leaders(topic))[partition]);
    const others = before.map((leader) => BROKER_IDS.filter((id) => id !== leader));
    await this.#reassign(partitions, others);
    await this.#reassign(
      partitions,
      others.map((ids, i) => [...ids, before[i]]),
    );
  }

  async #reassign(partitions, replicas) {
    const file = join(this.#dir, 'reassignment.json');
    const plan = partitions.map(({ topic, partition }, i) => ({ topic, partition, replicas: replicas[i] }));
    writeFileSync(file, JSON.stringify({ version: 1, partitions: plan }));
    const args = ['--bootstrap-server', this.servers, '--execute', '--reassignment-json-file', file];
    await runTool('org.apache.kafka.tools.reassign.ReassignPartitionsCommand', args);
    for (const { topic, partition, replicas: wanted } of plan) {
      await until(`${topic}:${partition} to be on ${wanted}`, async () => {
        const { replicas: present, isrs } = (await this.describe(topic))[partition];
        return present.length === wanted.length && wanted.every((id) => isrs.includes(id));
      });
    }
  }

  #pid(id) {
    return brokerPid(join(this.#nodes, String(id)));
  }

  #signal(id, signal) {
    this.#away.add(id);
    process.kill(this.#pid(id), signal);
  }
}

/** By a new client, which has no stale connection to a broker that is away. */
function metadataOf(servers) {
  const client = new rdkafka.Producer({ 'bootstrap.servers': servers, log_level: 0 });
  return new Promise((resolve, reject) =>
    client.connect({ allTopics: true, timeout: 3000 }, (error, metadata) =>
      error ? reject(error) : client.disconnect(() => resolve(metadata)),
    ),
  );
}
