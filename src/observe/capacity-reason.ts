/** Why a route lags whose records do finish: what bounds its pace. */
import { nameOf } from '../core/common/index.js';
import { OUTAGE_LANES } from '../core/failure/index.js';
import { HANG_FACTOR, spellForRoute, verdict, type Behind, type Evidence, type Verdict } from './verdict.js';
import { counted, figure, span } from './wording.js';

const BUSY_RATIO = 0.85;
const FULL_RATIO = 0.85;
const HOT_SHARE = 0.8;
/** A lane with less work than this is only what is sent ahead to a fast thread. */
const HOT_LANE_MS = 100;
/** With so many keys at work at once, no single one is to blame. */
const SEVERAL_KEYS = 3.5;

const toDo = (behind: readonly Behind[]): string =>
  `${counted(
    behind.reduce((sum, { backlog }) => sum + backlog, 0),
    'record',
  )} to do`;

function aboutHigher(routes: readonly { name: string }[] = []): string[] {
  return routes.length === 0 ? [] : [`By priority, it comes after ${routes.map(({ name }) => name).join(', ')}.`];
}

export function aboutLimits(evidence: Evidence, behind: readonly Behind[]): Verdict | undefined {
  const waitingFor = (reason: string): Behind | undefined =>
    behind.find(({ blocker }) => blocker?.waitReason === reason);
  const drain = (option: string): string => `Let it drain at that pace, or raise ${spellForRoute(evidence, option)}.`;
  if (waitingFor('rate_limit')) {
    const who = "this worker has used its share of the group's rate limit";
    const first = aboutHigher(evidence.route?.higher.filter(({ sharesLimit }) => sharesLimit));
    return verdict('rate_limit', `Held by a limit: ${who}, with ${toDo(behind)}.`, ...first, drain('rateLimit'));
  }
  const limited = waitingFor('key_rate_limit');
  if (limited) {
    const who = `the key of offset ${limited.blocker?.offset} in ${nameOf(limited)} has used its rate limit`;
    return verdict('rate_limit', `Held by a limit: ${who}, with ${toDo(behind)}.`, drain('keyRateLimit'));
  }
  if (!waitingFor('batch_wait')) return undefined;
  const lower = `For less delay, lower ${spellForRoute(evidence, 'batchWait')}.`;
  return verdict('batch_wait', `Records wait for their batch to fill, with ${toDo(behind)}.`, lower);
}

export function aboutCapacity(evidence: Evidence, behind: readonly Behind[]): Verdict {
  const { now, finished, meanRunning, attemptMs, busyRatios } = evidence;
  const backlog = behind.reduce((sum, partition) => sum + partition.backlog, 0);
  const left = toDo(behind);
  const depthOf = ({ blocker }: Behind): number => blocker?.laneDepth ?? 0;
  const deepest = behind.reduce((a, b) => (depthOf(b) > depthOf(a) ? b : a));
  const queued = depthOf(deepest) > 1;

  if (busyRatios.length === 0) {
    const dead = `No thread is up, with ${left}: they have died and are being replaced.`;
    return verdict('busy_threads', dead, 'Fix what the thread-died lines in the log show.');
  }
  // More threads or slots would not help one lane that has most of the records.
  if (queued && depthOf(deepest) > now.bufferedRecords / 2 && meanRunning < SEVERAL_KEYS)
    return hotLane(evidence, deepest);
  const busy = aboutThreads(evidence, left);
  if (busy) return busy;
  if (meanRunning >= FULL_RATIO * now.concurrency) return aboutSlots(evidence, left);
  const usual = attemptMs !== undefined && (deepest.blocker?.runningMs ?? 0) < HANG_FACTOR * attemptMs;
  if (finished === 0 && now.running >= OUTAGE_LANES && !usual) {
    return verdict(
      'slow_dependency',
      `A slow dependency: ${counted(now.running, 'record')} wait in their handlers, and ${paceOf(evidence)}, with ${left}.`,
      `Check what they wait for. To end such calls sooner, lower ${spellForRoute(evidence, 'handlerTimeout')}.`,
    );
  }
  if (queued && depthOf(deepest) * (attemptMs ?? Infinity) >= HOT_LANE_MS) {
    const even = meanRunning >= SEVERAL_KEYS && evidence.ordering !== 'partition';
    return even ? slowHandler(evidence, meanRunning, left) : hotLane(evidence, deepest);
  }
  const slowKeys = aboutSlowKeys(evidence);
  if (slowKeys) return slowKeys;
  if (backlog <= now.running)
    return verdict(
      'none',
      'Not lagging here: every unfinished record is running. For the whole group: `keylane group`',
    );
  const [worst] = behind;
  if (now.partitions.length > 1 && finished > 0 && worst.backlog >= HOT_SHARE * backlog) {
    return verdict(
      'hot_partition',
      `A hot partition: ${nameOf(worst)} has ${figure(worst.backlog)} of the ${left}, while slots and threads are free.`,
      `Have the producer spread its records, or raise ${evidence.spell('bufferBytes')}.`,
    );
  }
  return verdict(
    'slow_fetch',
    `Records arrive too slowly to fill the free slots, with ${left}.`,
    `Look for fetch errors in the log, an open transaction, and a full CPU or network. Otherwise raise ${evidence.spell('bufferBytes')}, or add workers.`,
  );
}

/** Many keys that are parked for their pace are no exception: the handler is too slow for so few keys. */
export function aboutSlowKeys(evidence: Evidence): Verdict | undefined {
  const { partitions } = evidence.now;
  const slow = partitions.flatMap(({ parked }) =>
    parked.filter(({ reason }) => reason === 'slow' || reason === 'reading'),
  );
  if (slow.length < OUTAGE_LANES) return undefined;
  const left = `a lag of ${counted(
    partitions.reduce((sum, { lag = 0 }) => sum + lag, 0),
    'record',
  )}`;
  if (evidence.meanRunning >= FULL_RATIO * evidence.now.concurrency) return aboutSlots(evidence, left);
  return aboutThreads(evidence, left) ?? slowHandler(evidence, Math.max(slow.length, evidence.meanRunning), left);
}

export function aboutThreads({ busyRatios, spell, route }: Evidence, left: string): Verdict | undefined {
  const busy = busyRatios.reduce((a, b) => a + b, 0) / busyRatios.length;
  if (!(busy >= BUSY_RATIO)) return undefined;
  return verdict(
    'busy_threads',
    `Busy threads: handlers compute for ${figure(100 * busy)}% of the time of ${counted(busyRatios.length, 'thread')}, with ${left}.`,
    ...aboutHigher(route?.higher),
    `More concurrency would not help. Raise ${spell('workers')} if cores are free, and otherwise add workers.`,
  );
}

function aboutSlots(evidence: Evidence, left: string): Verdict {
  const { now, route } = evidence;
  const setting = spellForRoute(evidence, route?.batches ? 'batchConcurrency' : 'concurrency');
  const slots = `${route?.autoConcurrency ? 'the automatic limit' : setting} (${now.concurrency})`;
  return verdict(
    'slow_dependency',
    `A slow dependency: ${slots} is used up by records that wait, and ${paceOf(evidence)}, with ${left}.`,
    route?.autoConcurrency
      ? `More at once has brought no more throughput, so make the dependency faster; or give ${setting} a number.`
      : `Check what the handler waits for. If that can take more, raise ${setting}.`,
  );
}

function slowHandler(evidence: Evidence, keys: number, left: string): Verdict {
  const batches = evidence.route?.batches ? `raise ${spellForRoute(evidence, 'batchRecords')}` : 'use handleBatch';
  return verdict(
    'slow_handler',
    `A slow handler: ${paceOf(evidence)}, and about ${counted(Math.round(keys), 'key')} have records, each running one at a time, with ${left}.`,
    `More workers or concurrency would not help. Make it faster, ${batches}, or if order does not matter set ${spellForRoute(evidence, 'ordering', 'none')}.`,
  );
}

function paceOf({ finished, attemptMs }: Evidence): string {
  return finished > 0 && attemptMs !== undefined ? `each takes ${span(attemptMs)}` : 'none has finished lately';
}

function hotLane(evidence: Evidence, partition: Behind): Verdict {
  const { offset, laneDepth = 0 } = partition.blocker ?? {};
  const queue = `${counted(laneDepth, 'record')} that must run one at a time`;
  if (evidence.ordering === 'partition') {
    return verdict(
      'hot_partition',
      `Order by partition is the limit: ${nameOf(partition)} has at least ${queue}, and ${paceOf(evidence)}.`,
      `If order matters only within a key, set ${spellForRoute(evidence, 'ordering', 'key')}.`,
    );
  }
  return verdict(
    'hot_key',
    `A hot key: that of offset ${offset} in ${nameOf(partition)} has ${queue}. More workers would not help.`,
    `Make the handler faster, or have the producer use a finer key. To see which it is: \`keylane peek ${nameOf(partition)}:${offset}\``,
  );
}
