import type { BatchHandler, Handler, HandlerFunction } from './types.js';

/**
 * Some topics, their handler and its policy. Each option is the variable of the same name, which is its default. It takes
 * that variable's spellings, so a duration is text with a unit, such as `30s`. `null` means none, whatever the variable says.
 */
export interface Route<State = unknown> {
  /** Names, and patterns. The first route that matches takes a topic. */
  topics: string | RegExp | readonly (string | RegExp)[];
  handler: Handler<State> | BatchHandler<State> | HandlerFunction;
  /** For metrics, logs and the status. By default its topics, with commas between them. */
  name?: string;
  ordering?: 'key' | 'partition' | 'none' | `header:${string}`;
  concurrency?: number | 'auto';
  handlerTimeout?: string | 0;
  retryBackoff?: string | 0;
  retryBackoffMax?: string | 0;
  maxAttempts?: number;
  giveUpAfter?: string | null;
  deadLetterTopic?: string | null;
  outageDetection?: boolean | 'on' | 'off';
  rateLimit?: string | null;
  keyRateLimit?: string | null;
  batchRecords?: number;
  batchBytes?: number | string;
  batchWait?: string | 0;
  batchConcurrency?: number;
  batchKeep?: 'all' | 'last';
}

/** Only adds types. */
export function defineRoutes<const States extends readonly unknown[]>(routes: {
  [Index in keyof States]: Route<States[Index]>;
}): { [Index in keyof States]: Route<States[Index]> } {
  return routes;
}
