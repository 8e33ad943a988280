import { expect, test } from 'vitest';
import { Restarts } from '../../../src/core/failure/restarts.js';

const waits = (restarts, life, count) => Array.from({ length: count }, () => restarts.died(life, 1));

test.for([undefined, 50])('short lives (up for %s ms) wait ever longer, and a steady one ends that', (upMs) => {
  const restarts = new Restarts(undefined);
  expect(waits(restarts, { upMs, hadRecords: false }, 10)).toEqual([
    0, 100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000,
  ]);
  expect(restarts.died({ upMs: 10_000, hadRecords: false }, 1)).toBe(0);
  expect(restarts.died({ upMs, hadRecords: false }, 1)).toBe(100);
});

test('records that kill threads hold the others up for a second at most', () => {
  expect(Math.max(...waits(new Restarts(undefined), { upMs: 5, hadRecords: true }, 100))).toBe(1000);
});

test('the first setup has no limit, and a later one gets longer with each timeout until one succeeds', () => {
  const restarts = new Restarts(undefined);
  expect(restarts.setupTimeoutMs).toBeUndefined();
  restarts.setUp(200);
  const seconds = Array.from({ length: 7 }, () => [restarts.setupTimeoutMs / 1000, restarts.timedOut()][0]);
  expect(seconds).toEqual([30, 60, 120, 240, 480, 600, 600]);
  restarts.setUp(200);
  expect(restarts.setupTimeoutMs).toBe(30_000);
  restarts.setUp(900_000);
  expect(restarts.setupTimeoutMs).toBe(1_800_000);
});

test('a chosen limit holds for every setup, and 0 is none', () => {
  const [chosen, none] = [new Restarts(5000), new Restarts(0)];
  expect(chosen.setupTimeoutMs).toBe(5000);
  for (const restarts of [chosen, none]) {
    restarts.setUp(4000);
    restarts.timedOut();
  }
  expect([chosen.setupTimeoutMs, none.setupTimeoutMs]).toEqual([5000, undefined]);
});
