import type { Spell } from '../protocol/spelling.js';
import { aboutAbsence, verdict, type Evidence, type Reason, type Verdict } from './verdict.js';
import { counted, span } from './wording.js';

export const SILENCE_MS = 4000;
/** librdkafka repeats an error that lasts every 30 seconds. */
const PROBLEM_LIFE_MS = 45_000;
const CHECK = '`keylane check`';
const WAIT = 'It ends by itself. To see the other members: `keylane group`';

/** The specific causes come first, because each of them also makes librdkafka say that all brokers are down. */
const problemsIn = (spell: Spell): [cause: string, reason: Reason, headline: string, remedy: string][] => [
  [
    'authentication',
    'rejected',
    "Kafka rejects this worker's credentials.",
    `Fix the ${spell('kafka.sasl.*')} settings, and try them with ${CHECK}`,
  ],
  [
    'tls',
    'rejected',
    'The TLS handshake with Kafka fails.',
    `Fix the ${spell('kafka.ssl.*')} settings, and try them with ${CHECK}`,
  ],
  [
    'authorization',
    'rejected',
    'Kafka does not let this worker read its topics or its group.',
    `To name the missing ACLs: ${CHECK}`,
  ],
  [
    'strategy',
    'rejected',
    'The group uses another assignment strategy.',
    `Set ${spell('kafka.partition.assignment.strategy')} to the group's.`,
  ],
  [
    'unreachable',
    'unreachable_broker',
    'Kafka cannot be reached.',
    `Check ${spell('kafka.bootstrap.servers')}, and the way to each broker: ${CHECK}`,
  ],
  [
    'missing_topic',
    'missing_topic',
    'A topic does not exist.',
    `Its work starts when it appears. To name it: ${CHECK}`,
  ],
];

/** Waits that a setting, a command or isolation asks for. */
const BY_DESIGN: Reason[] = ['rate_limit', 'batch_wait', 'troubled_keys', 'paused', 'parked_keys', 'delay'];
/** Of the routes' answers, the first of these is the worker's. */
const URGENCY: Reason[] = [
  'crashing_record',
  'crash_search',
  'outage',
  'parking_full',
  'dead_letters',
  'stuck_record',
  'stalled',
  'transactions',
  'busy_threads',
  'slow_dependency',
  'slow_handler',
  'hot_key',
  'hot_partition',
  'retries',
  'slow_fetch',
  'catching_up',
  'rebalance',
  ...BY_DESIGN,
];
/** A topic that is missing matters more than these. */
const CALM: Reason[] = ['none', ...BY_DESIGN, 'missing_topic'];

/** Why the whole worker lags, if the cause lies outside its routes. */
export function aboutWorker(evidence: Evidence): Verdict | undefined {
  const { phase } = evidence;
  if (phase === 'starting')
    return verdict(
      'starting',
      'Starting.',
      "The threads are running the handler's setup.",
      'If that lasts, see what setup() waits for.',
    );
  if (phase === 'stopped') return verdict('stopping', 'Stopped.');
  if (phase !== 'running') return verdict('stopping', 'Stopping: draining, committing and leaving the group.');
  return aboutKafka(evidence) ?? aboutTransactions(evidence) ?? aboutGroup(evidence);
}

/** A route says what the worker does, unless that is a passing rebalance and it has a trouble of its own. */
export function forRoute(ofWorker: Verdict | undefined, own: Verdict): Verdict {
  return !ofWorker || (ofWorker.reason === 'rebalance' && !CALM.includes(own.reason)) ? own : ofWorker;
}

/** Of the routes' answers, the one that must be fixed first. */
export function worstOf(routes: readonly (Verdict & { name: string })[]): Verdict {
  const worst = URGENCY.flatMap((reason) => routes.filter((route) => route.reason === reason)).at(0);
  const { reason, headline, evidence, remedy } = worst ?? routes.at(0) ?? verdict('starting', 'Starting.');
  const named = worst && routes.length > 1 && reason !== 'crash_search';
  return verdict(reason, named ? `Route ${worst.name}: ${headline}` : headline, evidence, remedy);
}

/** `topics` are those that the answer is about, if not all. */
export function unlessAbsent(found: Verdict, evidence: Evidence, topics?: readonly string[]): Verdict {
  const absent = evidence.absentTopics?.filter(({ topic }) => topics?.includes(topic) ?? true) ?? [];
  const matters = CALM.includes(found.reason) || evidence.now.partitions.length === 0;
  const outranked = ['unreachable_broker', 'starting', 'stopping'].includes(found.reason);
  return absent.length > 0 && matters && !outranked ? aboutAbsence(absent, evidence.spell) : found;
}

function aboutKafka({ now, unassignedMs, problemAgesMs, lacksToken, spell }: Evidence): Verdict | undefined {
  if (lacksToken)
    return verdict(
      'rejected',
      'auth() fails and no token is valid.',
      'No login can succeed.',
      `To see its error: ${CHECK}`,
    );
  const silent = now.brokerSilentMs >= SILENCE_MS;
  // While partitions are served, an error about one broker or one topic explains nothing.
  if (!silent && now.partitions.some(({ state }) => state !== 'assigning')) return undefined;
  const youngestMs = Math.min(...problemsIn(spell).map(([cause]) => problemAgesMs[cause] ?? Infinity));
  // Some errors come only once, so the last one stands until the member has got in.
  const lifeMs = unassignedMs === undefined ? PROBLEM_LIFE_MS : Math.max(PROBLEM_LIFE_MS, youngestMs);
  const [, reason, headline = '', remedy] = problemsIn(spell).find(([cause]) => problemAgesMs[cause] <= lifeMs) ?? [];
  if (silent && reason !== 'rejected' && reason !== 'missing_topic') {
    const silence = `Kafka has not answered for ${span(now.brokerSilentMs)}.`;
    return verdict('unreachable_broker', silence, 'The real lag is unknown.', `Check the way to each broker: ${CHECK}`);
  }
  return reason && verdict(reason, headline, '', remedy);
}

function aboutTransactions({ now: { transactions } }: Evidence): Verdict | undefined {
  if (!transactions || transactions.pendingMs < SILENCE_MS) return undefined;
  return verdict(
    'transactions',
    `No transaction has committed for ${span(transactions.pendingMs)}.`,
    'Nothing is lost, but readers of its events wait.',
    `See what the worker waits for. To try the broker and the ACLs: ${CHECK}`,
  );
}

/** A member that is only about to begin has no active partition. */
export function lacksLease({ leaseHeld, partitions }: Evidence['now']): boolean {
  return !leaseHeld && partitions.some(({ state }) => state === 'active');
}

function aboutGroup({ now, lackedLease, unassignedMs }: Evidence): Verdict | undefined {
  const moving = (wanted: string): number => now.partitions.filter(({ state }) => state === wanted).length;
  const underWay = (what: string): Verdict => verdict('rebalance', 'A rebalance is under way.', `${what}.`, WAIT);
  if (moving('draining') > 0)
    return underWay(`Nothing is fetched until ${counted(moving('draining'), 'partition')} can be handed over`);
  if (moving('assigning') > 0)
    return underWay(`Hooks and offsets are awaited for ${counted(moving('assigning'), 'partition')}`);
  if (now.partitions.length === 0) {
    return unassignedMs === undefined
      ? verdict('none', 'The group has given this worker no partition.', '', 'For the whole group: `keylane group`')
      : underWay(`This worker has waited ${span(unassignedMs)} for partitions`);
  }
  if (!now.leaseHeld && lackedLease) {
    const lapse = 'So the worker has no lease, and starts no record.';
    return verdict(
      'unreachable_broker',
      "The group's coordinator has answered no recent commit.",
      lapse,
      `Check the way to each broker, and the ACLs: ${CHECK}`,
    );
  }
  return undefined;
}
