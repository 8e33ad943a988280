import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { root, run } from '../scripts/lib/shell.mjs';
import { rdkafka } from '../src/kafka/addon.js';
import { foreignVersions } from './foreign.js';
import type { Rig } from './measure.js';
import { isPeer, type ContenderName } from './rows.js';

const PACKAGES: Partial<Record<ContenderName, string[]>> = {
  kafkajs: ['kafkajs', 'lz4-napi'],
  platformatic: ['@platformatic/kafka'],
  crab: ['kafka-crab-js'],
  confluent: ['@confluentinc/kafka-javascript'],
};

export function describeMachine(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${availableParallelism()} cores of ${cpus()[0].model}, ${memory}, ${type()} ${release()} ${process.arch}`;
}

export function versionsOf(
  contenders: readonly ContenderName[],
  { otherCheckout, node, peersNode }: Rig,
  localBroker: boolean,
): Record<string, string> {
  const peers = contenders.flatMap((name) => PACKAGES[name] ?? []);
  return {
    Keylane: checkoutVersion(root),
    ...(otherCheckout && { 'other checkout': checkoutVersion(otherCheckout) }),
    'Keylane on Node': node.version,
    ...(contenders.some(isPeer) && { 'the Node peers on Node': peersNode.version }),
    'Apache Kafka': localBroker ? kafkaVersion() : 'of unknown version',
    librdkafka: rdkafka.librdkafkaVersion,
    'node-rdkafka': versionAt(join(root, 'binaries/node-rdkafka')),
    ...Object.fromEntries(peers.map((name) => [name, versionAt(join(root, 'bench/node_modules', name))])),
    ...foreignVersions(contenders),
  };
}

function versionAt(folder: string): string {
  return (JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as { version: string }).version;
}

function checkoutVersion(folder: string): string {
  if (!existsSync(join(folder, '.git'))) return versionAt(folder);
  return `${versionAt(folder)} (${run('git', ['describe', '--always', '--dirty'], { cwd: folder }).trim()})`;
}

function kafkaVersion(): string {
  const jars = readdirSync(join(root, '.cache/kafka-jars'));
  return jars.flatMap((jar) => /^kafka_[\d.]+-(.+)\.jar$/.exec(jar)?.[1] ?? []).join();
}
