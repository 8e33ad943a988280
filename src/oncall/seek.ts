import { SettingsError } from '../config/settings.js';
import { nameOf } from '../core/common/index.js';
import { keepBeginning } from '../core/group/index.js';
import { counted, figure, ranges } from '../observe/wording.js';
import type { TopicPartition } from '../protocol/messages.js';
import {
  finishedBetween,
  isUnowned,
  progressOf,
  readGroup,
  topicsOf,
  refuseUnknown,
  IF_NEW,
  type GroupState,
} from './group-state.js';
import { explainSilence, give, overtake } from './orders.js';
import type { Target } from './places.js';
import { commitIfStopped, logOffsets, resolveTarget, type Session } from './session.js';

export type Where = 'earliest' | 'latest' | number | Date;

interface Move extends TopicPartition {
  from: number | null;
  to: number;
  /** Offsets, so transaction markers and what compaction has removed count too. */
  repeats: number;
  skips: number;
  /** Those whose waiting records are passed over as well. */
  parkedKeys: number;
  /** It goes back behind nothing that has finished. */
  forward: boolean;
}

interface Ending {
  outcome: 'done' | 'not_done' | 'unknown';
  to?: number;
  member?: string;
  why?: string;
}

/** `keylane seek` */
export async function seek(
  session: Session,
  target: Target,
  where: Where,
  { yes, newGroup }: { yes: boolean; newGroup: boolean },
  timeoutMs: number,
): Promise<number> {
  const { group, out } = session;
  const partitions = await resolveTarget(session, target);
  const state = await readGroup(session, group);
  if (!newGroup) refuseUnknown(session, state, IF_NEW);
  const topics = topicsOf(session, state);
  if (!topics.includes(target.topic))
    throw new SettingsError([`${target.topic} is not a topic of the group ${group}: check it, and KAFKA_GROUP_ID`]);
  const moves = await plan(session, state, partitions, where);
  const total = (field: 'repeats' | 'skips' | 'parkedKeys'): number =>
    moves.reduce((sum, move) => sum + move[field], 0);
  const [repeats, skips, parkedKeys] = [total('repeats'), total('skips'), total('parkedKeys')];

  out.table(
    ['Partition', 'Commit point', 'Goes to', 'Repeated', 'Skipped'],
    moves.map((move) => [
      nameOf(move),
      String(move.from ?? 'none'),
      String(move.to),
      figure(move.repeats),
      figure(move.skips),
    ]),
    [1, 2, 3, 4],
  );
  const to = where instanceof Date ? where.toISOString() : String(where);
  const parked = parkedKeys > 0 ? `, and the waiting records of ${counted(parkedKeys, 'parked key')}` : '';
  const asOf = state.members.length > 0 ? ' That is by the last commit, and the group is running.' : '';
  out.say(`A seek to ${to} repeats ${counted(repeats, 'record')}, and skips ${figure(skips)}${parked}.${asOf}`);
  if (repeats > 0)
    out.say(
      'If the handler uses keylane/postgres, records that it has claimed will be skipped as duplicates. To apply them again, call forgetClaims() before they run: see docs/guides/postgres.md.',
    );

  const endings = yes ? await apply(session, state, moves, timeoutMs) : [];
  const shown = moves.map(({ topic, partition, from, to, repeats, skips, parkedKeys }, i) => ({
    ...{ topic, partition, from, to, repeats, skips, parkedKeys },
    ...endings.at(i),
  }));
  const applied = yes && endings.every(({ outcome }) => outcome === 'done');
  out.result({ applied, repeats, skips, partitions: shown });
  if (!yes) out.say('Nothing was changed. To do it, add --yes.');
  const done = shown.filter(({ outcome }) => outcome === 'done');
  if (done.length > 0)
    out.say(`Moved ${ranges(done)}. The new ${done.length > 1 ? 'positions are' : 'position is'} committed.`);
  for (const why of new Set(endings.flatMap((ending) => ending.why ?? [])))
    out.note(`${ranges(shown.filter((each) => each.why === why))}: ${why}`);
  return applied || !yes ? 0 : 1;
}

async function plan(session: Session, state: GroupState, partitions: TopicPartition[], where: Where): Promise<Move[]> {
  if (typeof where === 'number' && partitions.length > 1)
    throw new SettingsError([`an offset belongs to one partition: name it, like ${nameOf(partitions[0])}`]);
  if (where instanceof Date && where.getTime() > Date.now())
    throw new SettingsError([`${where.toISOString()} has not come yet: check its zone, or write --to latest`]);
  const [starts, ends] = await Promise.all([
    logOffsets(session, partitions, 'start'),
    logOffsets(session, partitions, 'end'),
  ]);
  if (typeof where === 'number' && (where < starts[0] || where > ends[0]))
    throw new SettingsError([
      `${nameOf(partitions[0])} has no offset ${where}: choose from ${starts[0]} to ${ends[0]}`,
    ]);
  const named = where === 'earliest' ? starts : where === 'latest' ? ends : undefined;
  const targets = named ?? (where instanceof Date ? await logOffsets(session, partitions, where) : [Number(where)]);
  return partitions.map((partition, i) => {
    const [start, end, to] = [starts[i], ends[i], targets[i]];
    const commit = state.commits.get(nameOf(partition));
    const progress = progressOf(commit, session.settings.offsetReset === 'latest' ? end : start);
    const repeats = finishedBetween(progress, to, end);
    const skips = Math.max(0, to - start) - finishedBetween(progress, start, to);
    const parkedKeys = progress.parked.filter(({ offset }) => offset < to).length;
    // A seek to where it stands may be meant for what has finished since that commit.
    const forward = repeats === 0 && (where === 'latest' || to > progress.position);
    return { ...partition, from: commit?.offset ?? null, to, repeats, skips, parkedKeys, forward };
  });
}

async function apply(
  session: Session,
  state: GroupState,
  moves: readonly Move[],
  timeoutMs: number,
): Promise<Ending[]> {
  session.signal.throwIfAborted();
  if (state.members.length === 0) {
    await overtake(session, moves);
    if (await commitAlone(session, state, moves)) return moves.map(() => ({ outcome: 'done' }));
  }
  const unowned = state.members.length > 0 ? moves.filter((move) => isUnowned(state, move)) : [];
  if (unowned.length > 0)
    throw new Error(
      `nothing was changed: the group runs, but no member owns ${ranges(unowned)}. Stop it, and seek then`,
    );
  const orders = moves.map(({ topic, partition, to: offset, forward }) => ({
    partition: { topic, partition },
    command: { offset, forward },
  }));
  return (await give(session, 'seek', orders, timeoutMs)).map((fate): Ending => {
    const { answer } = fate;
    if (answer?.outcome === 'done') return { outcome: 'done', to: answer.offset, member: answer.member };
    return { outcome: fate.state === 'taken' ? 'unknown' : 'not_done', why: explainSilence(fate) };
  });
}

/** False when a member has joined meanwhile. */
function commitAlone(session: Session, state: GroupState, moves: readonly Move[]): Promise<boolean> {
  const commits = moves.map(({ topic, partition, to }) => {
    const old = state.commits.get(nameOf({ topic, partition }));
    return { topic, partition, offset: to, leaderEpoch: -1, metadata: old ? keepBeginning(old, to) : '' };
  });
  return commitIfStopped(session, session.group, commits);
}
