/** A delay: how punctual it is, and what a long one costs. */
import { until } from '../../src/harness/until.js';
import { monotonicMs } from '../../src/protocol/clock.js';
import type { Contender } from '../contender.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { percentile } from '../statistics.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf, watchCpu } from '../usage.js';
import { Group } from './group.js';
import { DELAY, LONG_DELAY } from './scenarios.js';

const SEND_EVERY_MS = 5;

export async function measureDelay(rig: Rig, scale: number): Promise<Figures> {
  const { partitions, perSecond, keys } = DELAY;
  const layout = { name: 'delay', partitions };
  const delayMs = Math.ceil(1000 * DELAY.delaySeconds * scale);
  const records = Math.ceil(perSecond * DELAY.seconds * scale);
  await rig.topics.create(layout);
  return Group.during(rig, layout, async (group) => {
    const join = (): Contender => group.startKeylane('delayed', { KEYLANE_DELAY: `${delayMs}ms` });
    const send = async (): Promise<void> => {
      const sends: Promise<unknown>[] = [];
      for (let sent = 0, startMs = monotonicMs(); sent < records; await group.wait(SEND_EVERY_MS / 1000)) {
        const length = Math.min(records, Math.floor((perSecond * (monotonicMs() - startMs)) / 1000)) - sent;
        const some = Array.from({ length }, () => ({ topic: group.topic, key: `k${sent++ % keys}`, value: 'x' }));
        sends.push(rig.topics.cluster.produceAll(some).catch((error: unknown) => error));
      }
      const failure = (await Promise.all(sends)).find((outcome) => outcome instanceof Error);
      if (failure) throw failure;
    };
    const first = join();
    const restart = async (): Promise<Contender> => {
      await until(
        'half of the records',
        () => (first.throwIfExited(), first.count >= records / 2),
        4 * delayMs + 60_000,
      );
      await first.stop();
      const next = join();
      await next.handled(Math.max(1, records - first.count));
      return next;
    };
    const [second] = await Promise.all([restart(), send()]);
    const peakMiB = peakMiBOf(second.pid);
    await second.stop();
    if (first.count + second.count !== records) throw new Error(`it ran ${first.count + second.count} of ${records}`);

    const lateOf = ({ latenciesMs }: Contender): number[] => latenciesMs.map((ms) => ms - delayMs);
    const backAtMs = percentile(second.startsMs, 0);
    const whileRunning = [...lateOf(first), ...lateOf(second).filter((ms, i) => second.startsMs[i] - ms >= backAtMs)];
    const [latencyP50Ms, latencyP99Ms] = [50, 99].map((percent) => percentile(whileRunning, percent));
    const early = [first, second].flatMap(lateOf).filter((ms) => ms < 0).length;
    return { latencyP50Ms, latencyP99Ms, early, records: whileRunning.length, peakMiB };
  });
}

export function measureLongDelay(rig: Rig, log: TopicLayout, scale: number): Promise<Figures> {
  const wait = async (group: Group): Promise<Figures> => {
    const member = group.startKeylane('empty', { KEYLANE_DELAY: '1d' });
    await group.wait(Math.max(3, LONG_DELAY.settleSeconds * scale));
    const cpuPercent = watchCpu(member.pid);
    await group.wait(LONG_DELAY.seconds * scale);
    member.throwIfExited();
    const figures = { cpuPercent: cpuPercent(), peakMiB: peakMiBOf(member.pid) };
    await member.stop();
    return { ...figures, early: member.count, records: group.ranges.reduce((sum, { from, to }) => sum + to - from, 0) };
  };
  return Group.during(rig, log, wait, () => true).then(async (idle) => ({
    ...(await Group.during(rig, log, wait)),
    idleMiB: idle.peakMiB,
  }));
}
