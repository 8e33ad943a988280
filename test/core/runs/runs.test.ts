import { expect, test } from 'vitest';
import { widestGapMap } from '../../../src/core/group/gap-map.js';
import { FAILURE, SchedulerRig } from '../../support/scheduler-rig.js';

/** A rig whose handler has shown itself to be quick. `special` may give a record another conduct. */
function quickRig(special = () => undefined, { settings = {}, partitions = 2, ms = 0.0002 } = {}) {
  const rig = new SchedulerRig(settings, { partitions });
  const starts = [];
  rig.handle = (record) => {
    starts.push(record);
    rig.nowMs += ms;
    return special(record) ?? { ms: 0, returns: true };
  };
  const inRuns = () => rig.partitions.reduce((sum, { stats }) => sum + stats.inRuns, 0);
  const finish = () => expect(rig.run(60_000, () => rig.unfinished === 0)).toBe(true);
  rig.add(100);
  finish();
  starts.length = 0;
  return { rig, starts, inRuns, finish };
}

const isRising = (records) => records.every((record, i) => i === 0 || record > records[i - 1]);

test('a backlog of quick records goes in runs, each once and in order, and each call is timed', () => {
  const { rig, starts, inRuns, finish } = quickRig();
  rig.add(20_000, (record) => record % 50);
  finish();
  expect([inRuns(), starts.length]).toEqual([20_000, 20_000]);
  expect([0, 1].map((partition) => isRising(starts.filter((record) => record % 2 === partition)))).toEqual([
    true,
    true,
  ]);
  const { stats, tracker } = rig.partitions[0];
  expect([stats.processed, stats.durations[0], tracker.commitPoint]).toEqual([10_050, 10_050, 10_050]);
  expect(stats.durationSumMs).toBeCloseTo(10_050 * 0.0002, 5);
});

test.each([
  ['a few records', {}, 20],
  ['a rate limit', { keyRateLimit: 1e6 }, 5000],
  ['a concurrency that finds itself', { autoConcurrency: true }, 5000],
])('with %s there are no runs', (_, settings, count) => {
  const { rig, inRuns, finish } = quickRig(undefined, { settings });
  rig.add(count);
  finish();
  expect(inRuns()).toBe(0);
});

test.each([
  [1, 0.005, false],
  [2, 0.005, true],
  [1, 0.0002, true],
  [2, 0.05, false],
])('%i partitions on two threads, at %f ms a record, go in runs: %s', (partitions, ms, used) => {
  const { rig, inRuns, finish } = quickRig(undefined, { partitions, ms });
  rig.add(10_000);
  finish();
  expect(inRuns() > 0).toBe(used);
});

test("a key that fails gets a lane and keeps its order, and its partition's other keys go on in runs", () => {
  let down = true;
  const stuck = (record) => record >= 1000 && record % 1000 === 0;
  const conduct = (record) => stuck(record) && down && { ms: 0, returns: true, end: () => FAILURE };
  const { rig, starts, inRuns, finish } = quickRig((record) => conduct(record) || undefined, {
    settings: { maxAttempts: undefined },
    partitions: 1,
  });
  rig.add(19_900, (record) => record % 1000);
  expect(rig.run(150, () => rig.unfinished === 19)).toBe(true);
  expect([inRuns(), starts.filter(stuck)]).toEqual([19_881, [1000]]);
  down = false;
  finish();
  expect(starts.filter(stuck)).toEqual([1000, ...Array.from({ length: 19 }, (_, i) => 1000 * (i + 1))]);
});

test('when calls begin to wait, every slot is soon in use', () => {
  const { rig, starts } = quickRig((record) => (record >= 5000 ? { ms: 10_000 } : undefined));
  rig.add(10_000);
  rig.run(200);
  expect([starts.filter((record) => record >= 5000).length, rig.scheduler.running.length]).toEqual([256, 256]);
});

test('a thread that dies in a run is blamed on the record that it had, and no other runs again', () => {
  const { rig, starts, finish } = quickRig((record) => (record === 777 ? { ms: 0, end: () => 'exit' } : undefined), {
    settings: { maxAttempts: 1 },
    partitions: 1,
  });
  rig.add(5000);
  finish();
  expect([rig.deadLetters.map(({ id }) => id), starts.length, new Set(starts).size]).toEqual([[777], 5000, 5000]);
});

test('a run stops at the record before which the lease has ended', () => {
  const { rig, starts, finish } = quickRig(
    (record) => {
      if (record === 500) rig.scheduler.setLease((rig.leaseUntilMs = 0));
    },
    { partitions: 1 },
  );
  rig.add(5000);
  rig.run(1000);
  expect([starts.at(-1), rig.partitions[0].tracker.commitPoint]).toEqual([500, 501]);
  rig.leaseUntilMs = Infinity;
  finish();
  expect([starts.length, isRising(starts)]).toEqual([5000, true]);
});

test('a thread that does not listen has its runs taken away', () => {
  const { rig, starts } = quickRig();
  rig.threads[0].deafUntilMs = rig.nowMs + 60_000;
  rig.add(10_000);
  expect(rig.run(300, () => rig.unfinished === 0)).toBe(true);
  rig.run(61_000);
  expect(starts).toHaveLength(10_000);
});

test("a quiet partition's record starts soon, although every thread is busy with runs", () => {
  const { rig, starts } = quickRig(undefined, { settings: { threads: 3 }, partitions: 4, ms: 0.005 });
  rig.add(40_000, (record) => 4 * record + (record % 3));
  rig.run(1000, () => starts.length > 0);
  rig.add(1, () => 3);
  expect(rig.run(50, () => starts.includes(40_100))).toBe(true);
});

test('busy partitions take equal turns, however many idle ones there are', () => {
  const { rig, starts } = quickRig(undefined, { partitions: 600, ms: 0.005 });
  rig.add(60_000, (record) => 600 * record + (record % 30));
  rig.run(1000, () => starts.length >= 30_000);
  const shares = Array.from({ length: 30 }, (_, i) => starts.filter((record) => record % 30 === i).length);
  expect(Math.min(...shares)).toBeGreaterThan(Math.max(...shares) / 2);
});

test("a call that waits now and then does not hold up its partition's other keys", () => {
  const waits = (record) => record > 100 && record % 997 === 0;
  const { rig, starts, finish } = quickRig((record) => (waits(record) ? { ms: 10 } : undefined));
  rig.add(40_000, (record) => record % 200);
  rig.run(1000, () => starts.length > 0);
  const beganAtMs = rig.nowMs;
  finish();
  // One after another, each partition's 20 waits would take 200 ms.
  expect(rig.nowMs - beganAtMs).toBeLessThan(120);
});

test('runs that are often cut short do not have their records packed over and over', () => {
  const { rig, finish } = quickRig((record) => (record % 401 === 400 ? { ms: 0.05 } : undefined));
  rig.add(40_000);
  finish();
  expect(rig.packed).toBeLessThan(4 * 40_000);
});

test('a thread goes on taking runs while a call hangs in it, whose later records were taken back', () => {
  const hangs = (record) => (record === 100 ? { ms: 30_000 } : undefined);
  const { rig, starts, inRuns } = quickRig(hangs, { settings: { threads: 1 }, partitions: 2 });
  rig.add(5, () => 1);
  rig.run(1000, () => starts.length > 0);
  rig.scheduler.pause([rig.partitions[1]], rig.partitions);
  rig.add(5000, (record) => 2 * record);
  expect(rig.run(1000, () => rig.unfinished === 5)).toBe(true);
  expect(inRuns()).toBe(5000);
});

/** Runs that are never given up for lanes. */
const STUBBORN = { runMs: 1, leastRecords: 50, patienceMs: 60_000, restRecords: 0 };

test('runs pass records that hang only as far as the gap map is sure to fit', () => {
  const hangs = (record) => (record > 100 && record % 20 === 0 ? { ms: 60_000 } : undefined);
  const settings = { concurrency: 4096, runs: STUBBORN };
  const { rig, starts, inRuns } = quickRig(hangs, { settings, partitions: 1 });
  rig.add(30_000);
  rig.run(5000);
  expect(inRuns()).toBeGreaterThan(20_000);
  expect(starts.at(-1) - rig.partitions[0].tracker.commitPoint).toBe(widestGapMap(4096) - 1);
});

test('an outage takes back the runs that have not started', () => {
  const fails = (record) => (record >= 100 ? { ms: 0, returns: true, end: () => FAILURE } : undefined);
  const { rig } = quickRig(fails, { settings: { runs: STUBBORN } });
  const sent = () => rig.partitions.some(({ recordsInRuns }) => recordsInRuns > 0);
  let sentAtOutage;
  rig.onEvent = ({ type }) => void (type === 'outage' && (sentAtOutage = sent()));
  rig.add(5000);
  expect(rig.run(5000, () => rig.failures.inOutage)).toBe(true);
  expect([sentAtOutage, sent()]).toEqual([true, false]);
});
