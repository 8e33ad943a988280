import kafkajs from 'kafkajs';
import { readJob, type SinkJob } from '../job.js';
import { Counter } from '../programs/counter.js';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS } from '../programs/peer.js';
import { applyFromPool } from '../programs/services/apply.js';
import { openPool } from '../programs/services/pool.js';

const job = readJob<SinkJob>();
const counter = new Counter();
const pool = openPool(1);
const kafka = new kafkajs.Kafka({ brokers: job.bootstrap.split(','), logLevel: kafkajs.logLevel.ERROR });
const consumer = kafka.consumer({ groupId: job.group, maxWaitTimeInMs: FETCH_WAIT_MS });
await consumer.connect();
await consumer.subscribe({ topics: [job.topic], fromBeginning: true });
await consumer.run({
  autoCommitInterval: COMMIT_INTERVAL_MS,
  partitionsConsumedConcurrently: job.partitions,
  eachBatch: async ({ batch }) => {
    counter.start();
    await applyFromPool(pool, batch.messages);
    counter.finish(batch.messages.length);
  },
});
process.on('SIGTERM', () => void consumer.disconnect().then(() => process.exit(0)));
