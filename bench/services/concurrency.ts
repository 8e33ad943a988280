/** Keylane against the mock dependency, with a fixed concurrency or with `auto`. */
import { monotonicMs } from '../../src/protocol/clock.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Dependency } from './dependency.js';
import { Group } from './group.js';
import { AUTO } from './scenarios.js';

/** For a fixed setting to fill the dependency. */
const SETTLE_SECONDS = 1;

export async function measureFixed(
  rig: Rig,
  backlog: TopicLayout,
  capacity: number,
  concurrency: number,
  scale: number,
): Promise<Figures> {
  const window = windowSeconds(scale);
  const [figures] = await runPhases(rig, backlog, String(concurrency), [capacity], SETTLE_SECONDS + window, window);
  return figures;
}

/** One process meets each capacity in turn. */
export function measureAuto(rig: Rig, backlog: TopicLayout, scale: number): Promise<Figures[]> {
  const window = windowSeconds(scale);
  return runPhases(rig, backlog, 'auto', AUTO.capacities, Math.max(window, AUTO.phaseSeconds * scale), window);
}

function windowSeconds(scale: number): number {
  return Math.max(1, AUTO.windowSeconds * scale);
}

/** Resolves with the figures of the window that ends each phase. */
async function runPhases(
  rig: Rig,
  backlog: TopicLayout,
  concurrency: string,
  capacities: readonly number[],
  seconds: number,
  window: number,
): Promise<Figures[]> {
  const dependency = new Dependency(capacities[0], AUTO.serviceMs);
  const port = await dependency.listen();
  try {
    return await Group.during(rig, backlog, async (group) => {
      const child = group.startKeylane('call', { KEYLANE_CONCURRENCY: concurrency }, { port });
      await child.started();
      const changesMs: number[] = [];
      const peaksMiB: number[] = [];
      for (const capacity of capacities) {
        dependency.resize(capacity);
        changesMs.push(monotonicMs());
        await group.wait(seconds);
        peaksMiB.push(peakMiBOf(child.pid));
      }
      await child.stop();
      // One partition may be used up, while the others still have work for every slot.
      if (await group.isAtEnd()) throw new Error('it used up the backlog');
      return changesMs.map((changeMs, phase) => {
        const between = (from: number, to: number): Figures =>
          dependency.figuresBetween(changeMs + 1000 * from, changeMs + 1000 * to);
        if (concurrency === 'auto') {
          const course = Array.from({ length: Math.floor(seconds) }, (_, i) => brief(between(i, i + 1)));
          console.error(`auto, capacity ${capacities[phase]}, calls@ms in each second: ${course.join(' ')}`);
        }
        return { ...between(seconds - window, seconds), peakMiB: peaksMiB[phase] };
      });
    });
  } finally {
    await dependency.close();
  }
}

function brief({ recordsPerSecond = 0, latencyMeanMs = 0 }: Figures): string {
  return `${Math.round(recordsPerSecond)}@${Math.round(latencyMeanMs)}`;
}
