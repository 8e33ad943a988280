import { EmbeddedConsumer } from './embedded-consumer.js';
import type { Consumer, ConsumerOptions } from './types.js';

export type { Status } from '../observe/status.js';
export type { ReplayFailure, ReplayResult } from '../oncall/replay-result.js';
export type { Consumer, ConsumerLogger, ConsumerOptions, Health, ReplayFilters } from './types.js';

/** Makes a consumer that lives in this process. It throws for a bad option, and connects only at `start()`. */
export function createConsumer<State = undefined>(options: ConsumerOptions<State>): Consumer {
  return new EmbeddedConsumer(options);
}
