import type { SinkJob } from '../job.js';
import type { Rig } from '../measure.js';
import type { TopicLayout } from '../topics.js';
import { changesOf, outcomeOf, valueOf, type Outcome } from './changes.js';
import type { Database } from './database.js';
import type { Group } from './group.js';
import { BAD, CDC } from './scenarios.js';

/** A topic of changes, and what must come of them. */
export interface Feed extends TopicLayout {
  records: number;
  outcome: Outcome;
}

export async function seedFeed(
  { topics }: Rig,
  scale: number,
  badOneIn?: number,
  name = badOneIn ? 'changes-bad' : 'changes',
): Promise<Feed> {
  // Never so few that none is bad.
  const records = Math.max(BAD.oneIn, Math.round(CDC.records * scale));
  const stream = { records, keys: Math.ceil(records / CDC.recordsPerKey), badOneIn };
  const layout = { name, partitions: CDC.partitions };
  function* encoded(): Generator<{ partition: number; key: string; value: string | null }> {
    for (const change of changesOf(stream)) {
      const { id } = change;
      yield { partition: id % layout.partitions, key: JSON.stringify({ id }), value: valueOf(change) };
    }
  }
  await topics.create(layout, encoded());
  return { ...layout, records, outcome: outcomeOf(changesOf(stream)) };
}

export function sinkJobOf({ topics }: Rig, { id, topic, ranges }: Group, { url }: Database): SinkJob {
  const { bootstrap } = topics;
  return { bootstrap, topic, group: id, partitions: ranges.length, databaseUrl: url, connections: CDC.connections };
}
