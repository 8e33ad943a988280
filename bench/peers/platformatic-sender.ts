import { Producer } from '@platformatic/kafka';
import { runSender } from '../programs/sender.js';

await runSender(({ bootstrap, topic }) => {
  const producer = new Producer({ clientId: 'bench', bootstrapBrokers: bootstrap.split(','), acks: -1 });
  return { send: (key, value) => producer.send({ messages: [{ topic, key, value }] }), close: () => producer.close() };
});
