import confluent from '@confluentinc/kafka-javascript';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS, runPeer } from '../programs/peer.js';

await runPeer(async (job, handle) => {
  const consumer = new confluent.KafkaJS.Kafka().consumer({
    'bootstrap.servers': job.bootstrap,
    'group.id': job.group,
    'auto.offset.reset': 'earliest',
    'auto.commit.interval.ms': COMMIT_INTERVAL_MS,
    'fetch.wait.max.ms': FETCH_WAIT_MS,
    'fetch.queue.backoff.ms': 10,
    'socket.nagle.disable': true,
    'check.crcs': true,
    'js.consumer.max.batch.size': -1,
  });
  await consumer.connect();
  await consumer.subscribe({ topics: [job.topic] });
  await consumer.run({
    eachBatch: async ({ batch }) => {
      for (const { offset, key, value, headers } of batch.messages) {
        const header = job.header ? (headers?.[job.header] as Buffer) : undefined;
        const running = handle(batch.partition, Number(offset), key as Buffer, value as Buffer, header);
        if (running) await running;
      }
    },
  });
  return () => consumer.disconnect();
});
