import { promisify } from 'node:util';
import { rdkafka } from '../../src/kafka/addon.js';
import { runSender } from '../programs/sender.js';

await runSender(async ({ bootstrap, topic, inFlight }) => {
  const producer = new rdkafka.Producer({
    'bootstrap.servers': bootstrap,
    'enable.idempotence': true,
    'linger.ms': inFlight > 1 ? 1 : 0,
    'socket.nagle.disable': true,
    dr_cb: true,
  });
  await promisify(producer.connect.bind(producer))({ topic });
  producer.setPollInterval(1);
  producer.on('delivery-report', (error, { opaque }) => (opaque as (error: unknown) => void)(error));
  return {
    send: (key, value) =>
      new Promise<void>((resolve, reject) => {
        producer.produce(topic, null, value, key, null, (error?: Error) => (error ? reject(error) : resolve()));
      }),
    close: () => new Promise((resolve) => producer.disconnect(resolve)),
  };
});
