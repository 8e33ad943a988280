import { describe, expect, test } from 'vitest';
import type { CoreSettings, FetchError, Ports } from '../../../src/core/common/index.js';
import { Engine } from '../../../src/core/engine.js';

const PARTITION = { topic: 't', partition: 0 };
const SETTINGS = {
  bufferBytes: 65_536,
  commitIntervalMs: 100,
  drainTimeoutMs: 1000,
  leaseMs: 400,
  fetchWaitMs: 100,
  offsetReset: 'earliest',
};

/** An engine that has owned one idle partition as "old", and whose lease has run out. */
function ownerWithLapsedLease() {
  const state = {
    memberId: 'old',
    nowMs: 1000,
    joining: false,
    topicId: 'old',
    seeks: true,
    logEnds: [] as unknown[],
    commit: { offset: 0, leaderEpoch: -1 },
    rejoins: 0,
    errors: [] as FetchError[],
    records: [] as { offset: number; leaderEpoch: number }[],
    committers: [] as string[],
    hooks: [] as string[],
    events: [] as unknown[],
  };
  const replies: (() => void)[] = [];
  const reply =
    (answer: unknown) =>
    (...args: unknown[]) =>
      replies.push(() => (args.at(-1) as (a: unknown) => void)(answer));
  const nothing = () => undefined;
  const ports = {
    kafka: {
      ...{ assign: nothing, unassign: nothing, pause: nothing, resume: nothing },
      rejoin: () => state.rejoins++,
      isLost: () => false,
      clusterId: () => 'cluster',
      identity: () => ({ memberId: state.memberId, generation: 1, joining: state.joining }),
      seek: () => [state.seeks],
      dequeue: (_partition, _maxBytes, into) => {
        const record = state.records.shift();
        if (record) [into.offsets[0], into.leaderEpochs[0]] = [record.offset, record.leaderEpoch];
        return { count: record ? 1 : 0, empty: true, error: state.errors.pop() };
      },
      release: nothing,
      committed: (asked, done) => replies.push(() => done(asked, [{ ...PARTITION, ...state.commit, metadata: '' }])),
      offsets: (asked, which, done) => {
        const bound = (which === 'end' && state.logEnds.shift()) || { offset: 0, leaderEpoch: -1 };
        replies.push(() => done(asked, [bound]));
      },
      topicIds: (...args: unknown[]) => reply(new Map([['t', state.topicId]]))(...args),
      commit: (...args: unknown[]) => state.committers.push(state.memberId) && reply(['ok'])(...args),
    },
    threads: {
      hook: (name: string, ...args: unknown[]) => state.hooks.push(name) && reply(undefined)(...args),
      startOffset: reply(undefined),
    },
    nowMs: () => state.nowMs,
    random: () => 0,
    emit: (event: unknown) => state.events.push(event),
  };
  const engine = new Engine(SETTINGS as CoreSettings, ports as unknown as Ports);
  engine.setRoutes([{ name: 'default', concurrency: 1, handlerTimeoutMs: 0 }], (topic) =>
    topic === 't' ? 0 : undefined,
  );
  const settle = () => {
    for (let round = 0; round < 20; round++) {
      engine.tick();
      for (const each of replies.splice(0)) each();
    }
  };
  engine.assigned([PARTITION]);
  settle();
  state.nowMs += 1000;
  return { engine, state, settle };
}

describe.each([
  ['has forgotten its id', ''],
  ['has joined again under a new id', 'new'],
])('a member that %s, with no event and no lost flag,', (_, memberId) => {
  test.each<[string, (engine: Engine) => void]>([
    ['when its lease is due', () => undefined],
    ['when the partition is revoked', (engine) => engine.revoked([PARTITION], false)],
    ['when it stops', (engine) => engine.stop(1000, () => undefined)],
  ])('takes its partition as lost and commits nothing %s', (_, act) => {
    const { engine, state, settle } = ownerWithLapsedLease();
    state.memberId = memberId;
    act(engine);
    settle();
    expect(state.committers).toEqual(['old']);
    expect(state.hooks).toEqual(['onAssigned', 'onLost']);
    expect(engine.snapshot()).toMatchObject({ leaseHeld: false, partitions: [] });
  });
});

test('a partition that the group gives back after such a loss is taken on afresh', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  state.memberId = 'new';
  settle();
  engine.assigned([]);
  settle();
  expect(state.hooks).toEqual(['onAssigned', 'onLost', 'onAssigned']);
  expect(engine.snapshot()).toMatchObject({ leaseHeld: true, partitions: [{ state: 'active' }] });
});

test('an offset reset that such a loss cuts short still ends in the rejoin that restarts the fetcher', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  state.errors.push({ kind: 'reset', message: 'the offset is out of range' });
  engine.readable([0]);
  engine.tick();
  state.memberId = 'new';
  settle();
  engine.assigned([]);
  settle();
  expect(state.rejoins).toBe(1);

  // Once it has been assigned anew, a further loss needs no rejoin.
  engine.revoked([PARTITION], false);
  settle();
  engine.assigned([PARTITION]);
  settle();
  state.memberId = 'newer';
  engine.assigned([]);
  settle();
  expect(state.rejoins).toBe(1);
});

test('no commit is sent while a join is open, where its refusal could pass for a loss', () => {
  const { state, settle } = ownerWithLapsedLease();
  state.joining = true;
  settle();
  expect(state.committers).toHaveLength(1);
  state.joining = false;
  state.nowMs += 100;
  settle();
  expect(state.committers).toHaveLength(2);
});

test('a topic that is recreated just after its partition has started is not taken for the old one', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  engine.revoked([PARTITION], false);
  settle();
  engine.assigned([PARTITION]);
  settle();
  state.topicId = 'new';
  state.nowMs += 2000;
  settle();
  expect(state.rejoins).toBe(1);
});

test('a lease that was earned before the last assignment is reported when it lapses', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  settle();
  engine.revoked([PARTITION], false);
  settle();
  engine.assigned([PARTITION]);
  settle();
  state.events.length = 0;
  state.nowMs += 1000;
  engine.tick();
  expect(state.events).toEqual([{ type: 'lease', held: false }]);
});

test('no commit goes out for a topic that has been recreated, but for the new position', () => {
  const { state, settle } = ownerWithLapsedLease();
  state.topicId = 'new';
  state.events.length = 0;
  settle();
  const types = state.events.map(({ type }) => type).filter((type) => type === 'commit' || type === 'offset-reset');
  expect(types).toEqual(['offset-reset', 'commit']);
});

test('a fetcher that has stopped before its partition started is restarted by a rejoin', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  engine.revoked([PARTITION], false);
  settle();
  state.seeks = false;
  engine.assigned([PARTITION]);
  settle();
  expect(state.rejoins).toBe(0);
  state.nowMs += 6000;
  settle();
  expect(state.rejoins).toBe(1);
});

test.each([
  [100, 3, 0],
  [100, 4, 1],
  [99, 4, 1],
])(
  'a fetcher stopped at offset 100, epoch 3, of a log that ends at %i, epoch %i: %i rejoins',
  (end, epoch, rejoins) => {
    const { engine, state, settle } = ownerWithLapsedLease();
    engine.revoked([PARTITION], false);
    settle();
    state.commit = { offset: 100, leaderEpoch: 3 };
    state.logEnds = Array(30).fill({ offset: end, leaderEpoch: epoch });
    engine.assigned([PARTITION]);
    settle();
    state.seeks = false;
    for (let second = 0; second < 10; second++) {
      state.nowMs += 1000;
      settle();
    }
    expect(state.rejoins).toBe(rejoins);
  },
);

test.each([
  ['the same leader is a repeat', 3, []],
  ['a newer leader is another record, and is read', 4, [{ from: 100, to: 97 }]],
])('an offset that comes again from %s', (_, leaderEpoch, resets) => {
  const { engine, state, settle } = ownerWithLapsedLease();
  engine.revoked([PARTITION], false);
  settle();
  state.commit = { offset: 100, leaderEpoch: 3 };
  state.logEnds = Array(5).fill({ offset: 100, leaderEpoch: 4 });
  engine.assigned([PARTITION]);
  settle();
  state.records.push({ offset: 97, leaderEpoch });
  engine.readable([0]);
  settle();
  expect(state.events.filter(({ type }) => type === 'offset-reset')).toMatchObject(resets);
});

test("a deposed leader's log end does not move the start", () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  engine.revoked([PARTITION], false);
  settle();
  state.commit = { offset: 100, leaderEpoch: 3 };
  state.logEnds = [
    { offset: 80, leaderEpoch: 2 },
    { offset: 120, leaderEpoch: 3 },
  ];
  engine.assigned([PARTITION]);
  settle();
  expect(engine.snapshot().partitions).toMatchObject([{ state: 'assigning' }]);
  state.nowMs += 100;
  settle();
  expect(engine.snapshot().partitions).toMatchObject([{ state: 'active', commitPoint: 100 }]);
});

test('a partition that was given up, and that librdkafka still holds, is got back by a rejoin', () => {
  const { engine, state, settle } = ownerWithLapsedLease();
  engine.lose('session_timeout');
  settle();
  expect(state.rejoins).toBe(0);
  state.nowMs += 11_000;
  settle();
  expect(state.rejoins).toBe(1);
});
