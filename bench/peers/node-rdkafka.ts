import { promisify } from 'node:util';
import type { Message } from '../../binaries/node-rdkafka/index.js';
import { rdkafka } from '../../src/kafka/addon.js';
import { COMMIT_INTERVAL_MS, FETCH_WAIT_MS, runPeer } from '../programs/peer.js';

await runPeer(async (job, handle) => {
  const consumer = new rdkafka.KafkaConsumer(
    {
      'bootstrap.servers': job.bootstrap,
      'group.id': job.group,
      'auto.commit.interval.ms': COMMIT_INTERVAL_MS,
      'fetch.wait.max.ms': FETCH_WAIT_MS,
      'fetch.queue.backoff.ms': 10,
      'socket.nagle.disable': true,
      'check.crcs': true,
    },
    { 'auto.offset.reset': 'earliest' },
  );
  await promisify(consumer.connect.bind(consumer))({});
  consumer.subscribe([job.topic]);
  const name = job.header;
  const take = ({ partition, offset, key, value, headers }: Message): Promise<void> | void =>
    handle(
      partition,
      offset,
      key as Buffer,
      value as Buffer,
      name ? (headers?.findLast((one) => name in one)?.[name] as Buffer) : undefined,
    );
  const disconnect = (): Promise<unknown> => new Promise((resolve) => consumer.disconnect(resolve));

  if (job.work.kind === 'latency') {
    // consume(1000) would hold records back until it has them all.
    consumer.setDefaultConsumeTimeout(FETCH_WAIT_MS);
    consumer.setDefaultConsumeLoopTimeoutDelay(0);
    consumer.on('data', take).consume();
    return disconnect;
  }

  // The last batch is not full, and waits this long.
  consumer.setDefaultConsumeTimeout(5);
  const consume = (): Promise<Message[]> =>
    new Promise((resolve, reject) =>
      consumer.consume(1000, (error, messages) => (error ? reject(error) : resolve(messages))),
    );
  let stopping = false;
  const loop = (async () => {
    while (!stopping) {
      for (const message of await consume()) {
        const running = take(message);
        if (running) await running;
      }
    }
  })();
  return () => {
    stopping = true;
    return loop.then(disconnect);
  };
});
