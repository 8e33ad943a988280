import { KafkaClient } from 'kafka-crab-js';
import { runSender } from '../programs/sender.js';

await runSender(({ bootstrap, topic, inFlight }) => {
  const client = new KafkaClient({ brokers: bootstrap, logLevel: 'error', diagnostics: false });
  const configuration = { acks: 'all', 'linger.ms': inFlight > 1 ? 1 : 0, 'socket.nagle.disable': true };
  const producer = client.createProducer({ configuration });
  return {
    send: (key, payload) => producer.send({ topic, messages: [{ key, payload }] }),
    close: () => producer.flush(),
  };
});
