import { ServiceProducer } from './service-producer.js';
import type { Producer, ProducerOptions } from './types.js';

export type { ProducedRecord } from '../handler/types.js';
export { ProduceError } from './produce-error.js';
export type { Producer, ProducerOptions, SentRecord } from './types.js';

/** It connects at the first send. It throws for options that cannot work, and lists them all. */
export function createProducer(options: ProducerOptions): Producer {
  return new ServiceProducer(options);
}
