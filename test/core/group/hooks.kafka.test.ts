import { expect, test } from 'vitest';
import {
  changes,
  faultsSince,
  finishedBy,
  holding,
  HOLDING_ENV,
  logged,
  PROTOCOL_ENV,
  range,
  reaches,
  verdict,
} from '../../support/ownership.js';
import { kafkaProxy } from '../../support/proxy.js';
import { EMBEDDED, noFaults, scenario, until } from '../../support/scenario.js';

const env = PROTOCOL_ENV.cooperative;
const THREADS = EMBEDDED ? 1 : 2;
const inThreads = {
  setup: ({ workerIndex }) => ({ thread: workerIndex }),
  teardown: ({ state }, { note }) => note({ call: 'teardown', ...state }),
};
const threadsOf = (s, call) => s.notes().flatMap((note) => (note.call === call ? note.thread : []));

test('hooks run in every thread and are awaited: onAssigned before the first record, onRevoked before the commit', async () => {
  const s = await scenario();
  await s.produce(20);
  const worker = s.worker({
    ...inThreads,
    env: { KEYLANE_WORKERS: '2', KEYLANE_DRAIN_TIMEOUT: '100s', KEYLANE_SHUTDOWN_TIMEOUT: '120s' },
    onAssigned: async (partitions, { state }, { note, sleep }) => {
      await sleep(300 * state.thread);
      note({ call: 'onAssigned', partitions, ...state });
    },
    startOffset: (given, _, { note }) => void note({ call: 'startOffset', given }),
    handle: async (_record, _, { note, gate }) => {
      note({ call: 'start' });
      await gate('finish');
      note({ call: 'end' });
    },
    onRevoked: async (partitions, { state }, { note, sleep }) => {
      await sleep(300 * state.thread);
      note({ call: 'onRevoked', partitions, ...state });
    },
  });
  await until('all records to run', () => s.events('start').length === 20);
  worker.signal('SIGTERM');
  await logged(worker, 'stopping');
  s.open('finish');
  expect(await worker.exited).toBe(0);

  const times = (count, call) => Array(count).fill(call);
  expect(s.notes().map(({ call }) => call)).toEqual([
    ...times(THREADS, 'onAssigned'),
    'startOffset',
    ...times(20, 'start'),
    ...times(20, 'end'),
    ...times(THREADS, 'onRevoked'),
    ...times(THREADS, 'teardown'),
  ]);
  for (const call of ['onAssigned', 'onRevoked']) expect(threadsOf(s, call).sort()).toEqual(range(0, THREADS));
  for (const { partitions } of s.notes().filter((note) => note.partitions)) expect(partitions).toEqual(s.partitions);
  expect(s.notes()[THREADS].given).toEqual(s.partitions[0]);
  expect(await s.committed()).toEqual([20]);
  expect(await s.faults()).toEqual(noFaults());
});

test('a loss aborts what runs, and calls onLost in every thread in place of onRevoked', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  const proxy = await kafkaProxy(s.servers);
  await s.produce(1);
  s.worker({
    ...inThreads,
    env: { KEYLANE_WORKERS: '2', KAFKA_BOOTSTRAP_SERVERS: proxy.servers },
    handle: async (_record, { signal }, { note, isOpen }) => {
      if (isOpen('release')) return;
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      note({ call: 'aborted' });
      throw signal.reason;
    },
    onLost: (_partitions, { state }, { note }) => note({ call: 'onLost', ...state }),
  });
  await until('the record to run', () => s.events('start').length);
  proxy.cut();
  await until('the abort and the hooks', () => s.notes().length === 1 + THREADS);
  expect(threadsOf(s, 'onLost').sort()).toEqual(range(0, THREADS));
  expect(s.events('revoked')).toEqual([]);

  s.open('release');
  proxy.heal();
  expect(await verdict(s)).toEqual(noFaults());
});

test('startOffset is told the commit, and an offset from it discards the gap map', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(100, { make: (i) => ({ partition: i % 2 }) });
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 10, from: 10 } });
  await reaches(first, 'keylane_records_total', (records) => records === 92);
  expect(await first.stop()).toBe(0);

  const second = s.worker({
    env: { KEYLANE_WORKERS: '2' },
    startOffset: ({ partition, committed }, _, { note }) => {
      note({ partition, committed });
      return partition === 0 ? committed : undefined;
    },
  });
  await s.caughtUp();
  expect(s.notes().sort((a, b) => a.partition - b.partition)).toEqual([
    { partition: 0, committed: 10 },
    { partition: 1, committed: 10 },
  ]);
  const expected = [range(10, 50), [10, 20, 30, 40]];
  expect([0, 1].map((partition) => finishedBy(s, second, { partition }))).toEqual(expected);
  const since = s.history.read().findLastIndex(({ type }) => type === 'assigned');
  const logs = s.partitions.map((each, i) => ({ ...each, offsets: expected[i] }));
  expect(await faultsSince(s, since, logs)).toEqual(noFaults());
});

test('while onAssigned or startOffset fails, its partition waits and the hook is called again', async () => {
  const s = await scenario();
  await s.produce(10);
  const worker = s.worker({
    onAssigned: (_partitions, _, { isOpen }) => {
      if (!isOpen('assigned')) throw new Error('no cache yet');
    },
    startOffset: (_partition, _, { isOpen }) => (isOpen('offset') ? 4 : '4'),
  });
  expect((await logged(worker, 'hook-failed', { hook: 'onAssigned' })).error.message).toBe('no cache yet');
  s.open('assigned');
  expect((await logged(worker, 'hook-failed', { hook: 'startOffset' })).error.message).toContain('whole number');
  expect(s.events('start')).toEqual([]);
  s.open('offset');
  await s.caughtUp();
  expect(finishedBy(s, worker)).toEqual(range(4, 10));
  expect(await s.faults([{ ...s.partitions[0], offsets: range(4, 10) }])).toEqual(noFaults());
});

test('a record that outlives the drain is aborted and not committed, even if it returns later', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(40, { make: (i) => ({ partition: i % 2 }) });
  const first = s.worker({
    env: { ...env, KEYLANE_DRAIN_TIMEOUT: '300ms' },
    handle: async ({ partition, offset }, { signal }, { gate, note }) => {
      if (offset !== 5) return;
      await gate('late');
      note({ partition, aborted: signal.aborted });
    },
  });
  await until('the rest to finish', () => s.events('finish').length === 38);
  const second = s.worker({ env, handle: (_record, _, { gate }) => gate('second') });
  await s.settled(first, second);
  const [moved] = s.owned(second);
  expect(await logged(first, 'drained')).toMatchObject({ abandoned: 1 });

  s.open('late');
  await until('the kept partition to be committed', async () => (await s.committed())[1 - moved] === 20);
  await until('the late record to return', () => s.notes().length === 2);
  expect((await s.committed())[moved]).toBe(5);
  expect(s.notes().filter(({ aborted }) => aborted)).toEqual([{ partition: moved, aborted: true }]);
  s.open('second');
  const faults = await verdict(s);
  expect(finishedBy(s, second)).toEqual([5]);
  expect({ ...faults, overlappingAcrossMembers: [] }).toEqual({
    ...noFaults(),
    repeated: [`${s.topic}:${moved}@5 in ${second.name}`],
  });
});

test.each([
  ['throws', () => Promise.reject(new Error('cannot flush')), 'cannot flush'],
  ['hangs', () => new Promise(() => undefined), 'did not return'],
])('an onRevoked that %s is reported, and the hand-over still commits', async (_how, onRevoked, message) => {
  const s = await scenario({ partitions: 2 });
  const first = s.worker({ env: { ...env, KEYLANE_DRAIN_TIMEOUT: '2s' }, onRevoked });
  const traffic = s.traffic(200);
  await until('work', () => s.events('finish').length);
  const second = s.worker({ env });
  await s.settled(first, second);
  expect((await logged(first, 'hook-failed', { hook: 'onRevoked' })).error.message).toContain(message);
  expect(await first.stop()).toBe(0);
  expect(await verdict(s, traffic)).toEqual(noFaults());
});

test('an onAssigned that hangs does not keep its partitions from moving on', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(100);
  const stuck = s.worker({ env, onAssigned: () => new Promise(() => undefined) });
  await s.settled(stuck);
  const other = s.worker({ env });
  await until('the other member to work', () => s.events('finish', { member: other.name }).length);
  expect(await stuck.stop()).toBe(0);
  expect(await verdict(s)).toEqual(noFaults());
  expect(s.events('start', { member: stuck.name })).toEqual([]);
});

test('each ownership change is one log line, and is counted in the group metrics', async () => {
  const s = await scenario({ partitions: 4 });
  const first = s.worker({ env: { ...env, KAFKA_GROUP_INSTANCE_ID: 'one', KEYLANE_RELEASE: 'v7' } });
  await until('the assignment', () => changes(first, 'assigned').length);
  const second = s.worker({ env });
  await s.settled(first, second);
  await until('the round to end', () => changes(first, 'assigned').length === 3);
  const names = (partitions) => partitions.map((partition) => `${s.topic}:${partition}`);
  const [all, kept, moved] = [range(0, 4), s.owned(first), s.owned(second)].map(names);

  const metrics = await first.scrape();
  const byLabel = (name, label, values) => values.map((value) => metrics.sum(name, { [label]: value }));
  const changed = byLabel('keylane_partition_changes_total', 'change', ['assigned', 'revoked', 'lost', 'retained']);
  expect(changed).toEqual([4, 2, 0, 4]);
  expect(byLabel('keylane_rebalances_total', 'trigger', ['startup', 'unknown', 'session_timeout'])).toEqual([1, 2, 0]);
  expect(byLabel('keylane_group_events_total', 'event', ['join', 'leave', 'timeout', 'fenced'])).toEqual([1, 0, 0, 0]);
  expect(metrics.values('keylane_assigned_partitions')).toEqual([2]);
  expect(metrics.values('keylane_group_generation')).toEqual([3]);
  const histograms = ['rebalance_duration', 'assignment_latency', 'drain_duration'];
  expect(histograms.map((name) => metrics.sum(`keylane_${name}_seconds_count`))).toEqual([4, 3, 1]);

  expect(await first.stop()).toBe(0);
  const common = {
    group: s.group,
    instanceId: 'one',
    release: 'v7',
    memberId: expect.stringMatching(/^one-/),
    durationMs: expect.any(Number),
    assigned: [],
    revoked: [],
    lost: [],
  };
  expect(first.events('ownership')).toMatchObject([
    { ...common, change: 'assigned', trigger: 'startup', generation: 1, assigned: all, kept: [] },
    { ...common, change: 'revoked', trigger: 'unknown', generation: 2, revoked: moved, kept },
    { ...common, change: 'assigned', trigger: 'unknown', generation: 2, kept },
    { ...common, change: 'assigned', trigger: 'unknown', generation: 3, kept },
    { ...common, change: 'revoked', trigger: 'shutdown', generation: 3, revoked: kept, kept: [] },
  ]);
});
