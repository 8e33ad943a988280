/** An HTTP server, and a consumer whose handler runs on the same thread. */
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as Consumer from '../../../src/consumer/index.js';
import { compute } from '../../compute.js';
import { readJob, type ServingJob } from '../../job.js';
import { Counter } from '../counter.js';
import { load } from './helpers.js';

const { bootstrap, group, topic, port, waitMs, steps } = readJob<ServingJob>();
const { createConsumer } = await load<typeof Consumer>('consumer');
const counter = new Counter();
const server = createServer((_request, response) => response.end('ok')).listen(port, '127.0.0.1');
const consumer = createConsumer({
  kafka: { 'bootstrap.servers': bootstrap, 'group.id': group },
  topics: [topic],
  async handler() {
    counter.start();
    await sleep(waitMs);
    // The result is kept, so that the compiler cannot drop the work.
    counter.tally.checksum ^= compute(steps);
    counter.finish(1);
  },
});
process.once('SIGTERM', () => void consumer.stop());
await consumer.start();
await consumer.closed;
server.close();
