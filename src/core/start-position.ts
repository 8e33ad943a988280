import { decodeGapMap, type Range } from './gap-map.js';
import type { Commit, CoreSettings } from './ports.js';

export interface Log {
  start: number;
  end: number;
  /** The end as the isolation level sees it. */
  readable: number;
}

export interface StartPosition {
  offset: number;
  leaderEpoch: number;
  finished: Range[];
  /** Why it is not where the commit or the hook said. */
  reset?: string;
  /** Why the commit's metadata was not used. */
  ignored?: string;
}

/** Where a partition starts. An error means that it has no valid position, and the policy forbids choosing one. */
export function chooseStart(
  commit: Commit,
  fromHook: number | undefined,
  log: Log,
  policy: CoreSettings['offsetReset'],
): StartPosition | Error {
  const offset = fromHook ?? commit.offset;
  const map = fromHook === undefined && offset >= 0 ? decodeGapMap(offset, commit.metadata) : [];
  let finished = Array.isArray(map) ? map : [];
  let ignored = Array.isArray(map) ? undefined : map.ignored;
  if ((finished.at(-1)?.[1] ?? 0) > log.end) {
    finished = [];
    ignored = 'it reaches beyond the end of the log';
  }
  if (offset >= log.start && offset <= log.end) {
    return { offset, leaderEpoch: fromHook === undefined ? commit.leaderEpoch : -1, finished, ignored };
  }
  if (offset < 0) return byPolicy(log, policy, undefined);
  if (offset > log.end) return byPolicy(log, policy, `offset ${offset} is beyond the end of the log, ${log.end}`);
  const start = byPolicy(log, policy, `the log was trimmed past offset ${offset}, and now starts at ${log.start}`);
  // Trimming leaves the rest of the log as it was, so what finished there still has.
  return start instanceof Error ? start : { ...start, finished: finished.filter(([, to]) => to > start.offset) };
}

function byPolicy(log: Log, policy: CoreSettings['offsetReset'], reset: string | undefined): StartPosition | Error {
  if (policy === 'error') return new Error(reset ?? 'the group has no committed offset');
  return { offset: policy === 'earliest' ? log.start : log.readable, leaderEpoch: -1, finished: [], reset };
}

/** Why the position of a running partition is no longer good. */
export interface Reset {
  reason: string;
  from: number;
  /** Where to go on, when the cause says so. Otherwise the policy decides. */
  to?: number | 'start';
}

/** Where a partition goes on after a reset. It never passes an unfinished record that the log still has. */
export function afterReset(
  { reason, to }: Reset,
  commitPoint: number,
  log: Log,
  policy: CoreSettings['offsetReset'],
): StartPosition | Error {
  const start = byPolicy(log, policy, reason);
  if (start instanceof Error) return start;
  const chosen = to === 'start' ? log.start : (to ?? start.offset);
  const trimmed = to === undefined && commitPoint < log.start;
  return { ...start, offset: trimmed ? chosen : Math.max(log.start, Math.min(chosen, commitPoint)) };
}
