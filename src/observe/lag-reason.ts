import { nameOf, type RouteSettings } from '../core/common/index.js';
import { OUTAGE_LANES } from '../core/failure/index.js';
import type { Blocker, PartitionSnapshot, Snapshot } from '../core/index.js';
import { counted, figure, PARKED_REASONS, span } from './wording.js';

/**
 * A partition lags when its commit point is short of where its log ended this long ago. That is judged by our own
 * clock, because producers may give records any timestamp.
 */
export const LAG_WINDOW_MS = 3000;
const SILENCE_MS = 4000;
/** librdkafka repeats an error that lasts every 30 seconds. */
const PROBLEM_LIFE_MS = 45_000;
const BUSY_RATIO = 0.85;
const FULL_RATIO = 0.85;
/** A record hangs when it has run for this many times the usual. */
const HANG_FACTOR = 10;
const HOT_SHARE = 0.8;
/** A lane with less work than this is only what is sent ahead to a fast thread. */
const HOT_LANE_MS = 100;

export type Reason =
  | 'none'
  | 'stuck_record'
  | 'parked_keys'
  | 'hot_key'
  | 'hot_partition'
  | 'slow_dependency'
  | 'busy_threads'
  | 'rate_limit'
  | 'paused'
  | 'outage'
  | 'rebalance'
  | 'unreachable_broker'
  | 'rejected'
  | 'missing_topic'
  | 'slow_fetch'
  | 'starting'
  | 'stopping';

export interface Verdict {
  reason: Reason;
  sentence: string;
}

export type Phase = 'starting' | 'running' | 'stopping' | 'stopped' | 'failed';

export interface Evidence {
  phase: Phase;
  ordering: RouteSettings['ordering'];
  /** What bounds the calls that run at once, if not KEYLANE_CONCURRENCY. */
  slots?: string;
  now: Snapshot;
  /** From at least LAG_WINDOW_MS ago. */
  before: Snapshot | undefined;
  /** Records that have finished since then. */
  finished: number;
  /** The mean number of running records since then. */
  meanRunning: number;
  /** The mean time of recent attempts. Undefined when none has ended. */
  attemptMs: number | undefined;
  /** Of each thread that is up. */
  busyRatios: readonly number[];
  /** For how long the member has waited for an assignment. Undefined when it has one, perhaps an empty one. */
  unassignedMs: number | undefined;
  /** `auth()` fails, and the last token has expired. */
  lacksToken?: boolean;
  /** By cause: how long ago librdkafka reported a problem that nothing has disproved since. */
  problemAgesMs: Readonly<Record<string, number>>;
}

type Behind = PartitionSnapshot & { lag: number; backlog: number; moved: boolean };

/** The specific causes come first, because each of them also makes librdkafka say that all brokers are down. */
const PROBLEMS: [cause: string, reason: Reason, sentence: string][] = [
  ['authentication', 'rejected', "Kafka rejects this worker's credentials: check the KAFKA_SASL_* settings."],
  ['tls', 'rejected', 'The TLS handshake with Kafka fails: check the KAFKA_SSL_* settings.'],
  ['authorization', 'rejected', 'Kafka does not let this worker read its topics or its group: check the ACLs.'],
  ['strategy', 'rejected', 'The group uses another assignment strategy: check KAFKA_PARTITION_ASSIGNMENT_STRATEGY.'],
  ['unreachable', 'unreachable_broker', 'Kafka cannot be reached: check the brokers and KAFKA_BOOTSTRAP_SERVERS.'],
  ['missing_topic', 'missing_topic', 'A topic in KEYLANE_TOPICS does not exist: its work starts when it appears.'],
];

/** Of the routes' answers, the first of these is the worker's. */
const URGENCY: Reason[] = [
  'outage',
  'stuck_record',
  'busy_threads',
  'slow_dependency',
  'hot_key',
  'hot_partition',
  'slow_fetch',
  'rebalance',
  'rate_limit',
  'paused',
  'parked_keys',
];

/**
 * Answers "why am I lagging?". Of several true answers it gives the one that must be mended first. A worker with several
 * routes passes what `aboutWork` says of each.
 */
export function explainLag(evidence: Evidence, routes: readonly (Verdict & { name: string })[] = []): Verdict {
  const { phase } = evidence;
  if (phase === 'starting') return verdict('starting', "Starting: the threads are running the handler's setup.");
  if (phase === 'stopped') return verdict('stopping', 'Stopped.');
  if (phase !== 'running') return verdict('stopping', 'Stopping: draining, committing and leaving the group.');
  const general = aboutKafka(evidence) ?? aboutGroup(evidence);
  if (general || routes.length === 0) return general ?? aboutWork(evidence);
  const worst = URGENCY.flatMap((reason) => routes.filter((route) => route.reason === reason)).at(0);
  const { reason, sentence } = worst ?? routes[0];
  return verdict(reason, worst && routes.length > 1 ? `Route ${worst.name}. ${sentence}` : sentence);
}

function aboutKafka({ now, unassignedMs, problemAgesMs, lacksToken }: Evidence): Verdict | undefined {
  if (lacksToken)
    return verdict(
      'rejected',
      'auth() fails and no token is valid, so no login can succeed: see the kafka-problem lines.',
    );
  const silent = now.brokerSilentMs >= SILENCE_MS;
  // While partitions are served, an error about one broker or one topic explains nothing.
  if (!silent && now.partitions.some(({ state }) => state !== 'assigning')) return undefined;
  const youngestMs = Math.min(...PROBLEMS.map(([cause]) => problemAgesMs[cause] ?? Infinity));
  // Some errors come only once, so the last one stands until the member has got in.
  const lifeMs = unassignedMs === undefined ? PROBLEM_LIFE_MS : Math.max(PROBLEM_LIFE_MS, youngestMs);
  const [, reason, sentence = ''] = PROBLEMS.find(([cause]) => problemAgesMs[cause] <= lifeMs) ?? [];
  if (silent && reason !== 'rejected' && reason !== 'missing_topic') {
    const silence = `Kafka has not answered for ${span(now.brokerSilentMs)}`;
    return verdict('unreachable_broker', `${silence}, so the real lag is unknown: check the brokers and the network.`);
  }
  return reason && verdict(reason, sentence);
}

function aboutGroup({ now, before, unassignedMs }: Evidence): Verdict | undefined {
  const moving = (wanted: string): number => now.partitions.filter(({ state }) => state === wanted).length;
  if (moving('draining') > 0) {
    const leaving = counted(moving('draining'), 'partition');
    return verdict('rebalance', `A rebalance is under way: nothing is fetched until ${leaving} can be handed over.`);
  }
  if (moving('assigning') > 0) {
    const coming = counted(moving('assigning'), 'partition');
    return verdict('rebalance', `A rebalance is under way: hooks and offsets are awaited for ${coming}.`);
  }
  if (now.partitions.length === 0) {
    return unassignedMs === undefined
      ? verdict('none', 'Not lagging: the group has given this worker no partition.')
      : verdict('rebalance', `A rebalance is under way: this worker has waited ${span(unassignedMs)} for partitions.`);
  }
  if (!now.leaseHeld && before?.leaseHeld === false && before.partitions.some(({ state }) => state === 'active')) {
    const lapse = "The group's coordinator has answered no recent commit";
    return verdict('unreachable_broker', `${lapse}, so the worker has no lease and starts no record.`);
  }
  return undefined;
}

export function aboutWork(evidence: Evidence): Verdict {
  const { now, before } = evidence;
  const paused = now.partitions.filter((partition) => partition.paused);
  if (now.outage && paused.length < Math.max(1, now.partitions.length)) return aboutOutage(now);
  const earlier = new Map(before?.partitions.map((partition) => [nameOf(partition), partition]));
  const behind: Behind[] = [];
  let inherited = 0;
  for (const partition of now.partitions) {
    if (partition.paused) continue;
    const { commitPoint = 0, lag = 0, backlog = 0 } = partition;
    const then = earlier.get(nameOf(partition));
    if (then?.logEnd === undefined) inherited += backlog;
    else if (partition.parked.length > 0) {
      // Its commit point is a parked key's, which says nothing of the others.
      const arrived = (partition.logEnd ?? 0) - then.logEnd;
      if (backlog > arrived) behind.push({ ...partition, lag, backlog, moved: true, blocker: undefined });
    } else if (lag > 0 && commitPoint < then.logEnd)
      behind.push({ ...partition, lag, backlog, moved: commitPoint !== then.commitPoint });
  }
  behind.sort((a, b) => b.backlog - a.backlog);
  if (behind.length > 0) return aboutStuck(evidence, behind) ?? aboutLimits(behind) ?? aboutCapacity(evidence, behind);
  if (paused.length > 0) return aboutPaused(paused);
  if (inherited === 0 && now.partitions.some(({ parked }) => parked.length > 0)) return aboutParked(now);
  return inherited > 0
    ? verdict('rebalance', `A rebalance has just brought partitions with ${counted(inherited, 'record')} to do.`)
    : verdict('none', `Not lagging: all that was in the log ${span(LAG_WINDOW_MS)} ago has finished.`);
}

function aboutPaused(paused: readonly PartitionSnapshot[]): Verdict {
  const topics = [...new Set(paused.map(({ topic }) => topic))].join(', ');
  const lag = paused.reduce((sum, partition) => sum + (partition.lag ?? 0), 0);
  return verdict(
    'paused',
    `Paused: ${topics}, with a lag of ${counted(lag, 'record')}. Nothing of it starts until it is resumed.`,
  );
}

function aboutParked({ partitions }: Snapshot): Verdict {
  const keys = partitions.reduce((sum, { parked }) => sum + parked.length, 0);
  const [worst] = partitions.filter(({ parked }) => parked.length > 0).sort((a, b) => (b.lag ?? 0) - (a.lag ?? 0));
  const { offset, reason, errorClass } = worst.parked[0];
  const why = `${PARKED_REASONS[reason]}${errorClass ? ` (${errorClass})` : ''}`;
  const oldest = `That of offset ${offset} in ${nameOf(worst)} ${why}, ${counted(worst.lag ?? 0, 'record')} back`;
  return verdict(
    'parked_keys',
    `Only parked keys lag: ${figure(keys)} of them, while the others are current. ${oldest}. More workers would not help.`,
  );
}

/** Bad records at the head of every lane look the same as a dependency that is down, so it gives both. */
function aboutOutage({ failing }: Snapshot): Verdict {
  const classes = [...new Set(failing.map(({ errorClass }) => errorClass))].slice(0, 3).join(', ');
  const places = failing.map((record) => `${nameOf(record)}:${record.offset}`).join(', ');
  const sentences = [
    `An outage: nearly every key fails${classes && ` (${classes})`}, so work is held while single records probe.`,
    `Either a dependency is down, or the records that fail are bad themselves${places && `, such as ${places}`}.`,
    'Work resumes by itself when a dependency is back.',
    'For bad records, mend the handler, or have it throw PermanentError, or set KEYLANE_OUTAGE_DETECTION=off;',
    'the last two need KEYLANE_DEAD_LETTER_TOPIC.',
  ];
  return verdict('outage', sentences.join(' '));
}

function aboutStuck({ now, finished, attemptMs = 0 }: Evidence, behind: readonly Behind[]): Verdict | undefined {
  // When many records hang and none finishes, the oldest is no more to blame than the rest.
  const allHang = finished === 0 && now.running >= Math.max(2, Math.min(OUTAGE_LANES, now.concurrency));
  const hangs = ({ runningMs = 0 }: Blocker): boolean =>
    !allHang && runningMs >= Math.max(LAG_WINDOW_MS, HANG_FACTOR * attemptMs);
  const stuck = behind.filter(({ moved, blocker }) => !moved && blocker && (blocker.failures > 0 || hangs(blocker)));
  const [worst] = stuck.sort((a, b) => b.lag - a.lag);
  if (!worst?.blocker) return undefined;
  const { offset, failures, errorClass, runningMs = 0 } = worst.blocker;
  const conduct =
    failures > 0 ? `has failed ${counted(failures, 'time')} (${errorClass})` : `has run for ${span(runningMs)}`;
  const others = stuck.length > 1 ? `, and ${counted(stuck.length - 1, 'other partition')} likewise` : '';
  const holds = `holds the commit point ${counted(worst.lag, 'record')} back${others}`;
  return verdict('stuck_record', `A stuck record: offset ${offset} of ${nameOf(worst)} ${conduct} and ${holds}.`);
}

function aboutLimits(behind: readonly Behind[]): Verdict | undefined {
  const limited = behind.find(
    ({ blocker }) => blocker?.waitReason === 'rate_limit' || blocker?.waitReason === 'key_rate_limit',
  );
  if (!limited?.blocker) return undefined;
  const left = counted(
    behind.reduce((sum, { backlog }) => sum + backlog, 0),
    'record',
  );
  const who =
    limited.blocker.waitReason === 'rate_limit'
      ? "this worker has used its share of the group's rate limit"
      : `the key of offset ${limited.blocker.offset} in ${nameOf(limited)} has used its rate limit`;
  return verdict('rate_limit', `Held by a limit: ${who}, with ${left} to do.`);
}

function aboutCapacity(evidence: Evidence, behind: readonly Behind[]): Verdict {
  const { now, finished, meanRunning, attemptMs, busyRatios } = evidence;
  const backlog = behind.reduce((sum, partition) => sum + partition.backlog, 0);
  const left = `${counted(backlog, 'record')} to do`;
  const depthOf = ({ blocker }: Behind): number => blocker?.laneDepth ?? 0;
  const deepest = behind.reduce((a, b) => (depthOf(b) > depthOf(a) ? b : a));
  const queued = depthOf(deepest) > 1;

  if (busyRatios.length === 0)
    return verdict('busy_threads', `No thread is up, with ${left}: they have died and are being replaced.`);
  // More threads or slots would not help one lane that has most of the records.
  if (queued && depthOf(deepest) > now.bufferedRecords / 2) return hotLane(evidence, deepest, depthOf(deepest));
  const busy = busyRatios.reduce((a, b) => a + b) / busyRatios.length;
  if (busy >= BUSY_RATIO) {
    const threads = `${figure(100 * busy)}% of the time of ${counted(busyRatios.length, 'thread')}`;
    return verdict('busy_threads', `Busy threads: handlers compute for ${threads}, with ${left}.`);
  }
  const pace = finished > 0 && attemptMs !== undefined ? `each takes ${span(attemptMs)}` : 'none has finished lately';
  if (meanRunning >= FULL_RATIO * now.concurrency) {
    const slots = `${evidence.slots ?? 'KEYLANE_CONCURRENCY'} (${now.concurrency}) is used up by records that wait`;
    return verdict('slow_dependency', `A slow dependency: ${slots}, and ${pace}, with ${left}.`);
  }
  const usual = attemptMs !== undefined && (deepest.blocker?.runningMs ?? 0) < HANG_FACTOR * attemptMs;
  if (finished === 0 && now.running >= OUTAGE_LANES && !usual) {
    const waiting = `${counted(now.running, 'record')} wait in their handlers`;
    return verdict('slow_dependency', `A slow dependency: ${waiting}, and ${pace}, with ${left}.`);
  }
  if (queued && depthOf(deepest) * (attemptMs ?? Infinity) >= HOT_LANE_MS)
    return hotLane(evidence, deepest, depthOf(deepest));
  if (backlog <= now.running) return verdict('none', 'Not lagging: every unfinished record is running.');
  const [worst] = behind;
  if (now.partitions.length > 1 && finished > 0 && worst.backlog >= HOT_SHARE * backlog) {
    const share = `${nameOf(worst)} has ${figure(worst.backlog)} of the ${left}`;
    return verdict('hot_partition', `A hot partition: ${share}, while slots and threads are free.`);
  }
  const suspects = 'look at the CPU, the network, KEYLANE_BUFFER_BYTES, fetch errors and open transactions';
  return verdict('slow_fetch', `Records arrive too slowly to fill the free slots, with ${left}: ${suspects}.`);
}

function hotLane({ ordering }: Evidence, partition: Behind, depth: number): Verdict {
  const queue = `${counted(depth, 'record')} that must run one at a time`;
  return ordering === 'partition'
    ? verdict('hot_partition', `A hot partition: ${nameOf(partition)} has at least ${queue}.`)
    : verdict('hot_key', `A hot key: that of offset ${partition.commitPoint} in ${nameOf(partition)} has ${queue}.`);
}

function verdict(reason: Reason, sentence: string): Verdict {
  return { reason, sentence };
}
