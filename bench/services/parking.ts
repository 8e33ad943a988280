/** Healthy keys beside stuck ones in one partition, and what catching up costs. */
import { freePort } from '../../scripts/lib/ports.mjs';
import { Scrape } from '../../src/harness/worker-handle.js';
import { monotonicMs } from '../../src/protocol/clock.js';
import { placeHash } from '../checksum.js';
import { checkCommitted, type Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { duringOutage } from './outage.js';
import { PARKING } from './scenarios.js';

export interface MixedLog extends TopicLayout {
  healthy: number;
  stuck: number;
}

/** The stuck keys' records lie evenly among the others. */
export async function seedMixed({ topics }: Rig, name: string, healthy: number, stuck: number): Promise<MixedLog> {
  const layout = { name, partitions: 1 };
  const value = Buffer.alloc(PARKING.valueBytes, 'x');
  const all = healthy + stuck;
  function* records(): Generator<{ key: string; value: Buffer }> {
    for (let i = 0; i < all; i++) {
      const isHealthy = Math.floor(((i + 1) * healthy) / all) > Math.floor((i * healthy) / all);
      const draw = placeHash(0, i) >>> 4;
      yield { key: isHealthy ? `k${draw % PARKING.healthyKeys}` : `s${draw % PARKING.stuckKeys}`, value };
    }
  }
  await topics.create(layout, records());
  return { ...layout, healthy, stuck };
}

/** The speed is that of the healthy keys alone, whether or not the others are `down`. */
export function measureParking(rig: Rig, log: MixedLog, down: boolean): Promise<Figures> {
  return Group.during(rig, log, (group) =>
    duringOutage(async (downFile, heal) => {
      const all = log.healthy + log.stuck;
      const address = `127.0.0.1:${await freePort()}`;
      const scrape = async (): Promise<Scrape> => new Scrape(await (await fetch(`http://${address}/metrics`)).text());
      if (!down) heal();
      const member = group.startKeylane('sticking', { BENCH_DOWN: downFile, KEYLANE_HTTP_ADDRESS: address });
      await member.handled(down ? log.healthy : all);
      const recordsPerSecond = (1000 * log.healthy) / member.spanMs;
      const peakMiB = peakMiBOf(member.pid);
      const parkedKeys = (await scrape()).sum('keylane_parked_keys');
      const healedAtMs = monotonicMs();
      heal();
      await member.handled(all);
      const seconds = (monotonicMs() - healedAtMs) / 1000;
      const logReads = (await scrape()).sum('keylane_reread_records_total') / all;
      const catchUpMiB = peakMiBOf(member.pid);
      await member.stop();
      await checkCommitted(rig, group.id, log, group.ranges);
      if (member.count !== all) throw new Error(`it finished ${member.count} records of ${all}`);
      const figures = { records: all, recordsPerSecond, peakMiB, parkedKeys };
      return down ? { ...figures, seconds, logReads, catchUpMiB } : figures;
    }),
  );
}
