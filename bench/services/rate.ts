/** A group's rate limit, through a rolling restart. */
import { monotonicMs } from '../../src/protocol/clock.js';
import type { Contender } from '../contender.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { RATE } from './scenarios.js';
import { largestWindow, perSecond, smallestWindow } from './windows.js';

export function measureRate(rig: Rig, backlog: TopicLayout, scale: number): Promise<Figures> {
  return Group.during(rig, backlog, async (group) => {
    const join = async (): Promise<Contender> => {
      const member = group.startKeylane('stamp', { KEYLANE_RATE_LIMIT: `${RATE.perSecond}/s` });
      await member.started();
      return member;
    };
    const first = await Promise.all(Array.from({ length: RATE.members }, join));
    const fromMs = monotonicMs();
    await group.wait(RATE.windowSeconds * scale);
    const second: Contender[] = [];
    for (const member of first) {
      await member.stop();
      second.push(await join());
      await group.wait(RATE.calmSeconds * scale);
    }
    const toMs = monotonicMs();
    const peakMiB = Math.max(...second.map(({ pid }) => peakMiBOf(pid)));
    await Promise.all(second.map((member) => member.stop()));

    await group.checkBacklog();
    const startsMs = group.members.flatMap((member) => member.startsMs);
    const committed = (await group.committed()).reduce((sum, offset) => sum + offset, 0);
    if (startsMs.length < committed)
      throw new Error(`it committed ${committed} records, and started ${startsMs.length}`);
    const seconds = (toMs - fromMs) / 1000;
    const pace = Array.from({ length: Math.floor(seconds) }, (_, i) =>
      perSecond(startsMs, fromMs + 1000 * i, fromMs + 1000 * (i + 1)),
    );
    console.error(`rate, records in each second: ${pace.map(Math.round).join(' ')}`);
    const widthMs = 1000 * RATE.windowSeconds;
    return {
      seconds,
      peakMiB,
      recordsPerSecond: perSecond(startsMs, fromMs, toMs),
      largestWindow: largestWindow(startsMs, widthMs),
      smallestWindow: smallestWindow(startsMs, widthMs, fromMs, toMs),
    };
  });
}
