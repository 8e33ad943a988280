/** Keylane inside a program, with the handler on the thread that polls. */
import { createConsumer } from '../../src/consumer/index.js';
import { readJob } from '../job.js';
import handler from './keylane.js';

const { bootstrap, group, topic } = readJob();
const consumer = createConsumer({
  kafka: { 'bootstrap.servers': bootstrap, 'group.id': group },
  topics: [topic],
  handler,
});
process.once('SIGTERM', () => void consumer.stop());
await consumer.start();
await consumer.closed;
