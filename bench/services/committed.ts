/** A topic as a reader with `read_committed` sees it. */
import { promisify } from 'node:util';
import { rdkafka } from '../../src/kafka/addon.js';
import { partitionsOf } from '../../src/protocol/partitions.js';
import type { TopicLayout, Topics } from '../topics.js';

export interface Keyed {
  key?: Uint8Array | string | null;
  value?: Uint8Array | null;
}

/** Yields what it has read from the start: until `live` aborts, or without that to the end. It joins no group. */
export async function* readCommitted(topics: Topics, layout: TopicLayout, live?: AbortSignal): AsyncGenerator<Keyed[]> {
  const topic = topics.nameOf(layout);
  const consumer = new rdkafka.KafkaConsumer(
    {
      'bootstrap.servers': topics.bootstrap,
      'group.id': topic,
      'enable.auto.commit': false,
      'isolation.level': 'read_committed',
      'enable.partition.eof': !live,
      'fetch.queue.backoff.ms': 10,
    },
    {},
  );
  await promisify(consumer.connect.bind(consumer))({ topic });
  try {
    const ended = new Set<number>();
    consumer.on('partition.eof', ({ partition }) => ended.add(partition));
    consumer.setDefaultConsumeTimeout(100);
    consumer.assign(partitionsOf(topic, layout.partitions).map((partition) => ({ ...partition, offset: 0 })));
    while (!live?.aborted && ended.size < layout.partitions) {
      // A call holds its records back until it has them all.
      yield await new Promise<Keyed[]>((resolve, reject) =>
        consumer.consume(live ? 1 : 5000, (error, records) =>
          error ? reject(new Error(error.message)) : resolve(records),
        ),
      );
    }
  } finally {
    await new Promise((resolve) => consumer.disconnect(resolve));
  }
}
