/** Why a route lags when it is shielding itself from some of its records. */
import { nameOf } from '../core/common/index.js';
import { LONGEST_BYTES, mostParkedKeys } from '../core/group/index.js';
import { aboutThreads } from './capacity-reason.js';
import { skipCommand, spellForRoute, verdict, type Evidence, type Verdict } from './verdict.js';
import { counted, figure, ranges, span } from './wording.js';

/** Troubled keys leave an eighth of the slots. Healthy keys with a backlog would take those too. */
const FREE_RATIO = 0.9;

export function aboutCrashes(evidence: Evidence): Verdict | undefined {
  const { partitions, runningAlone } = evidence.now;
  const owner = partitions.find(({ suspect, paused }) => suspect && !paused);
  if (!owner?.suspect) {
    if (!runningAlone) return undefined;
    return verdict(
      'crash_search',
      'Records run one at a time, to find one that ends the process: earlier owners died with no progress.',
      'That ends by itself. If they were killed from outside, look at the memory limit and the liveness probe.',
    );
  }
  const { offset, crashes, retryInMs } = owner.suspect;
  const place = `${nameOf(owner)}:${offset}`;
  return verdict(
    'crashing_record',
    `A record may be ending the process: that has happened ${counted(crashes, 'time')} while ${place} ran alone.`,
    retryInMs > 0 ? `It runs again in ${span(retryInMs)}.` : 'All other records wait for its next attempt.',
    `Look at it with \`keylane peek ${place}\` and fix the handler, or give it up with ${skipCommand(evidence, place)}`,
  );
}

export function aboutParkingLimit({ now }: Evidence): Verdict | undefined {
  const full = now.partitions.filter(({ parkingFull, paused }) => parkingFull && !paused);
  if (full.length === 0) return undefined;
  const most = figure(mostParkedKeys(now.metadataBytes));
  const raise = `Raise the broker's offset.metadata.max.bytes to ${LONGEST_BYTES}, which allows ${figure(mostParkedKeys(LONGEST_BYTES))}; Keylane finds that by itself.`;
  const spread = 'A higher offset.metadata.max.bytes would not help, but more partitions would.';
  return verdict(
    'parking_full',
    `Too many stuck keys: a partition can park ${most}, so healthy keys wait in ${ranges(full)}.`,
    now.metadataBytes < LONGEST_BYTES ? raise : spread,
    'Or fix what those keys wait for. To list them: `keylane status --all`',
  );
}

/** Only while nothing that is known holds up the other keys. */
export function aboutTroubledKeys(evidence: Evidence): Verdict | undefined {
  const { now, route, meanRunning } = evidence;
  const waiting = route?.keysAwaitingSlots ?? 0;
  const held = now.partitions.some(({ flow, paused }) => flow !== 'fetching' && !paused);
  if (waiting === 0 || held || meanRunning > FREE_RATIO * now.concurrency) return undefined;
  if (evidence.busyRatios.length === 0 || aboutThreads(evidence, '')) return undefined;
  const setting = spellForRoute(evidence, route?.batches ? 'batchConcurrency' : 'concurrency');
  return verdict(
    'troubled_keys',
    `Keys that fail or are slow lag: ${figure(waiting)} wait for their share of the slots, while other keys have slots free.`,
    `Fix what they wait for. To give them more turns, lower ${spellForRoute(evidence, 'handlerTimeout')} or raise ${setting}.`,
  );
}
