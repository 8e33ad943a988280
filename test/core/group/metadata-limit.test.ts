import { expect, test } from 'vitest';
import { mostParkedKeys } from '../../../src/core/group/gap-map.js';
import { MetadataLimit } from '../../../src/core/group/metadata-limit.js';

const HOUR_MS = 3_600_000;

function create() {
  const clock = { nowMs: 1000 };
  const events = [];
  const limit = new MetadataLimit({ nowMs: () => clock.nowMs, random: () => 0.5, emit: (event) => events.push(event) });
  return { limit, clock, events };
}

test('above the default it rises only on demand, a step for each accepted trial, up to what Kafka can carry', () => {
  const { limit, clock, events } = create();
  for (const bytes of [8192, 16_384, 32_767]) {
    expect(limit.trialBytes((clock.nowMs += HOUR_MS))).toBeUndefined();
    limit.wantMore();
    expect(limit.trialBytes(clock.nowMs)).toBe(bytes);
    expect(limit.bytes).toBeLessThan(bytes);
    limit.trialAccepted(bytes);
    expect(limit.bytes).toBe(bytes);
    expect(events.at(-1)).toEqual({ type: 'gap-map-limit', bytes, raised: true });
  }
  limit.wantMore();
  expect(limit.trialBytes(clock.nowMs + HOUR_MS)).toBeUndefined();
});

test('a refused trial changes nothing, and the next needs both a demand and a pause', () => {
  const { limit, clock, events } = create();
  limit.wantMore();
  limit.trialRefused();
  expect(limit.trialBytes(clock.nowMs + HOUR_MS)).toBeUndefined();
  limit.wantMore();
  expect(limit.trialBytes(clock.nowMs + 1000)).toBeUndefined();
  expect(limit.trialBytes(clock.nowMs + HOUR_MS)).toBe(8192);
  expect([limit.bytes, events]).toEqual([4096, []]);
});

test('below the default it tries again unasked', () => {
  const { limit, clock } = create();
  limit.refused(3000);
  expect(limit.bytes).toBe(2048);
  expect(limit.trialBytes(clock.nowMs)).toBeUndefined();
  expect(limit.trialBytes(clock.nowMs + HOUR_MS)).toBe(4096);
});

test.each([
  [4096, mostParkedKeys(4096), 4096],
  [4097, 0, 8192],
  [3000, mostParkedKeys(4096) + 1, 8192],
  [20_000, 1800, 32_767],
  [40_000, 5000, 32_767],
])('an inherited map of %i bytes and %i keys makes it %i', (length, keys, bytes) => {
  const { limit, events } = create();
  limit.inherit(length, keys);
  limit.inherit(100, 0);
  expect(limit.bytes).toBe(bytes);
  expect(events).toEqual(bytes > 4096 ? [{ type: 'gap-map-limit', bytes, raised: true }] : []);
});

test('once the broker has refused a map, an inherited one is no evidence', () => {
  const { limit } = create();
  limit.inherit(8000, 0);
  limit.refused(8000);
  limit.inherit(8000, 400);
  expect(limit.bytes).toBe(4096);
});
