/** Why one route lags, once Kafka and the group are known to be well. */
import { nameOf } from '../core/common/index.js';
import { OUTAGE_LANES } from '../core/failure/index.js';
import type { Blocker, PartitionSnapshot, Snapshot } from '../core/index.js';
import { aboutCapacity, aboutLimits, aboutSlowKeys } from './capacity-reason.js';
import { aboutCrashes, aboutParkingLimit, aboutTroubledKeys } from './isolation-reason.js';
import { HANG_FACTOR, LAG_WINDOW_MS, skipCommand, spellForRoute, verdict } from './verdict.js';
import type { Behind, Evidence, Verdict } from './verdict.js';
import { counted, figure, PARKED_REASONS, ranges, span } from './wording.js';

/** Samples are a second apart, so a recovery is known no better than this. */
const SAMPLE_MS = 1000;

export function aboutWork(evidence: Evidence): Verdict {
  const { now, before } = evidence;
  const crashes = aboutCrashes(evidence);
  if (crashes) return crashes;
  const paused = now.partitions.filter((partition) => partition.paused);
  const failing = now.outage || (before !== undefined && everyKeyFails(now, evidence.finished));
  if (failing && paused.length < Math.max(1, now.partitions.length)) return aboutOutage(evidence);
  const full = aboutParkingLimit(evidence);
  if (full) return full;
  if (evidence.deadLetters) return aboutDeadLetters(evidence.deadLetters);
  const earlier = new Map(before?.partitions.map((partition) => [nameOf(partition), partition]));
  const behind: Behind[] = [];
  let inherited = 0;
  for (const partition of now.partitions) {
    if (partition.paused) continue;
    const { commitPoint = 0, backlog = 0 } = partition;
    const lag = dueLagOf(partition);
    const then = earlier.get(nameOf(partition));
    if (then?.logEnd === undefined) inherited += backlog;
    else if (partition.parked.length > 0) {
      // Its commit point is a parked key's, which says nothing of the others.
      const arrived = (partition.logEnd ?? 0) - then.logEnd;
      if (backlog > arrived) behind.push({ ...partition, lag, backlog, moved: true, blocker: undefined });
    } else if (lag > 0 && commitPoint < then.logEnd - (then.delayed ?? 0))
      behind.push({ ...partition, lag, backlog, moved: commitPoint !== then.commitPoint });
  }
  behind.sort((a, b) => b.backlog - a.backlog);
  const parks = now.partitions.some(({ parked, paused }) => parked.length > 0 && !paused);
  const lags = behind.length > 0 || parks || inherited > 0;
  // Such keys hold commit points and slots, which would read as one stuck record or as a slow dependency.
  const troubled = lags && !behind.some(holdsUpItself) ? aboutTroubledKeys(evidence) : undefined;
  if (troubled) return troubled;
  const recovery = lags ? (aboutStuck(evidence, behind) ?? aboutRecovery(evidence)) : undefined;
  if (recovery) return recovery;
  if (behind.length > 0) return aboutLimits(evidence, behind) ?? aboutCapacity(evidence, behind);
  if (paused.length > 0) return aboutPaused(paused);
  if (inherited === 0 && parks) return aboutSlowKeys(evidence) ?? aboutParked(evidence);
  if (inherited === 0 && now.partitions.some(({ delayed = 0 }) => delayed > 0)) return aboutDelay(evidence);
  const GROUP = 'For the whole group: `keylane group`';
  return inherited > 0
    ? verdict('rebalance', `A rebalance has just brought partitions with ${counted(inherited, 'record')} to do.`, GROUP)
    : verdict(
        'none',
        `Not lagging here: all that was in this worker's partitions ${span(LAG_WINDOW_MS)} ago has finished.`,
        ...aboutFilter(evidence),
        GROUP,
      );
}

/** What is not due yet is no lag of the worker's. */
export function dueLagOf({ lag = 0, delayed = 0, paused }: PartitionSnapshot): number {
  return paused ? 0 : Math.max(0, lag - delayed);
}

function aboutDelay(evidence: Evidence): Verdict {
  const { partitions } = evidence.now;
  const waiting = counted(
    partitions.reduce((sum, { delayed = 0 }) => sum + delayed, 0),
    'record',
  );
  const nextMs = Math.min(...partitions.map(({ dueInMs = Infinity }) => dueInMs));
  const delay = `${spellForRoute(evidence, 'delay')} of ${span(evidence.route?.delayMs ?? 0)}`;
  return verdict(
    'delay',
    `Not lagging here: all that is due has finished, and ${delay} holds ${waiting}.`,
    ...(nextMs < Infinity ? [`The next is due in ${span(nextMs)}.`] : []),
    'Nothing need be done.',
  );
}

/** A filter that is mistyped drops everything, and looks like a worker that keeps up. */
function aboutFilter(evidence: Evidence): string[] {
  const { filtered = 0, finished } = evidence;
  if (filtered === 0 || finished > 0) return [];
  return [`None of the last ${figure(filtered)} has run, because of ${spellForRoute(evidence, 'filter')}.`];
}

/** Its oldest record waits for something that more turns would not cure. */
function holdsUpItself({ blocker, moved }: Behind): boolean {
  const reason = blocker?.waitReason;
  return reason === 'rate_limit' || (reason === 'dead_letter' && !moved);
}

/** With few keys the core declares no outage, since its evidence needs more. `finished` is of the last window. */
export function everyKeyFails({ failing, failingRecords }: Snapshot, finished: number): boolean {
  const lasting = failingRecords > 1 && failing[0].forMs >= SAMPLE_MS;
  return lasting && finished === 0 && failing.every(({ likelyBad }) => !likelyBad);
}

/** Bad records at the head of every lane look the same as a dependency that is down, so it gives both. */
function aboutOutage(evidence: Evidence): Verdict {
  const { failing, failingRecords, outage } = evidence.now;
  const classes = [...new Set(failing.map(({ errorClass }) => errorClass))].slice(0, 3).join(', ');
  const places = failing.map((record) => `${nameOf(record)}:${record.offset}`);
  const forMs = failing.at(0)?.forMs;
  const clock = (ms: number): string => new Date(evidence.wallMs - ms).toISOString().slice(11, 16);
  const how = `${classes && ` (${classes})`}${forMs === undefined ? '' : `, since ${clock(forMs)} UTC, for ${span(forMs)}`}`;
  return verdict(
    'outage',
    outage
      ? `An outage: nearly every key fails${how}. Work is held while single records probe.`
      : `An outage: all ${failingRecords} keys that have records fail${how}.`,
    `Either a dependency is down, or the records that fail are bad themselves${places.length > 0 ? `, such as ${places.join(', ')}` : ''}.`,
    'Work resumes by itself when a dependency is back.',
    `For bad records, fix the handler, or have it throw PermanentError${outage ? `, or set ${spellForRoute(evidence, 'outageDetection', 'off')}` : ''}.`,
    `Giving up needs ${spellForRoute(evidence, 'deadLetterTopic')}.`,
    places.length > 0
      ? `To look at the first: \`keylane peek ${places[0]}\``
      : 'See the record-failed lines in the log.',
  );
}

function aboutDeadLetters({ share, agoMs }: NonNullable<Evidence['deadLetters']>): Verdict {
  const many = share > 0.99 ? 'Every record is' : `${figure(Math.round(100 * share))}% of the latest records are`;
  return verdict(
    'dead_letters',
    `${many} dead-lettered, the last ${span(Math.max(SAMPLE_MS, agoMs))} ago.`,
    'Fix the cause, and replay them. To see their errors: `keylane dead-letters list --since 1h`',
  );
}

function aboutStuck(evidence: Evidence, behind: readonly Behind[]): Verdict | undefined {
  const { now, finished, attemptMs = 0 } = evidence;
  // When many records hang and none finishes, the oldest is no more to blame than the rest.
  const allHang = finished === 0 && now.running >= Math.max(2, Math.min(OUTAGE_LANES, now.concurrency));
  const hangs = ({ runningMs = 0 }: Blocker): boolean =>
    !allHang && runningMs >= Math.max(LAG_WINDOW_MS, HANG_FACTOR * attemptMs);
  const fails = (blocker: Blocker): boolean => blocker.failures > 0 && !awaitsRetryAfterOutage(evidence, blocker);
  const stuck = behind.filter(({ moved, blocker }) => !moved && blocker && (fails(blocker) || hangs(blocker)));
  const [worst] = stuck.sort((a, b) => b.lag - a.lag);
  if (!worst?.blocker) return undefined;
  const { offset, failures, errorClass, runningMs = 0, waitReason } = worst.blocker;
  const conduct =
    failures > 0 ? `has failed ${counted(failures, 'time')} (${errorClass})` : `has run for ${span(runningMs)}`;
  const others = stuck.length > 1 ? `, and ${counted(stuck.length - 1, 'other partition')} likewise` : '';
  const holds = `holds the commit point ${counted(worst.lag, 'record')} back${others}`;
  return verdict(
    'stuck_record',
    `A stuck record: offset ${offset} of ${nameOf(worst)} ${conduct} and ${holds}.`,
    waitReason === 'dead_letter'
      ? 'Its dead letter is not accepted. Check that the topic exists and may be written: `keylane check`'
      : adviceOn(evidence, `${nameOf(worst)}:${offset}`),
  );
}

function adviceOn(evidence: Evidence, place: string): string {
  return `Look at it with \`keylane peek ${place}\` and fix the cause, or give it up with ${skipCommand(evidence, place)}`;
}

/** Its last failure was one of the outage that is over. */
function awaitsRetryAfterOutage({ recoveredMs }: Evidence, { failures, failedAgoMs = 0 }: Blocker): boolean {
  return failures > 0 && recoveredMs !== undefined && failedAgoMs > recoveredMs - SAMPLE_MS;
}

function aboutRecovery(evidence: Evidence): Verdict | undefined {
  const { now, before, recoveredMs } = evidence;
  if (recoveredMs === undefined) return undefined;
  const lagOf = ({ partitions }: Snapshot): number => partitions.reduce((sum, each) => sum + dueLagOf(each), 0);
  const gained = lagOf(before ?? now) - lagOf(now);
  const backsOff = now.partitions.some(({ blocker }) => blocker && awaitsRetryAfterOutage(evidence, blocker));
  if (gained <= 0 && !backsOff && recoveredMs >= 2 * LAG_WINDOW_MS) return undefined;
  const outlook = gained > 0 ? `, which takes about ${span((lagOf(now) / gained) * LAG_WINDOW_MS)} at this pace` : '';
  return verdict(
    'catching_up',
    `Catching up: work went on ${span(recoveredMs)} ago, after an outage, with ${counted(lagOf(now), 'record')} left${outlook}.`,
    'Nothing need be done. To follow it: `keylane group`',
  );
}

function aboutPaused(paused: readonly PartitionSnapshot[]): Verdict {
  const lag = paused.reduce((sum, partition) => sum + (partition.lag ?? 0), 0);
  return verdict(
    'paused',
    `Paused: ${ranges(paused)}, with a lag of ${counted(lag, 'record')}. Nothing of it starts until it is resumed,`,
    `by the service's own resume() if that paused it, or else by \`keylane resume ${paused[0].topic}\``,
  );
}

function aboutParked(evidence: Evidence): Verdict {
  const partitions = evidence.now.partitions.filter(({ parked, paused }) => parked.length > 0 && !paused);
  const keys = partitions.reduce((sum, { parked }) => sum + parked.length, 0);
  const [worst] = partitions.sort((a, b) => (b.lag ?? 0) - (a.lag ?? 0));
  const { offset, reason, errorClass } = worst.parked[0];
  const place = `${nameOf(worst)}:${offset}`;
  const why = `${PARKED_REASONS[reason]}${errorClass ? ` (${errorClass})` : ''}`;
  const advice = {
    failing: adviceOn(evidence, place),
    rate_limit: `Let it drain, or raise ${spellForRoute(evidence, 'keyRateLimit')}.`,
    slow: `Make the handler faster for that key, or have its producer use a finer one. To see which it is: \`keylane peek ${place}\``,
    reading: `It goes on by itself. To see which key it is: \`keylane peek ${place}\``,
  };
  return verdict(
    'parked_keys',
    `Only parked keys lag: ${figure(keys)} of them, while the others are current.`,
    `That of offset ${offset} in ${nameOf(worst)} ${why}, ${counted(worst.lag ?? 0, 'record')} back. More workers would not help.`,
    advice[reason],
  );
}
