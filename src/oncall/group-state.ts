/** What Kafka alone says of a group. */
import { nameOf, type Commit } from '../core/common/index.js';
import { decodeGapMap, progressAt, type Progress } from '../core/group/index.js';
import type { GroupDescription } from '../kafka/admin.js';
import type { TopicPartition } from '../protocol/messages.js';
import { ask, type GroupAccess } from './session.js';

export interface GroupState extends GroupDescription {
  /** By partition. */
  commits: Map<string, Commit>;
  owners: Map<string, string>;
}

export async function readGroup({ admin }: GroupAccess, group: string): Promise<GroupState> {
  const [description, commits] = await ask(`Describe on the group ${group}`, () =>
    Promise.all([admin.describeGroup(group), admin.commits(group)]),
  );
  const owned = description.members.flatMap(({ memberId, partitions }) =>
    partitions.map((partition) => [nameOf(partition), memberId] as const),
  );
  return { ...description, commits: new Map(commits.map((each) => [nameOf(each), each])), owners: new Map(owned) };
}

/** Those that it has an owner or a commit for, or that the settings name. */
export function topicsOf({ settings }: GroupAccess, { members, commits }: GroupState): string[] {
  const known: TopicPartition[] = [...commits.values(), ...members.flatMap(({ partitions }) => partitions)];
  const named = settings.topics?.filter((entry) => !entry.startsWith('^')) ?? [];
  return [...new Set([...known.map(({ topic }) => topic), ...named])].sort();
}

/** A group can be steered before its first start, but more often its name is mistyped. */
export function refuseUnknown({ group }: GroupAccess, { members, commits }: GroupState, advice = ''): void {
  if (members.length === 0 && commits.size === 0)
    throw new Error(`the group ${group} has no member and no commit: check KAFKA_GROUP_ID${advice}`);
}

export const IF_NEW = '. If it has yet to start for the first time, add --new-group';

/** Nobody owns it, and no rebalance is about to change that. */
export function isUnowned({ state, members, owners }: GroupState, partition: TopicPartition): boolean {
  return members.length === 0 || (state === 'Stable' && !owners.has(nameOf(partition)));
}

/** Where its next owner would start. `fallback` is for a partition with no commit. */
export function progressOf(commit: Commit | undefined, fallback: number): Progress {
  return commit ? decodeGapMap(commit.offset, commit.metadata) : progressAt(fallback);
}

/** How many of the offsets from one up to another have finished. Those of parked keys cannot be told apart. */
export function finishedBetween({ position, finished }: Progress, from: number, until: number): number {
  const ranges = [[0, position], ...finished];
  return ranges.reduce((sum, [first, end]) => sum + Math.max(0, Math.min(end, until) - Math.max(first, from)), 0);
}
