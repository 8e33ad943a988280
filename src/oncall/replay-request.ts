/** From a command's flags or a consumer's filters. The same words make the same replay, which goes on where it stopped. */
import type { Filter } from './dead-letters.js';
import type { ReplayRequest } from './replay-plan.js';

export interface TypedTime {
  typed: string;
  ms: number;
}

export interface Asked extends Pick<Filter, 'error' | 'topic' | 'key'> {
  from?: string;
  since?: TypedTime;
  until?: TypedTime;
  restart?: boolean;
  unverified?: boolean;
}

export function typedTime(typed: string, time: Date): TypedTime {
  return { typed: typed.toLowerCase().replace(/\s|ago/g, ''), ms: time.getTime() };
}

export function requestOf(asked: Asked): ReplayRequest {
  const { error, topic, key, since, until, from, restart = false, unverified = false } = asked;
  const filter = { error, topic, key, sinceMs: since?.ms, untilMs: until?.ms };
  const typed = { error: error?.toLowerCase(), topic, key, since: since?.typed, until: until?.typed };
  return { filter, typed, from, restart, unverified };
}
