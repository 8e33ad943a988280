// Several Apache Kafka nodes on loopback, each a broker and a controller, in the folders 1, 2, 3... of one folder.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { newClusterId, startBroker, stopBroker } from './broker.mjs';
import { freePort } from './ports.mjs';
import { root } from './shell.mjs';

/** @typedef {Record<string, string | number | boolean>} Settings */

/** The cluster of `npm run kafka -- start --brokers 3`. */
export const SHARED_CLUSTER = join(root, '.cache/kafka-cluster');

/** @param {string} dir */
const nodesOf = (dir) => (existsSync(dir) ? readdirSync(dir).map((id) => join(dir, id)) : []);

/**
 * Starts the nodes that do not run, with the data and the ports that they had. Returns their addresses, by node id from 1.
 * @param {string} dir
 * @param {number} count
 * @param {(settings: Settings, id: number) => Settings} [configure]
 */
export async function startCluster(dir, count, configure = () => ({})) {
  const existing = nodesOf(dir);
  if (existing.length > 0 && existing.length !== count) {
    throw new Error(`A cluster of ${existing.length} exists already. End it with: npm run kafka -- stop`);
  }
  const ids = Array.from({ length: count }, (_, index) => index + 1);
  const controllers = await Promise.all(ids.map(async () => `127.0.0.1:${await freePort()}`));
  const replicas = Math.min(3, count);
  const clusterId = newClusterId();
  const starting = ids.map((id) =>
    startBroker(
      join(dir, String(id)),
      (defaults) => {
        const settings = {
          ...defaults,
          'node.id': id,
          'controller.quorum.voters': controllers.map((address, index) => `${index + 1}@${address}`).join(','),
          listeners: String(defaults.listeners).replace(/CONTROLLER:.*/, `CONTROLLER://${controllers[id - 1]}`),
          'default.replication.factor': replicas,
          'offsets.topic.replication.factor': replicas,
          'transaction.state.log.replication.factor': replicas,
          'min.insync.replicas': replicas - 1,
        };
        return { ...settings, ...configure(settings, id) };
      },
      { clusterId },
    ),
  );
  // No node is left starting behind the back of whoever cleans up.
  await Promise.allSettled(starting);
  return Promise.all(starting);
}

/**
 * Starts one node of a cluster again.
 * @param {string} dir
 * @param {number} id
 */
export function startNode(dir, id) {
  const node = join(dir, String(id));
  const [, clusterId] = /^cluster\.id=(.*)$/m.exec(readFileSync(join(node, 'data/meta.properties'), 'utf8')) ?? [];
  return startBroker(node, undefined, { clusterId });
}

/** @param {string} dir */
export async function stopCluster(dir) {
  await Promise.all(nodesOf(dir).map((node) => stopBroker(node)));
  rmSync(dir, { recursive: true, force: true });
}
