import kafkajs from 'kafkajs';
import { decompressFrame } from 'lz4-napi';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS, runPeer } from '../programs/peer.js';

const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = kafkajs;

CompressionCodecs[CompressionTypes.LZ4] = () => ({ decompress: (frame: Buffer) => decompressFrame(frame) });

await runPeer(async (job, handle) => {
  const kafka = new Kafka({ brokers: job.bootstrap.split(','), logLevel: logLevel.ERROR });
  const consumer = kafka.consumer({ groupId: job.group, maxWaitTimeInMs: FETCH_WAIT_MS });
  await consumer.connect();
  await consumer.subscribe({ topics: [job.topic], fromBeginning: true });
  await consumer.run({
    autoCommitInterval: COMMIT_INTERVAL_MS,
    partitionsConsumedConcurrently: job.ranges.length,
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
