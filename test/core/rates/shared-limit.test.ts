import { expect, test } from 'vitest';
import { largestWindow, perSecond } from '../../../bench/services/windows.js';
import { Timers } from '../../../src/core/common/index.js';
import { encodeGapMap } from '../../../src/core/group/gap-map.js';
import { progressAt } from '../../../src/core/group/index.js';
import { RateLimit } from '../../../src/core/lanes/rate-limit.js';
import { SharedLimit } from '../../../src/core/rates/index.js';
import { Random } from '../../sim/random.js';

const LIMIT = 200;

/** Members with the real limit, a model of the coordinator, and handlers that take no time. */
class Group {
  nowMs = 0;
  members = [];
  /** By topic and partition. */
  backlogs;
  startsMs = { urgent: [], bulk: [] };
  #timers = new Timers(() => this.nowMs);
  #commits = new Map();
  #random;
  #options;

  constructor(counts, members, { seed = 1, priority = 1, limit = LIMIT, batchWaitMs = 0 } = {}) {
    this.#options = { priority, limit, batchWaitMs };
    this.#random = new Random(seed);
    this.backlogs = { urgent: Array(counts.urgent).fill(0), bulk: Array(counts.bulk).fill(Infinity) };
    for (let i = 0; i < members; i++) this.members.push(this.#member(counts));
    let next = 0;
    for (const [topic, length] of Object.entries(counts))
      for (let partition = 0; partition < length; partition++) this.move(topic, partition, next++ % members);
  }

  get allMs() {
    return Object.values(this.startsMs).flat();
  }

  move(topic, partition, to) {
    for (const member of this.members)
      member.own = member.own.filter((each) => each.topic !== topic || each.partition !== partition);
    this.members[to].own.push({ topic, partition, state: 'active', tracker: { touch() {} } });
    for (const { limit } of this.members) limit.deal();
  }

  /** Returns each route's share of the limit meanwhile. */
  run(forMs, each = () => undefined) {
    const fromMs = this.nowMs;
    while (this.nowMs < fromMs + forMs) {
      this.#timers.run((this.nowMs += 5));
      each();
      for (const member of this.members) if (!member.dead) this.#tick(member);
    }
    const shareOf = (topic) => perSecond(this.startsMs[topic], fromMs, this.nowMs) / LIMIT;
    return { urgent: shareOf('urgent'), bulk: shareOf('bulk') };
  }

  #tick({ limit, routes }) {
    limit.tick(this.nowMs);
    for (const { topic, rate, active } of routes) {
      const backlog = this.backlogs[topic];
      for (let ready; rate.tokens >= 1 && (ready = active().filter((p) => backlog[p.partition] > 0)).length > 0;) {
        backlog[this.#random.pick(ready).partition]--;
        rate.spend(1);
        this.startsMs[topic].push(this.nowMs);
      }
    }
  }

  #member(counts) {
    const member = { own: [], dead: false, cut: false };
    const later = (action) => this.#timers.after(this.#random.between(1, 20), action);
    const { priority: urgent, limit, batchWaitMs } = this.#options;
    member.routes = Object.entries({ urgent, bulk: 0 }).map(([topic, priority]) => {
      const active = () => member.own.filter((each) => each.topic === topic);
      const starved = () => active().reduce((sum, { partition }) => sum + this.backlogs[topic][partition], 0);
      return {
        topic,
        priority,
        rate: new RateLimit(limit, batchWaitMs),
        topics: () => [[topic, counts[topic]]],
        active,
        starved,
      };
    });
    const committed = (partitions, done) =>
      later(() => {
        const read = ({ topic, partition }) => (member.cut ? new Error() : this.#commits.get(topic + partition));
        const commits = partitions.map(read);
        later(() => done(partitions, commits));
      });
    const commit = () => {
      for (const { topic, partition, rate } of member.cut ? [] : member.own) {
        const metadata = encodeGapMap(0, progressAt(0), { log: '' }, 'key', 4096, { rate });
        later(() => this.#commits.set(topic + partition, { metadata }));
      }
    };
    member.limit = new SharedLimit(limit, member.routes, { nowMs: () => this.nowMs, kafka: { committed } }, commit);
    return member;
  }
}

const largest = (group) => largestWindow(group.allMs, 5000) / (5 * LIMIT);

test.each([
  [1, 1, 1],
  [1, 12, 3],
  [2, 3, 3],
  [6, 6, 3],
  [1, 1, 2],
  [3, 60, 10],
])('%i urgent and %i bulk partitions on %i members: urgent gets nearly all, and gives it back', (urgent, bulk, n) => {
  const group = new Group({ urgent, bulk }, n);
  group.run(2000);
  expect(group.run(5000).bulk).toBeGreaterThan(0.95);
  group.backlogs.urgent.fill(Infinity);
  const during = group.run(15_000);
  expect(during.urgent).toBeGreaterThan(0.9);
  expect(during.bulk).toBeGreaterThan(0.045);
  group.backlogs.urgent.fill(0);
  group.run(2500);
  expect(group.run(5000).bulk).toBeGreaterThan(0.95);
  expect(largest(group)).toBeLessThan(1.05);
});

test('a steady flow of urgent records is kept up with, and the rest of the limit is not wasted', () => {
  const group = new Group({ urgent: 1, bulk: 1 }, 2);
  const arrive = () => group.nowMs % 20 === 0 && group.backlogs.urgent[0]++;
  group.run(3000, arrive);
  const { bulk } = group.run(10_000, arrive);
  expect(group.backlogs.urgent[0]).toBeLessThan(3);
  expect(bulk).toBeGreaterThan(0.7);
});

test('equal priorities share evenly, however many partitions each has', () => {
  const group = new Group({ urgent: 1, bulk: 12 }, 3, { priority: 0 });
  group.backlogs.urgent.fill(Infinity);
  group.run(3000);
  expect(group.run(10_000)).toEqual({ urgent: expect.closeTo(0.5, 1), bulk: expect.closeTo(0.5, 1) });
});

test.each([
  [{ limit: 2 }, 11],
  [{ limit: 100, batchWaitMs: 1000 }, 601],
])('routes that begin together under %j start no more than one route could', (options, most) => {
  const group = new Group({ urgent: 1, bulk: 1 }, 1, options);
  group.backlogs.bulk.fill(0);
  group.run(5000);
  for (const backlog of Object.values(group.backlogs)) backlog.fill(Infinity);
  group.run(6000);
  expect(largestWindow(group.allMs, 5000)).toBeLessThanOrEqual(most);
  expect(largestWindow(group.allMs, 5000)).toBeGreaterThanOrEqual(5 * options.limit);
});

test('what a dead member has borrowed comes back, but for its even share', () => {
  const group = new Group({ urgent: 1, bulk: 11 }, 3);
  group.backlogs.urgent.fill(Infinity);
  group.run(3000);
  group.members[0].dead = true;
  group.run(6000);
  expect(group.run(5000).bulk).toBeCloseTo(2 / 3, 1);
});

test('members that cannot reach the coordinator fall back to even shares', () => {
  const group = new Group({ urgent: 1, bulk: 2 }, 3);
  group.backlogs.urgent.fill(Infinity);
  group.run(3000);
  for (const member of group.members) member.cut = true;
  group.run(7000);
  expect(group.run(5000)).toEqual({ urgent: expect.closeTo(1 / 3, 1), bulk: expect.closeTo(2 / 3, 1) });
  expect(largest(group)).toBeLessThan(1.05);
});

test('the group keeps to the limit, however work comes, partitions move and members are cut off', () => {
  for (let seed = 1; seed <= 25; seed++) {
    const random = new Random(seed);
    const counts = { urgent: random.int(1, 4), bulk: random.int(1, 8) };
    const group = new Group(counts, random.int(2, 4), { seed });
    for (let step = 0; step < 30; step++) {
      const topic = random.pick(['urgent', 'bulk']);
      const [partition, member] = [random.int(0, counts[topic] - 1), random.int(0, group.members.length - 1)];
      random.pick([
        () => (group.backlogs[topic][partition] = random.pick([0, 0, 50, Infinity])),
        () => group.backlogs[topic].fill(random.pick([0, Infinity])),
        // Only a member that reaches the coordinator is given a partition.
        () => group.members[member].cut || group.move(topic, partition, member),
        () => (group.members[member].cut = random.chance(0.4)),
      ])();
      group.run(random.pick([20, 300, 3000]));
    }
    expect(largest(group), `seed ${seed}`).toBeLessThan(1.1);
  }
});
