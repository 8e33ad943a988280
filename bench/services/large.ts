/** One healthy partition, the last, beside stuck partitions of large records. */
import { randomBytes } from 'node:crypto';
import { until } from '../../src/harness/until.js';
import { monotonicMs } from '../../src/protocol/clock.js';
import { placeHash } from '../checksum.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { duringOutage } from './outage.js';
import { LARGE } from './scenarios.js';

/** The stuck partitions may still be filling memory when the healthy one is done. */
const SETTLE_SECONDS = 2;

export interface LargeLog extends TopicLayout {
  healthy: number;
}

export async function seedLarge({ topics }: Rig, scale: number): Promise<LargeLog> {
  const { stuckKeys, minBytes, maxBytes } = LARGE;
  const log = { name: 'large', partitions: 1 + stuckKeys.length, healthy: Math.ceil(LARGE.healthy * scale) };
  const small = Buffer.alloc(100, 'x');
  // The handler reads the first byte.
  const noise = randomBytes(maxBytes).fill('x', 0, 1);
  function* records(): Generator<{ partition: number; key: string; value: Buffer }> {
    for (let i = 0; i < log.healthy; i++)
      yield { partition: stuckKeys.length, key: `k${i % LARGE.healthyKeys}`, value: small };
    for (let i = 0; i < LARGE.recordsEach * Math.min(1, scale); i++) {
      for (let partition = 0; partition < stuckKeys.length; partition++) {
        const bytes = minBytes + ((placeHash(partition, i) >>> 4) % (maxBytes - minBytes));
        yield { partition, key: `s${partition}-${i % stuckKeys[partition]}`, value: noise.subarray(0, bytes) };
      }
    }
  }
  await topics.create(log, records());
  return log;
}

/** Unless `beside`, the group starts at the end of the stuck partitions. */
export function measureLarge(rig: Rig, log: LargeLog, beside: boolean): Promise<Figures> {
  const run = (group: Group): Promise<Figures> =>
    duringOutage(async (downFile) => {
      const member = group.startKeylane('tenant', {}, { waitMs: LARGE.waitMs, downFile });
      await member.started();
      const startMs = monotonicMs();
      const limitMs = Math.max(5000, (1000 * log.healthy) / LARGE.slowestPerSecond);
      const reaches = async (count: number): Promise<boolean> => {
        const isOver = (): boolean => {
          member.throwIfExited();
          return member.count >= count || monotonicMs() > startMs + limitMs;
        };
        await until(`${count} healthy records`, isOver, Infinity);
        return member.count >= count;
      };
      await reaches(log.healthy / 2);
      const half = { count: member.count, spanMs: member.spanMs };
      const finished = await reaches(log.healthy);
      const records = member.count;
      const spanMs = finished ? member.spanMs : monotonicMs() - startMs;
      if (beside) await group.wait(SETTLE_SECONDS);
      member.throwIfExited();
      const peakMiB = peakMiBOf(member.pid);
      await member.stop();
      if (member.count > log.healthy) throw new Error(`it finished ${member.count} records of ${log.healthy}`);
      return {
        recordsPerSecond: (1000 * records) / spanMs,
        warmRecordsPerSecond:
          records > half.count ? (1000 * (records - half.count)) / (spanMs - half.spanMs) : undefined,
        peakMiB,
        records,
        unfinished: log.healthy - records,
      };
    });
  return Group.during(rig, log, run, (partition) => !beside && partition < LARGE.stuckKeys.length);
}
