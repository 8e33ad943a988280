import { hostname } from 'node:os';
import { nameOf } from '../core/common/index.js';
import { decodeGapMap } from '../core/group/index.js';
import { ControlEntries } from '../core/steer/index.js';
import { CommitStore } from '../kafka/control.js';
import { KafkaError } from '../kafka/errors.js';
import { isReachable, leftOf, memberAmong, worstFirst, type MemberStatus } from '../observe/members.js';
import { explainPause, pausesOf } from '../observe/pauses.js';
import { counted, figure, ranges } from '../observe/wording.js';
import { controlGroupOf } from '../protocol/control-group.js';
import type { MemberReport } from '../protocol/member-report.js';
import type { TopicPartition } from '../protocol/messages.js';
import { partitionsOf } from '../protocol/partitions.js';
import { finishedBetween, progressOf, readGroup, refuseUnknown, topicsOf, type GroupState } from './group-state.js';
import type { Output } from './output.js';
import { ask, isForbidden, logOffsets, type GroupAccess, type Session } from './session.js';

const MOST_ROWS = 50;

/** `keylane group` */
export async function showGroup(session: Session, all: boolean): Promise<number> {
  const { admin, group, settings, out } = session;
  const state = await readGroup(session, group);
  refuseUnknown(session, state);
  const topics = await ask('Read on its topics', () => admin.describeTopics(topicsOf(session, state)));
  const existing = [...topics].flatMap(([topic, described]) => {
    if (!(described instanceof KafkaError)) return partitionsOf(topic, described.partitions);
    out.note(`${topic} is left out: ${isForbidden(described) ? 'this principal may not see it' : described.message}`);
    return [];
  });
  const readAtMs = Date.now();
  const [starts, ends, entries] = await Promise.all([
    logOffsets(session, existing, 'start'),
    logOffsets(session, existing, 'end'),
    readPauses(session),
  ]);
  const dueEnds = await dueEndsOf(session, state, existing);
  const partitions = existing.map((partition, i) => {
    const commit = state.commits.get(nameOf(partition));
    const fallback = settings.offsetReset === 'latest' ? ends[i] : starts[i];
    const progress = progressOf(commit, fallback);
    const from = Math.max(starts[i], commit?.offset ?? fallback);
    const lag = Math.max(0, ends[i] - from);
    const paused = entries?.isPaused(partition) ?? null;
    const firstNotDue = dueEnds.get(partition) ?? Infinity;
    // One that the group has passed is stamped in the future, and says nothing of the others.
    const due = Math.max(from, Math.min(ends[i], firstNotDue < from ? Infinity : firstNotDue));
    return {
      ...partition,
      member: state.owners.get(nameOf(partition)) ?? null,
      commitPoint: commit?.offset ?? null,
      logEnd: ends[i],
      lag,
      backlog: paused ? 0 : due - from - finishedBetween(progress, from, due),
      delayed: Math.max(0, ends[i] - due),
      parkedKeys: progress.parked.length,
      paused,
    };
  });
  const totals = (some: typeof partitions): { lag: number; backlog: number } => ({
    lag: some.reduce((sum, { lag }) => sum + lag, 0),
    backlog: some.reduce((sum, { backlog }) => sum + backlog, 0),
  });
  const reports = entries?.reports ?? new Map<string, MemberReport>();
  const members = state.members
    .map((each) => ({
      ...each,
      ...memberAmong(state.members, each, reports.get(each.memberId), readAtMs),
      ...totals(partitions.filter(({ member }) => member === each.memberId)),
    }))
    .sort(worstFirst);
  const left = leftOf(members, reports.values(), readAtMs);
  const { lag, backlog } = totals(partitions);
  const pauses = pausesOf(existing.map((each) => ({ ...each, pauses: [entries?.pauseOf(each) ?? []].flat() })));
  out.result({ group, state: state.state, lag, backlog, members, left, pauses, partitions });
  if (out.json) return 0;

  const size = members.length === 0 ? 'stopped' : `${state.state}, with ${counted(members.length, 'member')}`;
  out.say(`The group ${group} is ${size}. Lag: ${figure(lag)} · Left to do: ${figure(backlog)}`);
  for (const pause of pauses) out.say(explainPause(pause, Date.now()).replaceAll('`', ''));
  if (members.length > 0) showMembers(out, members, left);
  const worst = [...partitions].sort((a, b) => b.lag - a.lag).slice(0, all ? Infinity : MOST_ROWS);
  out.table(
    ['Partition', 'Commit point', 'Log end', 'Lag', 'Left to do', 'Parked keys', 'State'],
    worst.map((each) => [
      nameOf(each),
      String(each.commitPoint ?? 'none'),
      String(each.logEnd),
      ...[each.lag, each.backlog, each.parkedKeys].map(figure),
      each.paused ? 'paused' : !each.member ? 'no owner' : each.delayed > 0 ? `${figure(each.delayed)} not due` : '',
    ]),
    [1, 2, 3, 4, 5],
  );
  if (worst.length < partitions.length) out.say(`The worst ${worst.length} of ${partitions.length}: --all shows each.`);
  return 0;
}

function showMembers(out: Output, members: readonly MemberStatus[], left: readonly MemberStatus[]): void {
  const idOf = ({ instanceId, memberId }: MemberStatus): string => instanceId || memberId;
  const pageOf = (member: MemberStatus): string =>
    member.url === null ? 'none' : isReachable(member, hostname()) ? member.url : `${member.url} on ${member.hostname}`;
  const rows = members.map((each) => [
    idOf(each),
    each.host.replace(/^\//, ''),
    figure(each.lag ?? 0),
    each.reason,
    each.reason === 'unknown' ? '' : pageOf(each),
    ranges(each.partitions),
  ]);
  out.table(['Member', 'Host', 'Lag', 'Reason', 'Page', 'Partitions'], rows, [2]);
  for (const each of members) if (each.reason !== 'none') out.say(`${idOf(each)}: ${each.sentence}`);
  for (const each of left) out.say(`${each.name}: ${each.headline}`);
}

/** Where the due records end, in the partitions whose commits name a delay. */
async function dueEndsOf(
  session: Session,
  { commits }: GroupState,
  partitions: readonly TopicPartition[],
): Promise<Map<TopicPartition, number>> {
  const delaysMs = partitions.map((partition) => {
    const commit = commits.get(nameOf(partition));
    return commit && decodeGapMap(commit.offset, commit.metadata).delay?.delayMs;
  });
  const ends = new Map<TopicPartition, number>();
  for (const delayMs of new Set(delaysMs)) {
    if (!delayMs) continue;
    const alike = partitions.filter((_, i) => delaysMs[i] === delayMs);
    const offsets = await logOffsets(session, alike, new Date(Date.now() - delayMs));
    alike.forEach((partition, i) => ends.set(partition, offsets[i]));
  }
  return ends;
}

/** Undefined when this principal may not know. */
export async function readPauses({ admin, group, out }: GroupAccess): Promise<ControlEntries | undefined> {
  const control = controlGroupOf(group);
  try {
    return new ControlEntries(
      await ask(`Describe on the group ${control}`, () => new CommitStore(admin, control).read()),
    );
  } catch (error) {
    if (!(error instanceof KafkaError && isForbidden(error))) throw error;
    out.note(`Pauses and reasons are not shown: ${error.message}`);
    return undefined;
  }
}
