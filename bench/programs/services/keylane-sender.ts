import type * as Keylane from '../../../src/producer/index.js';
import { runSender } from '../sender.js';
import { load } from './helpers.js';

const { createProducer } = await load<typeof Keylane>('producer');

await runSender(({ bootstrap, topic }) => {
  const producer = createProducer({ kafka: { 'bootstrap.servers': bootstrap } });
  return { send: (key, value) => producer.send({ topic, key, value }), close: () => producer.close() };
});
