import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { KeyRateLimit } from '../../../src/core/lanes/key-rate-limit.js';
import { RateLimit } from '../../../src/core/lanes/rate-limit.js';
import { Random } from '../../sim/random.js';
import { FAILURE, SchedulerRig } from '../../support/scheduler-rig.js';

/** Runs a rig on an endless backlog, and returns when each record started. */
function starts(rig, { keys = 1000, conduct = () => ({ ms: 1 }) } = {}) {
  const started = [];
  const feed = () => {
    rig.add(Math.max(0, 2000 - rig.unfinished), (record) => record % keys);
    rig.after(20, feed);
  };
  rig.handle = (record) => (started.push({ atMs: rig.nowMs, key: record % keys }), conduct(record));
  feed();
  return started;
}

test('a bucket never gives more than its rate and its burst, however it is asked and shared', () => {
  const step = fc.record({ waitMs: fc.nat(300), share: fc.constantFrom(0, 0.25, 1), wanted: fc.nat(500) });
  fc.assert(
    fc.property(fc.constantFrom(0.5, 20, 1000), fc.array(step, { minLength: 20 }), (perSecond, steps) => {
      const rate = new RateLimit(perSecond);
      let [nowMs, earned, spent] = [0, 0, 0];
      for (const { waitMs, share, wanted } of steps) {
        rate.setShare(share);
        rate.fill((nowMs += waitMs));
        earned += (share * perSecond * waitMs) / 1000;
        expect(rate.tokens).toBeLessThanOrEqual(1 + perSecond / 20);
        const taken = Math.min(wanted, rate.tokens);
        rate.spend(taken);
        expect((spent += taken)).toBeLessThanOrEqual(earned + 1e-9);
      }
    }),
    { seed: 1 },
  );
});

test("a key's time is kept until it has passed, and no longer than two intervals after", () => {
  fc.assert(
    fc.property(fc.nat(500), fc.integer({ min: 1, max: 50 }), (startMs, tickMs) => {
      const limit = new KeyRateLimit(10);
      let nowMs = 0;
      for (; nowMs < startMs; nowMs += tickMs) limit.expire(nowMs);
      const dueAtMs = nowMs + 100;
      limit.started(0, 7, nowMs);
      for (; nowMs < dueAtMs; nowMs += tickMs) {
        limit.expire(nowMs);
        expect([limit.dueAtMs(0, 7), limit.dueAtMs(1, 7)]).toEqual([dueAtMs, -Infinity]);
      }
      for (; nowMs < dueAtMs + 300; nowMs += tickMs) limit.expire(nowMs);
      expect(limit.dueAtMs(0, 7)).toBe(-Infinity);
    }),
    { seed: 1 },
  );
});

test.each([1, 1000])('a member uses its share of a rate limit on %i keys, retries included', (keys) => {
  const rig = new SchedulerRig({ rateLimit: 400, retryBackoffMs: 0, maxAttempts: undefined });
  const failedOnce = new Set();
  const conduct = (record) => ({
    ms: 0.1,
    end: () => record % 5 === 0 && !failedOnce.has(record) && failedOnce.add(record) && FAILURE,
  });
  const started = starts(rig, { keys, conduct });
  rig.run(1000);
  expect(started).toEqual([]);
  rig.dispatcher.placement.limits.rate.setShare(0.5);
  rig.run(10_000);
  expect(started.length).toBeGreaterThan(1950);
  expect(started.length).toBeLessThanOrEqual(2020);
  expect(rig.finished).toBeLessThan(0.85 * started.length);
});

test('a record that keeps failing does not take every token of a slow limit', () => {
  const rig = new SchedulerRig({ rateLimit: 1, retryBackoffMaxMs: 200, maxAttempts: undefined });
  rig.dispatcher.placement.limits.rate.setShare(1);
  starts(rig, { conduct: (record) => ({ ms: 1, end: () => record === 0 && FAILURE }) });
  rig.run(20_000);
  expect(rig.finished).toBeGreaterThanOrEqual(9);
});

test('keys that wait for their limit hold no slot, and each gets its rate', () => {
  const rig = new SchedulerRig({ keyRateLimit: 20, concurrency: 2 });
  const started = starts(rig, { keys: 10 });
  rig.run(5000);
  for (let key = 0; key < 10; key++) {
    const times = started.filter((start) => start.key === key).map(({ atMs }) => atMs);
    expect(times.length).toBeGreaterThanOrEqual(96);
    expect(times.length).toBeLessThanOrEqual(102);
    expect(Math.min(...times.slice(1).map((atMs, i) => atMs - times[i]))).toBeGreaterThanOrEqual(45);
  }
});

describe('giveUpAfter', () => {
  test.each([
    ['asks to wait for longer', 1, { ...FAILURE, kind: 'retry-later', delayMs: 60_000 }, 0],
    ['has attempts left', 1, FAILURE, 0],
    ['is held by an outage', 100, FAILURE, 1],
  ])('dead-letters a record that %s, with its error, and not before', (_, count, failure, outages) => {
    const rig = new SchedulerRig({ giveUpAfterMs: 5000, maxAttempts: 1000 });
    rig.handle = () => ({ ms: 1, end: () => failure });
    rig.add(count);
    rig.run(4900);
    expect([rig.deadLetters, rig.outagesAtMs.length]).toEqual([[], outages]);
    rig.run(400);
    expect(rig.deadLetters.map((letter) => letter.failure.message)).toEqual(Array(count).fill('it failed'));
  });
});

describe('automatic concurrency', () => {
  /** A dependency that serves so many calls at once, and queues or rejects the rest. */
  function against(kind, { uneven = false, bad = 0 } = {}) {
    const rig = new SchedulerRig({ concurrency: 2048, autoConcurrency: true, maxAttempts: 1 });
    const random = new Random(1);
    const state = { capacity: 10, serviceMs: 100 };
    let freeAtMs = [];
    let calls = [];
    const conduct = () => {
      if (random.chance(bad)) return { ms: 1, end: () => FAILURE };
      while (freeAtMs.length < state.capacity) freeAtMs.push(0);
      freeAtMs = freeAtMs.slice(0, state.capacity);
      const server = freeAtMs.indexOf(Math.min(...freeAtMs));
      if (kind === 'rejects' && freeAtMs[server] > rig.nowMs)
        return { ms: 1, end: () => ({ ...FAILURE, kind: 'retry-later' }) };
      freeAtMs[server] =
        Math.max(rig.nowMs, freeAtMs[server]) + state.serviceMs * (uneven ? -Math.log(1 - random.next()) : 1);
      calls.push(freeAtMs[server] - rig.nowMs);
      return { ms: calls.at(-1) };
    };
    starts(rig, { keys: 1e6, conduct });
    return (change) => {
      Object.assign(state, change);
      rig.run(20_000);
      calls = [];
      rig.run(10_000);
      const { capacity, serviceMs } = state;
      return {
        share: (calls.length * serviceMs) / 10_000 / capacity,
        latency: calls.reduce((a, b) => a + b) / calls.length / serviceMs,
      };
    };
  }

  test.each([
    ['queues', {}],
    ['queues', { uneven: true }],
    ['queues', { bad: 0.1 }],
    ['rejects', {}],
  ])('follows a dependency that %s (%o), when its capacity or its speed changes', (kind, options) => {
    const after = against(kind, options);
    for (const change of [
      { capacity: 20 },
      { capacity: 160 },
      { capacity: 20 },
      { serviceMs: 300 },
      { serviceMs: 50 },
    ]) {
      const { share, latency } = after(change);
      expect(share, JSON.stringify(change)).toBeGreaterThan(0.85);
      expect(latency, JSON.stringify(change)).toBeLessThan(2);
    }
  });
});

test('calls that have had their token do not pile up in a thread that starts none', () => {
  const rig = new SchedulerRig({ rateLimit: 100, concurrency: 256, threads: 1 });
  rig.dispatcher.placement.limits.rate.setShare(1);
  rig.threads[0].deafUntilMs = 60_000;
  rig.add(1000);
  rig.run(5000);
  expect(rig.scheduler.calls).toBe(6);
});
