import { parseArgs } from 'node:util';
import { SHARED_BROKER, startBroker, stopBroker } from './lib/broker.mjs';
import { SHARED_CLUSTER, startCluster, stopCluster } from './lib/cluster.mjs';
import { main } from './lib/shell.mjs';

const USAGE = 'Usage: npm run kafka -- start [--brokers 3] | stop. Stopping deletes all topics.';

await main(async () => {
  const { positionals, values } = parseArgs({
    allowPositionals: true,
    options: { brokers: { type: 'string', default: '1' } },
  });
  if (!/^[1-9]$/.test(values.brokers)) throw new Error(`--brokers ${values.brokers} is not from 1 to 9. ${USAGE}`);
  const brokers = Number(values.brokers);
  const command = positionals.join(' ');
  if (command === 'start') {
    const servers = brokers === 1 ? [await startBroker(SHARED_BROKER)] : await startCluster(SHARED_CLUSTER, brokers);
    console.log(`KAFKA_BOOTSTRAP_SERVERS=${servers.join(',')}`);
  } else if (command === 'stop') {
    await Promise.all([stopBroker(SHARED_BROKER), stopCluster(SHARED_CLUSTER)]);
  } else {
    throw new Error(USAGE);
  }
});
