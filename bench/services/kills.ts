/** Whether `idempotentBatch` applies each record once, through kills. */
import { until } from '../../src/harness/until.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { Database } from './database.js';
import { countDifferences } from './differences.js';
import { sinkJobOf, type Feed } from './feed.js';
import { Group } from './group.js';
import { KILLS } from './scenarios.js';
import { untilCommitted } from './sink.js';

/** A static member's successor takes over at once. The session is the shortest that a broker allows by default. */
export const STATIC = { KAFKA_GROUP_INSTANCE_ID: 'sink', KAFKA_SESSION_TIMEOUT_MS: '6s' };
/** The kills are spread over this share of the records. Each comes a little late, and the last must still find work. */
const KILLED_SHARE = 0.7;

export async function measureKills(rig: Rig, database: Database, feed: Feed, scale: number): Promise<Figures> {
  const planned = Math.max(2, Math.round(KILLS * scale));
  await database.reset();
  return Group.during(rig, feed, async (group) => {
    const job = sinkJobOf(rig, group, database);
    let kills = 0;
    for (let counted = 0; kills < planned; kills++) {
      const mark = Math.max(counted + 1, (KILLED_SHARE * feed.records * (kills + 1)) / planned);
      const victim = group.startKeylane('counting-sink', STATIC, job);
      await victim.started();
      await until(`${Math.ceil(mark)} records to be applied`, async () => {
        victim.throwIfExited();
        return (await database.counted()) >= mark;
      });
      await victim.kill();
      counted = await database.counted();
      if (counted >= feed.records) break;
    }
    // It is not static, so it leaves a group that can be deleted.
    const last = group.startKeylane('counting-sink', {}, job);
    await untilCommitted(group, last);
    await last.stop();

    const wrongRows =
      countDifferences(feed.outcome.customers, await database.customers()) +
      countDifferences(feed.outcome.counters, await database.counters());
    const repeatsSkipped = group.members.reduce((sum, { count }) => sum + count, 0);
    if (wrongRows === 0 && repeatsSkipped === 0) throw new Error('no record came twice, so the run shows nothing');
    return { records: feed.records, kills, repeatsSkipped, wrongRows };
  });
}
