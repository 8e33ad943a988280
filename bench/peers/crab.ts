import { KafkaClient, type Message } from 'kafka-crab-js';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS, runPeer } from '../programs/peer.js';

await runPeer(async (job, handle) => {
  const client = new KafkaClient({ brokers: job.bootstrap, logLevel: 'error', diagnostics: false });
  const options = {
    groupId: job.group,
    enableAutoCommit: true,
    configuration: {
      'auto.offset.reset': 'earliest',
      'auto.commit.interval.ms': COMMIT_INTERVAL_MS,
      'fetch.wait.max.ms': FETCH_WAIT_MS,
      'fetch.queue.backoff.ms': 10,
      'socket.nagle.disable': true,
      'check.crcs': true,
    },
  };
  const name = job.header;
  const take = ({ partition, offset, key, payload, headers }: Message): Promise<void> | void =>
    handle(partition, offset, key as Buffer, payload, name ? headers?.[name] : undefined);

  if (job.work.kind === 'latency') {
    // A batch would hold records back until it is full, or its time is up.
    const consumer = client.createConsumer(options);
    await consumer.subscribe(job.topic);
    void (async () => {
      for (let message = await consumer.recv(); message; message = await consumer.recv()) void take(message);
    })();
    return () => consumer.disconnect();
  }

  const { consumer, stream } = client.createWebStreamConsumer({ ...options, batchSize: 4096, batchTimeout: 2 });
  await consumer.subscribe(job.topic);
  const reader = stream.getReader();
  void (async () => {
    for (let batch = await reader.read(); !batch.done; batch = await reader.read()) {
      for (const message of batch.value) {
        const running = take(message);
        if (running) await running;
      }
    }
  })();
  return () => reader.cancel().then(() => consumer.disconnect());
});
