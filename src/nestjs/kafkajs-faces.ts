/** Nest hands out KafkaJS's consumer and producer. These do what makes sense of theirs, and refuse the rest by name. */
import type { Consumer } from '../consumer/index.js';
import type { ProducedRecord } from '../handler/types.js';
import type { SentRecord } from '../producer/index.js';
import { toRecord, type OutgoingMessage } from './messages.js';

/** As KafkaJS answers a send: one for each partition, with the offset of its first record. */
export interface Written {
  topicName: string;
  partition: number;
  errorCode: 0;
  baseOffset: string;
}

interface TopicMessages {
  topic: string;
  messages: readonly OutgoingMessage[];
}

export interface ProducerFace {
  send(batch: TopicMessages): Promise<Written[]>;
  sendBatch(batches: { topicMessages?: readonly TopicMessages[] }): Promise<Written[]>;
}

type Topics = readonly { topic: string; partitions?: number[] }[];

function refusing(owner: string, names: readonly string[]): Record<string, () => never> {
  const refuse = (name: string) => (): never => {
    throw new Error(`KafkaJS's ${owner}.${name}() is not in Keylane: docs/learning/migrating.md says what to use`);
  };
  return Object.fromEntries(names.map((name) => [name, refuse(name)]));
}

const SHARED = ['connect', 'disconnect', 'on', 'logger'];
const NOT_IN_CONSUMER = refusing('consumer', [
  ...SHARED,
  'subscribe',
  'run',
  'stop',
  'seek',
  'paused',
  'describeGroup',
]);
const NOT_IN_PRODUCER = refusing('producer', [...SHARED, 'transaction', 'isIdempotent']);

export function consumerFace(consumer: Consumer): object {
  const namesOf = (topics: Topics): string[] => {
    if (topics.some(({ partitions }) => partitions))
      throw new Error(
        'Keylane pauses whole topics: leave out partitions, or throw RetryLaterError to make one key wait',
      );
    return topics.map(({ topic }) => topic);
  };
  return {
    ...NOT_IN_CONSUMER,
    // The record is committed when it has finished. Committing now would pass over other keys' unfinished records.
    commitOffsets: () => Promise.resolve(),
    pause: (topics: Topics) => namesOf(topics).forEach((topic) => consumer.pause(topic)),
    resume: (topics: Topics) => namesOf(topics).forEach((topic) => consumer.resume(topic)),
  };
}

export function producerFace(send: (records: ProducedRecord[]) => Promise<Written[]>): ProducerFace {
  const sendBatch: ProducerFace['sendBatch'] = async ({ topicMessages = [] }) =>
    send(topicMessages.flatMap(({ topic, messages }) => messages.map((message) => toRecord(topic, message))));
  return { ...NOT_IN_PRODUCER, sendBatch, send: (batch) => sendBatch({ topicMessages: [batch] }) };
}

export function writtenOf(sent: readonly SentRecord[]): Written[] {
  const firsts = new Map<string, Written>();
  for (const { topic, partition, offset } of sent) {
    const place = `${topic}:${partition}`;
    if (!firsts.has(place))
      firsts.set(place, { topicName: topic, partition, errorCode: 0, baseOffset: String(offset) });
  }
  return [...firsts.values()];
}
