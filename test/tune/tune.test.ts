import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { measure } from '../../src/tune/measure.js';
import { describeTrials } from '../../src/tune/report.js';
import { bestOf, recommend, search, trialOf } from '../../src/tune/search.js';
import { bottleneckOf } from '../../src/tune/verdict.js';

const MIB = 1024 * 1024;
const CORES = 8;
const MOST = { threads: CORES, concurrency: 4096, bufferBytes: 512 * MIB };

/** What a worker would measure if it lost nothing: the least of its limits, each in records a second. */
function model({ waitMs = 10, cpuMs = 0.001, lanes = () => 1e6, hotShare = 0, ...limits }) {
  const { dependency = Infinity, fetching = Infinity, main = Infinity } = limits;
  return async (setting) => {
    const slots = Math.min(setting.concurrency, lanes(setting));
    const ownMs = waitMs + cpuMs;
    const perSecond = Math.min((1000 * slots) / ownMs, (1000 * setting.threads) / cpuMs, dependency, fetching, main);
    const meanMs = perSecond === dependency ? (1000 * slots) / dependency : ownMs;
    const handlerCores = (perSecond * cpuMs) / 1000;
    const measurement = {
      perSecond,
      meanMs,
      p99Ms: 2 * meanMs,
      running: (perSecond * meanMs) / 1000,
      cpuCores: handlerCores + perSecond / main,
      busyRatio: handlerCores / setting.threads,
      bufferedRecords: perSecond === fetching ? 5 : 100_000,
      residentBytes: setting.bufferBytes,
    };
    return trialOf(setting, measurement, hotShare);
  };
}

describe("the tuner's search", () => {
  test.each([
    ['concurrency', {}, { threads: 1, concurrency: 4096, bufferBytes: 8 * MIB }],
    ['dependency', { dependency: 3000 }, { threads: 1, concurrency: 32 }],
    ['CPU', { waitMs: 0, cpuMs: 1 }, { threads: 8, concurrency: 8 }],
    ['ordering', { lanes: () => 100 }, { threads: 1, concurrency: 128 }],
    ['hot key', { hotShare: 0.1 }, { threads: 1, concurrency: 16, sustained: expect.closeTo(1000, 0) }],
    ['fetching', { fetching: 6000, cpuMs: 0.4 }, { threads: 3, concurrency: 64 }],
    ['main thread', { waitMs: 0, main: 500_000 }, { threads: 1, concurrency: 1 }],
  ])('finds the smallest settings when the limit is %s, and names it', async (name, workload, expected) => {
    const trials = await search(MOST, model(workload));
    expect(recommend(trials)).toMatchObject(expected);
    expect(bottleneckOf(trials, CORES).name).toBe(name);
    expect(trials.length).toBeLessThanOrEqual(14);
  });

  test('blames the threads when there are cores to spare', async () => {
    const trials = await search({ ...MOST, threads: 2 }, model({ waitMs: 0, cpuMs: 1 }));
    expect(bottleneckOf(trials, CORES).name).toBe('threads');
  });

  test('grows the buffer when that brings more keys into view', async () => {
    const trials = await search(MOST, model({ lanes: ({ bufferBytes }) => bufferBytes / MIB }));
    expect(recommend(trials)).toMatchObject({ concurrency: 512, bufferBytes: 512 * MIB });
  });

  test('puts no more than one step of needless load on a dependency', async () => {
    const trials = await search(MOST, model({ dependency: 1000 }));
    expect(Math.max(...trials.map(({ concurrency }) => concurrency))).toBe(64);
  });

  test('ends within its bounds and 5% of the best, with no setting tried twice, whatever is measured', async () => {
    const most = fc.record({
      threads: fc.integer({ min: 1, max: 64 }),
      concurrency: fc.integer({ min: 1, max: 100_000 }),
      bufferBytes: fc.integer({ min: MIB, max: 2000 * MIB }),
    });
    const rates = fc.infiniteStream(fc.option(fc.integer({ min: 85, max: 115 }), { nil: undefined }));
    const property = fc.asyncProperty(most, rates, async (most, rates) => {
      const asked = [];
      const trials = await search(most, async (setting) => {
        asked.push(JSON.stringify(setting));
        for (const name of Object.keys(most)) expect(setting[name] >= 1 && setting[name] <= most[name]).toBe(true);
        const perSecond = rates.next().value;
        return perSecond && trialOf(setting, { perSecond, meanMs: 1 });
      });
      expect(new Set(asked).size).toBe(asked.length);
      if (trials.length > 0)
        expect(recommend(trials).sustained).toBeGreaterThanOrEqual(0.95 * bestOf(trials).sustained);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test('ends its report with lines for a .env file', async () => {
    const report = describeTrials(await search(MOST, model({ dependency: 3000 })), CORES);
    expect(report.split('\n').slice(-3)).toEqual([
      'KEYLANE_WORKERS=1',
      'KEYLANE_CONCURRENCY=32',
      'KEYLANE_BUFFER_BYTES=8MiB',
    ]);
  });
});

describe("a trial's figures", () => {
  /** Nine seconds of scrapes of a worker whose handler takes 8 ms. */
  function scrapes(finishedAt, backlogsAt) {
    return Array.from({ length: 46 }, (_, i) => {
      const finished = finishedAt(200 * i);
      return {
        atMs: 200 * i,
        finished,
        backlogs: backlogsAt(finished),
        attempts: finished,
        attemptSeconds: 0.008 * finished,
        attemptsWithin: [0, 0, 0, finished, finished],
        cpuSeconds: 0.1 * i,
      };
    });
  }

  test('leave out the warm-up', () => {
    const samples = scrapes(
      (atMs) => (atMs < 2000 ? atMs / 10 : atMs - 1800),
      (finished) => [1e6 - finished],
    );
    const near = (value) => expect.closeTo(value, 5);
    expect(measure(samples, 16, 3000)).toMatchObject({
      perSecond: near(1000),
      meanMs: near(8),
      p99Ms: 10,
      running: near(8),
      cpuCores: near(0.5),
      short: false,
    });
  });

  test('leave out the time after the backlog ran out', () => {
    const samples = scrapes(
      (atMs) => Math.min(4000, atMs),
      (finished) => [4000 - finished],
    );
    expect(measure(samples, 16, 3000)).toMatchObject({ perSecond: expect.closeTo(1000, 5), short: true });
  });

  test('leave out the tail in which one partition is left, and ignore partitions that were nearly empty', () => {
    const samples = scrapes(
      (atMs) => (atMs < 3000 ? atMs : 3000 + (atMs - 3000) / 3),
      (finished) => [3500 - finished / 3, ...[1, 2].map(() => Math.max(0, 1000 - finished / 3)), 0, 0, 0],
    );
    expect(measure(samples, 16, 3000)).toMatchObject({ perSecond: expect.closeTo(1000, 5), short: true });
  });

  test('are refused when the backlog ran out at once', () => {
    const samples = scrapes(
      (atMs) => Math.min(300, atMs),
      (finished) => [300 - finished],
    );
    expect(measure(samples, 16, 3000)).toBeUndefined();
  });
});
