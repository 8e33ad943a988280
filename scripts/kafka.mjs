import { SHARED_BROKER, startBroker, stopBroker } from './lib/broker.mjs';
import { main } from './lib/shell.mjs';

await main(async () => {
  const command = process.argv[2];
  if (command === 'start') console.log(`KAFKA_BOOTSTRAP_SERVERS=${await startBroker(SHARED_BROKER)}`);
  else if (command === 'stop') await stopBroker(SHARED_BROKER);
  else throw new Error('Usage: npm run kafka -- start|stop. Stopping deletes its topics.');
});
