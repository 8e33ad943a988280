/** Urgent records beside a bulk backlog, under one limit. */
import { until } from '../../src/harness/until.js';
import { monotonicMs } from '../../src/protocol/clock.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { percentile } from '../statistics.js';
import type { TopicLayout } from '../topics.js';
import { Group } from './group.js';
import { PRIORITY } from './scenarios.js';
import { largestWindow, perSecond } from './windows.js';

/** With one partition of urgent records, two of the members have to lend their shares to the third. */
export async function measurePriority(
  rig: Rig,
  bulk: TopicLayout,
  partitions: number,
  scale: number,
): Promise<Figures> {
  const urgent = { name: `urgent-${partitions}`, partitions };
  await rig.topics.create(urgent);
  const urgentTopic = rig.topics.nameOf(urgent);
  const limit = PRIORITY.perSecond;
  const records = Math.ceil(limit * PRIORITY.seconds * scale);
  return Group.during(rig, bulk, async (group) => {
    const job = { urgentTopic, bulkTopic: group.topic, rate: `${limit}/s` };
    const members = Array.from({ length: PRIORITY.members }, () =>
      group.startKeylane('priority', { KEYLANE_TOPICS: '' }, job),
    );
    await Promise.all(members.map((member) => member.started()));
    await group.wait(PRIORITY.calmSeconds * scale);
    await rig.topics.cluster.produceAll(
      Array.from({ length: records }, (_, i) => ({
        topic: urgentTopic,
        partition: i % partitions,
        key: `k${i}`,
        value: 'x',
      })),
    );
    const fromMs = monotonicMs();
    const urgentMs = (): number[] => members.flatMap(({ calls }) => calls.map(({ startMs }) => startMs));
    await until('the urgent records', () => urgentMs().length >= records, 60_000 + (5000 * records) / limit);
    await group.wait(PRIORITY.calmSeconds * scale);
    const endMs = monotonicMs();
    await Promise.all(members.map((member) => member.stop()));
    await group.checkBacklog();

    const allMs = members.flatMap(({ startsMs }) => startsMs);
    const toMs = percentile(urgentMs(), 100);
    const [all, ofUrgent] = [allMs, urgentMs()].map((timesMs) => (100 * perSecond(timesMs, fromMs, toMs)) / limit);
    return {
      urgentPercent: ofUrgent,
      bulkPercent: all - ofUrgent,
      largestWindow: largestWindow(allMs, 1000 * PRIORITY.windowSeconds),
      recordsPerSecond: perSecond(allMs, fromMs, endMs),
      seconds: (toMs - fromMs) / 1000,
    };
  });
}
