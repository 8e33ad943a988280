import { Logger } from '@nestjs/common';
import type { Deserializer, Serializer } from '@nestjs/microservices';
import { SettingsError } from '../config/settings.js';
import type { ConsumerLogger, ConsumerOptions } from '../consumer/index.js';
import type { ProducerOptions } from '../producer/index.js';
import { isObject } from '../protocol/is-object.js';

/** Those of `createConsumer`, but for what the controllers decide. The default `logger` is Nest's. */
export interface KeylaneServerOptions extends Omit<
  ConsumerOptions,
  'topics' | 'handler' | 'workers' | 'workerHeapBytes' | 'preload' | `batch${string}`
> {
  /** As for Nest's Kafka transport. */
  parser?: { keepBinary?: boolean; maxMessageSize?: number };
  /** As for Nest's Kafka transport. */
  deserializer?: Deserializer<never, unknown>;
}

/** Those of `createProducer`. The default `logger` is Nest's. */
export interface KeylaneClientOptions extends ProducerOptions {
  /** As for Nest's Kafka client. */
  serializer?: Serializer<never, unknown>;
}

const GROUP = "write kafka['group.id'] in full. Nest adds -server to a groupId, so stock's commits are in stock-server";
const THREADS = 'controllers run on the main thread';

/** Options that people bring along, and what to do instead. */
const INSTEAD = new Map([
  ['client', "write kafka: { 'bootstrap.servers': … }"],
  ['consumer', GROUP],
  ['postfixId', GROUP],
  ['subscribe', "a new group starts at the oldest record, unless kafka['auto.offset.reset'] is 'latest'"],
  ['run', 'Keylane commits what has finished, and concurrency says how many records run at once'],
  ['producer', "put librdkafka's properties into kafka"],
  ['send', "put librdkafka's properties, such as 'compression.type', into kafka"],
  ['producerOnlyMode', 'leave it out'],
  ['gracePeriod', 'write drainTimeout'],
  ['topics', 'it reads the topics that @EventPattern names'],
  ['handler', 'it runs the methods that have @EventPattern'],
  ['workers', THREADS],
  ['workerHeapBytes', THREADS],
  ['preload', THREADS],
]);

/** The consumer and the producer check the rest. */
export function checkOptions(options: unknown, owner: string): void {
  if (!isObject(options))
    throw new SettingsError([`${owner} needs options such as { kafka: { 'bootstrap.servers': 'localhost:9092' } }`]);
  const problems = [...INSTEAD]
    .filter(([name]) => options[name] !== undefined)
    .map(([name, instead]) => `${name} is not an option of ${owner}: ${instead}`);
  for (const name of ['serializer', 'deserializer']) {
    const given = options[name];
    const method = name.slice(0, -1);
    if (given !== undefined && !(isObject(given) && typeof given[method] === 'function'))
      problems.push(`${name} must be an object with a ${method}() method`);
  }
  if (problems.length > 0) throw new SettingsError(problems);
}

/** Writes to whichever logger the application has given Nest. */
export function nestLogger(owner: string): ConsumerLogger {
  const logger = new Logger(owner);
  const to = (level: 'debug' | 'log' | 'warn' | 'error') => (fields: object, message: string) =>
    logger[level](`${message} ${JSON.stringify(fields)}`);
  return { debug: to('debug'), info: to('log'), warn: to('warn'), error: to('error') };
}
