import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Range } from '../../../src/core/group/map-digits.js';
import { mapOf, rangesIn } from '../../support/gap-maps.js';
import { OffsetLinks, OffsetTracker } from '../../../src/core/group/offset-tracker.js';
import { Partition } from '../../../src/core/group/partition.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';

function add(tracker, id, offset) {
  const isNew = tracker.deliver(offset);
  if (isNew) tracker.add([id], [offset], 1);
  return isNew;
}

const covers = (ranges: readonly Range[], offset: number) => ranges.some(([from, to]) => from <= offset && offset < to);

/** One owner of a log: the real tracker, and beside it plain lists of offsets. */
class Owner {
  tracker = new OffsetTracker(new OffsetLinks());
  waiting: number[] = [];
  admitted: { id: number; offset: number }[] = [];
  skipped: number[] = [];
  undelivered: number[];
  next: number;
  #free: number[] = [];
  #ids = 0;

  constructor(log: number[], offset: number, inherited: Range[]) {
    this.undelivered = log.filter((each) => each >= offset);
    this.next = offset;
    this.tracker.start(offset, 0, inherited);
  }

  get commitPoint() {
    return this.admitted[0]?.offset ?? this.waiting[0] ?? this.next;
  }

  deliver(count: number, pastHoles = false) {
    for (const offset of this.undelivered.splice(0, count)) {
      const id = this.#free.pop() ?? this.#ids++;
      (add(this.tracker, id, offset) ? this.waiting : this.skipped).push(offset);
      this.next = offset + 1;
    }
    if (pastHoles) this.next = this.undelivered[0] ?? this.next;
    this.tracker.advance(pastHoles ? this.next : -1, 0);
  }

  admit(most: number, limitBytes: number) {
    for (const offset of this.waiting.splice(0, this.tracker.admissible(most, limitBytes))) {
      this.admitted.push({ id: this.tracker.admit(), offset });
    }
  }

  finish(index: number) {
    const [{ id, offset }] = this.admitted.splice(index, 1);
    this.tracker.finish(id);
    this.#free.push(id);
    return offset;
  }

  commit(limitBytes: number) {
    const offset = this.tracker.commitPoint;
    const map = rangesIn(offset, mapOf(offset, this.tracker.finishedRanges(), limitBytes)) as Range[];
    return { offset, map };
  }
}

function logOf(base: number, strides: number[], length: number) {
  let offset = base;
  return Array.from({ length }, (_, i) => (offset += strides[i % strides.length]));
}

const bases = fc.constantFrom(0, 2 ** 31 - 20, 2 ** 52);

test('a commit covers exactly what has finished, through holes and any number of owners', () => {
  const kinds = fc.constantFrom('deliver', 'admit', 'admit', 'finish', 'finish', 'finish', 'finish', 'move');
  const steps = fc.array(fc.tuple(kinds, fc.nat(20)), { maxLength: 150, size: 'max' });
  const strides = fc.array(fc.constantFrom(1, 1, 1, 2, 50), { minLength: 1 });
  let skipped = 0;
  fc.assert(
    fc.property(bases, strides, steps, (base, stride, all) => {
      const log = logOf(base, stride, 60);
      const finished = new Set<number>();
      let owner = new Owner(log, base, []);
      let before = { version: -1, commit: '' };
      for (const [kind, n] of all) {
        if (kind === 'deliver') owner.deliver(n, n % 2 === 0);
        if (kind === 'admit') owner.admit(n, 4096);
        if (kind === 'finish' && owner.admitted.length > 0) finished.add(owner.finish(n % owner.admitted.length));
        const { tracker } = owner;
        const { offset, map } = owner.commit(4096);
        const unfinished = [...owner.admitted.map((each) => each.offset), ...owner.waiting];
        expect(offset).toBe(owner.commitPoint);
        expect(String([...tracker.ids()].map((id) => tracker.offsetOf(id)))).toBe(String(unfinished));
        expect(tracker.unfinished).toBe(unfinished.length);
        expect(log.filter((each) => (each < offset || covers(map, each)) !== finished.has(each))).toEqual([]);
        expect(unfinished.filter((each) => finished.has(each))).toEqual([]);
        expect(tracker.backlog(log[59] + 1)).toBeGreaterThanOrEqual(log.length - finished.size);
        const now = { version: tracker.version, commit: `${offset} ${log.filter((each) => covers(map, each))}` };
        if (now.version === before.version) expect(now.commit).toBe(before.commit);
        before = now;
        if (kind !== 'move') continue;
        skipped += owner.skipped.length;
        owner = new Owner(log, offset, map);
        before = { version: -1, commit: '' };
      }
    }),
    { seed: 1, numRuns: 200 },
  );
  expect(skipped).toBeGreaterThan(100);
});

test.each([
  ['one owner', false],
  ['owners that inherit it', true],
])('the gap map of %s always has room for what was admitted', (_, moves) => {
  const strides = fc.array(fc.constantFrom(1, 1, 1, 2, 33, 1025, 2 ** 20), { minLength: 1, maxLength: 4 });
  const round = fc.record({ deliver: fc.nat(1500), every: fc.integer({ min: 2, max: 40 }), phase: fc.nat(40) });
  const rounds = fc.array(round, { minLength: 2, maxLength: 8 });
  let heldBack = 0;
  fc.assert(
    fc.property(bases, strides, fc.constantFrom(256, 512), rounds, (base, stride, limit, all) => {
      const log = logOf(base, stride, 4000);
      const finished: number[] = [];
      let owner = new Owner(log, base, []);
      for (const { deliver, every, phase } of all) {
        owner.deliver(deliver);
        owner.admit(Infinity, limit);
        if (owner.waiting.length > 0) {
          heldBack++;
          expect(owner.admitted.length).toBeGreaterThan(0);
        }
        for (let i = owner.admitted.length - 1; i >= 0; i--)
          if (i % every === phase % every) finished.push(owner.finish(i));
        const { offset, map } = owner.commit(limit);
        expect(finished.filter((each) => each >= offset && !covers(map, each))).toEqual([]);
        if (moves) owner = new Owner(log, offset, map);
      }
    }),
    { seed: 1, numRuns: 200 },
  );
  expect(heldBack).toBeGreaterThan(100);
});

test('the commit point passes a final marker, but not an unfinished record before it', () => {
  const owner = new Owner([0, 1], 0, []);
  owner.deliver(2);
  owner.tracker.advance(3, 0);
  owner.admit(2, 4096);
  owner.finish(1);
  expect(owner.commit(4096)).toEqual({ offset: 0, map: [[1, 3]] });
  owner.finish(0);
  expect(owner.commit(4096)).toEqual({ offset: 3, map: [] });
});

test('a commit carries the leader epoch of the record before it', () => {
  const { tracker } = new Owner([], 0, []);
  for (const offset of [0, 1, 2]) {
    add(tracker, offset, offset);
    tracker.advance(offset + 1, 5 + offset);
  }
  const epochs = [0, 1, 2].map(() => {
    tracker.finish(tracker.admit());
    return tracker.leaderEpochAt(tracker.commitPoint);
  });
  expect(epochs).toEqual([5, 6, 7]);
});

test("a partition that is gone keeps its commit point when its records' ids pass to another", () => {
  const links = new OffsetLinks();
  const [gone, other] = [0, 1].map(
    (id) => new Partition({ topic: 't', partition: id, id }, id, links, new TopicStats()),
  );
  gone.tracker.start(20, 0, []);
  add(gone.tracker, 0, 23);
  gone.moveTo('gone');
  other.tracker.start(900, 0, []);
  add(other.tracker, 0, 900);
  expect(gone.tracker.commitPoint).toBe(23);
});

test('a rewritten log calls for a reset only if keys were parked when it was found', () => {
  const found = (parked) => {
    const tracker = new OffsetTracker(new OffsetLinks());
    tracker.start(10, 0, [[12, 20]]);
    tracker.parked.inherit(parked, 20, 0);
    tracker.sawEpoch(15, 1);
    return tracker.rewrittenAt;
  };
  expect([found([]), found([{ hash: 1, offset: 5 }])]).toEqual([undefined, 15]);
});

test("nothing is admitted while the parked keys alone outgrow the broker's limit", () => {
  const tracker = new OffsetTracker(new OffsetLinks());
  tracker.start(1000, 0, []);
  tracker.parked.inherit(
    Array.from({ length: 100 }, (_, i) => ({ hash: i, offset: i })),
    1000,
    0,
  );
  add(tracker, 0, 1000);
  tracker.addParked(tracker.parked.get(0), 1, 0, 100);
  expect([tracker.admissible(1, 4096), tracker.admissible(1, 1024)]).toEqual([1, 0]);
});
