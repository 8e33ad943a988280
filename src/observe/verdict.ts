/** What the answer to "why am I lagging?" is made from, and what it is. */
import type { PartitionSnapshot, RouteSnapshot, Snapshot } from '../core/index.js';
import type { Spell } from '../protocol/spelling.js';

/** A record is late when it was in the log this long ago. That goes by our clock: producers may give any timestamp. */
export const LAG_WINDOW_MS = 3000;

export type Reason =
  | 'none'
  | 'retries'
  | 'stuck_record'
  | 'parked_keys'
  | 'parking_full'
  | 'troubled_keys'
  | 'crash_search'
  | 'crashing_record'
  | 'hot_key'
  | 'hot_partition'
  | 'slow_handler'
  | 'slow_dependency'
  | 'busy_threads'
  | 'rate_limit'
  | 'batch_wait'
  | 'delay'
  | 'paused'
  | 'outage'
  | 'dead_letters'
  | 'catching_up'
  | 'rebalance'
  | 'transactions'
  | 'unreachable_broker'
  | 'rejected'
  | 'missing_topic'
  | 'slow_fetch'
  | 'stalled'
  | 'starting'
  | 'stopping';

export interface Verdict {
  reason: Reason;
  /** One short sentence. */
  headline: string;
  /** What shows it, and what to do. Either may be empty. Commands are in backticks. */
  evidence: string;
  remedy: string;
  /** Those three in a row. */
  sentence: string;
}

export type Phase = 'starting' | 'running' | 'stopping' | 'stopped' | 'failed';

export interface AbsentTopic {
  topic: string;
  /** It may well exist, but this principal may not see it. */
  forbidden: boolean;
}

/** About the worker as a whole. */
export interface Evidence {
  spell: Spell;
  phase: Phase;
  wallMs: number;
  now: Snapshot;
  /** As of LAG_WINDOW_MS ago. */
  lackedLease: boolean;
  threads: readonly { busyRatio: number }[];
  /** Of each thread that is up. */
  busyRatios: readonly number[];
  /** For how long the member has waited for an assignment. Undefined when it has one, perhaps an empty one. */
  unassignedMs: number | undefined;
  /** `auth()` fails, and the last token has expired. */
  lacksToken?: boolean;
  absentTopics?: readonly AbsentTopic[];
  /** By cause: how long ago librdkafka reported a problem that nothing has disproved since. */
  problemAgesMs: Readonly<Record<string, number>>;
}

export interface OfRoute extends Evidence {
  route: RouteSnapshot;
  partitions: readonly PartitionSnapshot[];
}

/** Sentences, of which the false and empty ones are left out. */
export type Lines = string | false | (string | false)[];

export function verdict(reason: Reason, headline: string, facts: Lines = '', advice: Lines = ''): Verdict {
  const join = (lines: Lines): string => [lines].flat().filter(Boolean).join(' ');
  const [evidence, remedy] = [join(facts), join(advice)];
  return { reason, headline, evidence, remedy, sentence: join([headline, evidence, remedy]) };
}

/** A setting as this route's author knows it. */
export function settingOf({ route, spell }: OfRoute, option: string, value?: string): string {
  if (route.name !== 'default') return `the route's ${option}${value ? `: '${value}'` : ''}`;
  const name = spell(option);
  return !value ? name : name === option ? `${name}: '${value}'` : `${name}=${value}`;
}

export function aboutAbsence(topics: readonly AbsentTopic[], spell: Spell): Verdict {
  const named = (forbidden: boolean): string =>
    topics.flatMap((each) => (each.forbidden === forbidden ? each.topic : [])).join(', ');
  const [missing, forbidden] = [named(false), named(true)];
  const absent = missing && `A topic does not exist: ${missing}.`;
  const refused = forbidden && `Kafka does not let this worker see ${forbidden}.`;
  return verdict(forbidden ? 'rejected' : 'missing_topic', refused || absent, refused && absent, [
    forbidden && 'Allow it Read there.',
    missing && `Create it, or fix its name in ${spell('topics')} or its route.`,
    'To check again: `keylane check`',
  ]);
}
