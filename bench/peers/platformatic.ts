import { Consumer } from '@platformatic/kafka';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS, runPeer } from '../programs/peer.js';

await runPeer(async (job, handle) => {
  const consumer = new Consumer({
    clientId: 'bench',
    groupId: job.group,
    bootstrapBrokers: job.bootstrap.split(','),
    autocommit: COMMIT_INTERVAL_MS,
    maxWaitTime: FETCH_WAIT_MS,
    maxBytes: 2 ** 20,
  });
  const stream = await consumer.consume({ topics: [job.topic], mode: 'committed', fallbackMode: 'earliest' });
  const name = job.header ? Buffer.from(job.header) : undefined;
  stream.on('data', ({ partition, offset, key, value, headers }) => {
    const running = handle(partition, Number(offset), key, value, name && headerOf(headers, name));
    if (!running) return;
    stream.pause();
    void running.then(() => stream.resume());
  });
  return async () => {
    await stream.close();
    await consumer.close();
  };
});

/** The names are Buffers, which a Map cannot look up. */
function headerOf(headers: Map<Buffer, Buffer>, name: Buffer): Buffer | undefined {
  for (const [key, value] of headers) if (key.length === name.length && key.equals(name)) return value;
  return undefined;
}
