import type { Commit, CoreSettings, LogBound } from '../common/index.js';
import type { Range } from './gap-map.js';
import { decodeProgress, topOf, type ParkedEntry } from './parked-map.js';

export const RECREATED = 'the topic was deleted and created again';

export interface Log {
  start: number;
  end: number;
  /** The end as the isolation level sees it. */
  readable: number;
  /** Of the newest leader that answered. */
  leaderEpoch: number;
}

export interface StartPosition {
  /** Where the first reader starts. Parked keys can lie below it. */
  offset: number;
  leaderEpoch: number;
  finished: readonly Range[];
  parked?: readonly ParkedEntry[];
  /** Why it is not where the commit or the hook said. */
  reset?: string;
  /** Why the commit's metadata was not used. */
  ignored?: string;
}

/** Where a partition starts. An error means that it has no valid position, and the policy forbids choosing one. */
export function chooseStart(
  commit: Commit | undefined,
  fromHook: number | undefined,
  log: Log,
  policy: CoreSettings['offsetReset'],
  ordering = 'key',
): StartPosition | Error {
  const wanted = fromHook === undefined ? commit : { offset: fromHook, leaderEpoch: -1, metadata: '' };
  if (!wanted) return byPolicy(log, policy, undefined);
  const { leaderEpoch } = wanted;
  let map = decodeProgress(wanted.offset, wanted.metadata, ordering);
  if ('position' in map && topOf(map) > Math.max(log.end, wanted.offset)) {
    map = { ignored: 'it reaches beyond the end of the log' };
  }
  const ignored = 'ignored' in map ? map.ignored : undefined;
  const { position: offset, ...known } =
    'position' in map ? map : { position: wanted.offset, finished: [], parked: [] };
  const parked = known.parked.length > 0 ? known.parked : undefined;
  let { finished } = known;
  // A newer leader with a shorter log has truncated it. Its answer to the fetcher says where, which no policy can know.
  const truncated = leaderEpoch >= 0 && log.leaderEpoch > leaderEpoch;
  if (offset >= log.start && (offset <= log.end || truncated))
    return { offset, leaderEpoch, finished, parked, ignored };
  if (offset > log.end) return byPolicy(log, policy, `offset ${offset} is beyond the end of the log, ${log.end}`);
  const start = byPolicy(log, policy, `the log was trimmed past offset ${offset}, and now starts at ${log.start}`);
  if (start instanceof Error) return start;
  // Trimming leaves the rest of the log as it was, so what finished there still has.
  finished = finished.filter(([, to]) => to > start.offset);
  if (finished.length === 0) return start;
  const left = parked?.map((key) => (key.offset < start.offset ? { hash: key.hash, offset: start.offset } : key));
  return { ...start, leaderEpoch, finished, parked: left };
}

/** A broker that has been deposed, and does not know it yet, gives the end that the log had then. */
export function isOutdated(end: LogBound, knownEpoch: number): boolean {
  return end.leaderEpoch >= 0 && end.leaderEpoch < knownEpoch;
}

function byPolicy(log: Log, policy: CoreSettings['offsetReset'], reset: string | undefined): StartPosition | Error {
  if (policy === 'error') return new Error(reset ?? 'the group has no committed offset');
  const offset = policy === 'earliest' ? log.start : log.readable;
  return { offset, leaderEpoch: log.leaderEpoch, finished: [], reset };
}

/** Why the position of a running partition is no longer good. */
export interface Reset {
  reason: string;
  /** Where to go on, when the cause says so. Otherwise the policy decides. */
  to?: number | 'start';
}

/**
 * Where a partition goes on after a reset. It never passes an unfinished record that the log still has. `readEpoch` is
 * the leader epoch of what was read last.
 */
export function afterReset(
  { reason, to }: Reset,
  commitPoint: number,
  log: Log,
  policy: CoreSettings['offsetReset'],
  readEpoch = -1,
): StartPosition | Error {
  const start = byPolicy(log, policy, reason);
  if (start instanceof Error) return start;
  const chosen = to === 'start' ? log.start : (to ?? start.offset);
  const trimmed = to === undefined && commitPoint < log.start;
  const offset = trimmed ? chosen : Math.max(log.start, Math.min(chosen, commitPoint));
  // The log may have been truncated again since. Under the present leader's epoch, the fetcher would not notice.
  const recheck = typeof to === 'number' && offset > log.start && readEpoch >= 0;
  return { ...start, offset, leaderEpoch: recheck ? readEpoch : start.leaderEpoch };
}

export interface Seek {
  /** The command's. */
  id: string;
  offset: number;
  /** It was to repeat nothing. */
  forward: boolean;
}

/** As far as the log has the offset. Nothing of the commit is kept, but what a forward seek finds finished beyond it. */
export function afterSeek(seek: Seek, commit: Commit | undefined, log: Log, ordering = 'key'): StartPosition {
  const passed = seek.forward && commit !== undefined && commit.offset <= log.end ? commit : undefined;
  const target = Math.max(log.start, Math.min(seek.offset, log.end), passed?.offset ?? 0);
  const map = passed && decodeProgress(passed.offset, passed.metadata, ordering);
  if (!passed || !map || 'ignored' in map || topOf(map) > log.end || topOf(map) <= target)
    return { offset: target, leaderEpoch: log.leaderEpoch, finished: [] };
  const offset = Math.max(target, map.position);
  // A parked key has not run its records beyond the target, though the other keys have.
  const parked = map.parked.map((key) => (key.offset < target ? { hash: key.hash, offset: target } : key));
  return { offset, leaderEpoch: passed.leaderEpoch, finished: map.finished.filter(([, to]) => to > offset), parked };
}
