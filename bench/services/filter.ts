/** A topic of which a handler wants one record in twenty. */
import { encodeHeaders } from '../../src/protocol/headers.js';
import type { OutgoingRecord } from '../../src/protocol/messages.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { percentile } from '../statistics.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { FILTER } from './scenarios.js';
import { perSecond } from './windows.js';

const KEYLANE_FILTER = 'type=notify';
const RUN_RECORDS = 500;

export interface TypedLog extends TopicLayout {
  records: number;
}

export async function seedTyped({ topics }: Rig, scale: number): Promise<TypedLog> {
  const { partitions, oneIn, keys } = FILTER;
  const unit = partitions * RUN_RECORDS;
  const log = { name: 'typed', partitions, records: unit * Math.ceil((FILTER.records * scale) / unit) };
  const [wanted, other] = ['notify', 'viewed'].map((type) => encodeHeaders({ type }));
  const keyBytes = Array.from({ length: keys }, (_, key) => Buffer.from(`k${key}`));
  const value = Buffer.alloc(100, 'x');
  await topics.fill(log, function* (topic): Generator<OutgoingRecord> {
    for (let i = 0; i < log.records; i++) {
      const partition = Math.floor(i / RUN_RECORDS) % partitions;
      yield { topic, partition, key: keyBytes[i % keys], value, headerBlock: i % oneIn === oneIn - 1 ? wanted : other };
    }
  });
  return log;
}

export function measureFilter(rig: Rig, log: TypedLog, filters: boolean): Promise<Figures> {
  return Group.during(rig, log, async (group) => {
    const calls = log.records / (filters ? FILTER.oneIn : 1);
    const member = group.startKeylane('empty', filters ? { KEYLANE_FILTER } : {});
    await member.handled(calls);
    const { spanMs, cpuMicros } = member;
    const peakMiB = peakMiBOf(member.pid);
    await member.stop();
    if (member.count !== calls) throw new Error(`it made ${member.count} calls for ${calls} records`);
    if (!(await group.isAtEnd())) throw new Error('it did not commit the log end');
    const { records } = log;
    return { recordsPerSecond: (1000 * records) / spanMs, cpuMicrosPerRecord: cpuMicros / records, peakMiB, records };
  });
}

export function measureLimitedFilter(rig: Rig, log: TypedLog, scale: number): Promise<Figures> {
  return Group.during(rig, log, async (group) => {
    const member = group.startKeylane('stamp', { KEYLANE_FILTER, KEYLANE_RATE_LIMIT: `${FILTER.perSecond}/s` });
    await member.handled(FILTER.perSecond * Math.max(1, FILTER.seconds * scale));
    const peakMiB = peakMiBOf(member.pid);
    await member.stop();
    const [fromMs, toMs] = [0, 100].map((percent) => percentile(member.startsMs, percent));
    return { recordsPerSecond: perSecond(member.startsMs, fromMs, toMs), peakMiB, records: member.count };
  });
}
