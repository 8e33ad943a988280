import { expect, test } from 'vitest';
import { Random } from '../../sim/random.js';
import { FAILURE, SchedulerRig } from '../../support/scheduler-rig.js';

const HOUR_MS = 3_600_000;
const SEEDS = Number(process.env.TEST_OUTAGE_SEEDS ?? 40);

/** A workload in which a share of the records fail, and all do while `down` is set. */
function workload(seed: number, shares: number[], keyCounts: number[], attempts: (number | undefined)[]) {
  const random = new Random(seed);
  const plan = {
    seed,
    share: random.pick(shares),
    keys: random.pick(keyCounts),
    /** A flaky record's retry may succeed, a bad one's never. */
    flaky: random.chance(0.25),
    successMs: random.pick([0, 2, 20, 500]),
    failureMs: random.pick([0, 0, 20, 1000]),
    uneven: random.chance(0.5),
    /** Between arrivals. With 0 there is a backlog. */
    gapMs: random.pick([0, 0, 0, 5, 300]),
    threads: random.int(1, 3),
    concurrency: random.pick([1, 2, 8, 32, 256, 3000]),
    ordering: random.pick(['key', 'key', 'key', 'partition', 'none'] as const),
    maxAttempts: random.pick(attempts),
  };
  const rig = new SchedulerRig(plan, { seed, partitions: plan.ordering === 'partition' ? Math.min(plan.keys, 24) : 3 });
  const bad: boolean[] = [];
  const state = { down: false };
  const span = (ms: number) => (plan.uneven ? -ms * Math.log(1 - random.next()) : ms);
  rig.handle = (record) => {
    const fails = state.down || (plan.flaky ? random.chance(plan.share) : (bad[record] ??= random.chance(plan.share)));
    return { ms: span(fails ? plan.failureMs : plan.successMs), end: () => (fails || state.down) && FAILURE };
  };
  const add = (count: number) => rig.add(count, () => random.int(0, plan.keys - 1));
  const feed = () => {
    add(plan.gapMs > 0 ? 1 : Math.max(0, Math.max(500, 2 * plan.concurrency) - rig.unfinished));
    rig.after(plan.gapMs || 50, feed);
  };
  feed();
  return { plan, rig, bad, state };
}

test('no steady share of failures up to a half is taken for an outage', () => {
  const mistaken = [];
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { plan, rig } = workload(seed, [0.01, 0.05, 0.2, 0.5, 0.5], [1, 12, 37, 1000, 1e6], [1, 3, 3, undefined]);
    rig.run(60_000, () => rig.finished > 1500 + 2 * plan.concurrency);
    if (rig.outagesAtMs.length > 0) mistaken.push(JSON.stringify({ ...plan, atMs: rig.outagesAtMs }));
  }
  expect(mistaken).toEqual([]);
});

test('half of a long run failing is no outage, and every bad record is dead-lettered', () => {
  const random = new Random(1);
  const rig = new SchedulerRig({ maxAttempts: 2, retryBackoffMs: 5 });
  const bad = Array.from({ length: 40_000 }, () => random.chance(0.5));
  rig.handle = (record) => ({ ms: bad[record] ? 0 : 20, end: () => bad[record] && FAILURE });
  rig.add(bad.length);
  rig.run(60_000, () => rig.unfinished === 0);
  expect([rig.outagesAtMs.length, rig.unfinished]).toEqual([0, 0]);
  expect(rig.deadLetters.length).toBe(bad.filter(Boolean).length);
});

test('the bad records that an earlier owner left behind are no outage, although they come first', () => {
  const inherited = Array.from({ length: 300 }, (_, i) => [20 * i + 1, 20 * i + 20] as const);
  const rig = new SchedulerRig({ concurrency: 32 }, { inherited });
  rig.handle = (record) => (record % 20 === 0 ? { ms: 0, end: () => FAILURE } : { ms: 20 });
  rig.add(8000);
  rig.run(60_000, () => rig.unfinished === 0);
  expect([rig.outagesAtMs.length, rig.deadLetters.length]).toEqual([0, 400]);
});

test('an outage is seen, costs no healthy record and ends, whatever failed before it', () => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    // With few keys, a high share of bad records hides an outage for a while.
    const [shares, keys] =
      seed % 2
        ? [[0], [10, 25, 1000]]
        : [
            [0.05, 0.5],
            [1000, 1e6],
          ];
    const { plan, rig, bad, state } = workload(seed, shares, keys, seed % 2 ? [3, 10] : [3]);
    if (plan.flaky || plan.gapMs > 5 || (plan.ordering === 'partition' && plan.share > 0)) continue;
    const about = JSON.stringify(plan);
    rig.run(HOUR_MS, () => rig.finished > 300);
    state.down = true;
    const rounds = 3 + 200 / Math.min(plan.concurrency, plan.keys);
    // Lanes that are stopped at a bad record can show nothing until it is dead-lettered.
    const limitMs =
      (plan.share > 0 ? 3000 : 1000) + rounds * (plan.uneven ? 3 : 1) * Math.max(plan.failureMs, plan.successMs);
    expect(
      rig.run(limitMs, () => rig.failures.outage.active),
      about,
    ).toBe(true);
    rig.run(20_000);
    expect([rig.outagesAtMs.length, rig.failures.outage.active], about).toEqual([1, true]);
    state.down = false;
    expect(
      rig.run(120_000, () => !rig.failures.outage.active),
      about,
    ).toBe(true);
    const finished = rig.finished;
    rig.run(HOUR_MS, () => rig.finished > finished + 300);
    expect([rig.outagesAtMs.length, rig.deadLetters.filter(({ id }) => !bad[id])], about).toEqual([1, []]);
  }
});

test.each([
  ['fail at once', 256, () => 0],
  ['time out one at a time', 1, () => 30_000],
  ['time out in a few slots', 8, () => 30_000],
  ['fail at once or hang', 64, (record: number) => (record % 3 === 0 ? 30_000 : 0)],
])('an outage from the start, in which records %s, makes no dead letter of a single attempt', (_, concurrency, ms) => {
  const rig = new SchedulerRig({ concurrency, maxAttempts: 1 });
  rig.handle = (record) => ({ ms: ms(record), end: () => FAILURE });
  rig.add(5000);
  expect(rig.run(HOUR_MS, () => rig.failures.outage.active)).toBe(true);
  rig.run(60_000);
  expect(rig.deadLetters).toEqual([]);
});

test('slow retries that could fill every slot do not hide an outage', () => {
  const rig = new SchedulerRig({ concurrency: 4, maxAttempts: undefined, retryBackoffMaxMs: 200 });
  rig.handle = () => ({ ms: 5000, end: () => FAILURE });
  rig.add(5000);
  expect(rig.run(120_000, () => rig.failures.outage.active)).toBe(true);
});

test('an outage that one lucky probe has ended is seen again, with few keys too', () => {
  const rig = new SchedulerRig();
  let lucky = 0;
  rig.handle = () => ({ ms: 5, end: () => lucky-- <= 0 && FAILURE });
  rig.add(1000, (record) => record % 12);
  rig.run(10_000);
  lucky = 1;
  rig.run(60_000);
  expect([rig.finished, rig.outagesAtMs.length, rig.deadLetters]).toEqual([1, 2, []]);
});

test('bad records that pass for an outage are dead-lettered once good ones of other keys have run', () => {
  const rig = new SchedulerRig();
  rig.handle = (record) => ({ ms: 5, end: () => record < 50 && FAILURE });
  rig.add(50);
  rig.run(60_000);
  expect([rig.failures.outage.active, rig.deadLetters]).toEqual([true, []]);
  for (let i = 0; i < 10; i++) {
    rig.add(1);
    rig.run(20_000);
  }
  rig.run(120_000);
  expect([rig.failures.outage.active, rig.deadLetters.length, rig.finished]).toEqual([false, 50, 10]);
});

test('a dead letter waits only so long for records that neither finish nor fail', () => {
  const rig = new SchedulerRig();
  rig.handle = (record) => (record === 0 ? { ms: 0, end: () => FAILURE } : { ms: Infinity });
  rig.add(20);
  rig.run(60_000);
  expect(rig.deadLetters).toEqual([]);
  rig.run(300_000);
  expect(rig.deadLetters.map(({ id }) => id)).toEqual([0]);
});
