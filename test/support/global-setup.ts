import { brokerPid, SHARED_BROKER, startBroker, stopBroker } from '../../scripts/lib/broker.mjs';
import { Cluster } from '../../src/kafka/cluster.js';

/** Uses the broker in TEST_KAFKA_BOOTSTRAP_SERVERS, or that of `npm run kafka`, which it stops only if it started it. */
export default async function setup(project) {
  const given = process.env.TEST_KAFKA_BOOTSTRAP_SERVERS;
  const ours = !given && brokerPid(SHARED_BROKER) === undefined;
  const servers = given || (await startBroker(SHARED_BROKER, undefined, { optimise: false }));
  const cluster = new Cluster({ 'bootstrap.servers': servers });
  try {
    await cluster.topics();
  } catch (cause) {
    throw new Error(`No Kafka broker answers at ${servers}`, { cause });
  } finally {
    cluster.close();
  }
  project.provide('servers', servers);
  return () => (ours ? stopBroker(SHARED_BROKER) : undefined);
}
