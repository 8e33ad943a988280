import { LIMIT_MARK } from './marks.js';
import type { BatchHandler, Handler, HandlerFunction } from './types.js';

/** A rate limit that several routes share. */
export interface Limit {
  readonly rate: string;
  readonly shared: true;
}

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
  rateLimit?: string | Limit | null;
  keyRateLimit?: string | null;
  /** A whole number, 0 by default. The higher goes first, for a shared limit and in busy threads. It has no variable. */
  priority?: number;
  /** A record starts no sooner than this long after its timestamp. */
  delay?: string | 0 | null;
  /** Only records run that have, for each of these headers, one of its values. The others finish as `filtered`. */
  filter?: string | Readonly<Record<string, string | readonly string[]>> | null;
  batchRecords?: number;
  batchBytes?: number | string;
  batchWait?: string | 0;
  batchConcurrency?: number;
  batchKeep?: 'all' | 'last';
}

/** One limit for the whole group, such as `100/s`, which the routes that have it as their `rateLimit` share. */
export function defineLimit(rate: string): Limit {
  // The mark is not copied with the fields, so a copy is refused and cannot pass for the same limit.
  return Object.freeze(Object.defineProperty({ rate, shared: true } as const, LIMIT_MARK, { value: true }));
}

/** Only adds types. */
export function defineRoutes<const States extends readonly unknown[]>(routes: {
  [Index in keyof States]: Route<States[Index]>;
}): { [Index in keyof States]: Route<States[Index]> } {
  return routes;
}
