import { expect, test } from 'vitest';
import { FAILURE, SchedulerRig } from '../../support/scheduler-rig.js';

const SLOTS = 32;
const TROUBLED_KEYS = 80;
const HANGS = { ms: 2000, end: () => FAILURE };
const CRAWLS = { ms: 2000 };

/** Keys below TROUBLED_KEYS behave as `troubled` says, and the others take 10 ms. */
class Mix {
  rig = new SchedulerRig({ concurrency: SLOTS, maxAttempts: undefined, retryBackoffMaxMs: 1000 });
  troubled;
  healthy = () => ({ ms: 10 });
  /** Healthy records that arrive in every 10 ms. */
  arrivals = 1;
  #records = [];
  #running = 0;
  #seen = { most: 0, troubledCalls: 0, healthyCalls: 0, longestWaitMs: 0 };

  constructor(troubled, recordsEach = 1) {
    const { rig } = this;
    this.troubled = troubled;
    rig.handle = (record) => this.#handle(record);
    const feed = () => {
      for (let i = 0; i < this.arrivals && rig.unfinished < 2000; i++) this.add(1000 + (this.#records.length % 500));
      rig.after(10, feed);
    };
    feed();
    rig.run(500);
    for (let i = 0; i < recordsEach * TROUBLED_KEYS; i++) this.add(i % TROUBLED_KEYS);
    // Until a key's first call has shown it, nothing tells it from a healthy one.
    rig.run(20_000);
  }

  add(key) {
    this.#records.push({ key, atMs: this.rig.nowMs });
    this.rig.add(1, () => key);
  }

  /** `most` is how many troubled calls ran at once, and the wait is a healthy record's for its start. */
  watch(forMs) {
    this.#seen = { most: this.#running, troubledCalls: 0, healthyCalls: 0, longestWaitMs: 0 };
    this.rig.run(forMs);
    return this.#seen;
  }

  #handle(record) {
    const { key, atMs } = this.#records[record];
    const seen = this.#seen;
    if (key >= TROUBLED_KEYS) {
      seen.healthyCalls++;
      seen.longestWaitMs = Math.max(seen.longestWaitMs, this.rig.nowMs - atMs);
      return this.healthy(key);
    }
    seen.troubledCalls++;
    seen.most = Math.max(seen.most, ++this.#running);
    const { ms, end } = this.troubled;
    return { ms, end: () => (this.#running--, end?.()) };
  }
}

const KINDS = [
  ['hang and fail', HANGS, 1],
  ['crawl', CRAWLS, 15],
];

test.each(KINDS)('keys that %s keep to a quarter of the slots beside a healthy backlog', (_, conduct, records) => {
  const mix = new Mix(conduct, records);
  mix.arrivals = 50;
  mix.rig.run(2500);
  const { most, troubledCalls, healthyCalls } = mix.watch(4000);
  expect(most).toBe(SLOTS / 4);
  expect(troubledCalls).toBeGreaterThanOrEqual(SLOTS / 4);
  expect(healthyCalls).toBeGreaterThan(0.8 * 0.75 * SLOTS * 400);
});

test.each(KINDS)(
  'keys that %s use the slots that healthy ones leave, and delay none of those',
  (_, conduct, records) => {
    const { most, healthyCalls, longestWaitMs } = new Mix(conduct, records).watch(10_000);
    expect(most).toBeGreaterThan(SLOTS / 2);
    expect(most).toBeLessThan(SLOTS);
    expect(healthyCalls).toBeGreaterThan(980);
    expect(longestWaitMs).toBeLessThan(150);
  },
);

test('with no healthy work for a while, troubled keys get every slot', () => {
  const mix = new Mix(CRAWLS, 1);
  mix.arrivals = 0;
  mix.rig.run(61_000);
  for (let key = 0; key < TROUBLED_KEYS; key++) mix.add(key);
  expect(mix.watch(1000).most).toBe(SLOTS);
});

test('keys that recover get every slot again', () => {
  const mix = new Mix(HANGS, 20);
  mix.troubled = { ms: 10 };
  expect(mix.watch(5000)).toMatchObject({ most: SLOTS });
  expect(mix.rig.unfinished).toBeLessThan(20);
});

test('a key with one quick failure does not wait behind those that hang', () => {
  const mix = new Mix(HANGS);
  const startsMs = [];
  mix.healthy = (key) => {
    const first = key === 999 && startsMs.push(mix.rig.nowMs) === 1;
    return { ms: 10, end: () => first && FAILURE };
  };
  // Troubled calls take all that they may, and none of them ends.
  mix.troubled = { ...HANGS, ms: 60_000 };
  mix.rig.run(3000);
  mix.add(999);
  mix.rig.run(1000);
  expect(mix.rig.dispatcher.placement.share.waiting).toBeGreaterThan(0);
  expect(startsMs).toHaveLength(2);
});
