import { expect, test } from 'vitest';
import { runTool } from '../../../scripts/lib/broker.mjs';
import { Cluster } from '../../../src/kafka/cluster.js';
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
import { API, failPartition, kafkaProxy } from '../../support/proxy.js';
import { expectNewTopicRead, recreate } from '../../support/recreation.js';
import { noFaults, scenario, spell, until } from '../../support/scenario.js';

const NOT_LEADER_OR_FOLLOWER = 6;
const only = (s, offsets) => [{ ...s.partitions[0], offsets }];
const lastAssignment = (s) => s.history.read().findLastIndex(({ type }) => type === 'assigned');

/** Leaves a commit at offset 10, whose gap map covers all else up to 100 but the multiples of 10. */
async function leaveGaps(s) {
  await s.produce(100);
  const worker = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 10, from: 10 } });
  await reaches(worker, 'keylane_records_total', (records) => records === 91);
  expect(await worker.stop()).toBe(0);
  expect(await s.commits()).toMatchObject([{ offset: 10, metadata: expect.stringMatching(/^kl3:10:.*:[rb]/) }]);
}

test("an operator's reset discards the gap map, even when it names the same offset", async () => {
  const s = await scenario();
  await leaveGaps(s);
  const args = ['--bootstrap-server', s.servers, '--group', s.group, '--topic', s.topic];
  const reset = ['--reset-offsets', '--to-offset', '10', '--execute'];
  await runTool('org.apache.kafka.tools.consumer.group.ConsumerGroupCommand', [...args, ...reset]);

  const worker = s.worker();
  await s.caughtUp();
  expect(finishedBy(s, worker)).toEqual(range(10, 100));
  expect(worker.events('ownership')[0].startOffsets).toEqual({ [`${s.topic}:0`]: 10 });
  expect(await faultsSince(s, lastAssignment(s), only(s, range(10, 100)))).toEqual(noFaults());
});

test('a log that was trimmed past the commit is reported, and what is left of the gaps runs', async () => {
  const s = await scenario();
  await leaveGaps(s);
  await s.trim(55);

  const worker = s.worker();
  await s.caughtUp();
  expect(worker.events('offset-reset')).toMatchObject([{ from: 10, to: 55, msg: expect.stringContaining('trimmed') }]);
  expect(finishedBy(s, worker)).toEqual([60, 70, 80, 90]);
  expect(await s.faults(only(s, range(55, 100)))).toEqual(noFaults());
});

test.each(['cooperative', 'consumer'])('a log trimmed under a paused member makes it rejoin (%s)', async (protocol) => {
  const s = await scenario();
  await s.produce(5000, { keys: 1, bytes: 1000 });
  const worker = s.worker({
    env: { ...PROTOCOL_ENV[protocol], KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_ORDERING: 'partition' },
    handle: (_record, _, { gate }) => gate('release'),
  });
  await reaches(worker, 'keylane_paused_partitions', (paused) => paused === 1);
  await s.trim(4000);
  s.open('release');

  await s.caughtUp();
  expect(worker.events('offset-reset')).toMatchObject([{ to: 4000 }]);
  expect(changes(worker, 'assigned').at(-1)).toMatchObject({ trigger: 'offset_reset' });
  expect(await s.faults(only(s, range(4000, 5000)))).toEqual(noFaults());
});

test('a topic that was recreated while the group was stopped is read from its start', async () => {
  const s = await scenario();
  await leaveGaps(s);
  await recreate(s, 300);
  const worker = s.worker();
  await s.caughtUp();
  expect(finishedBy(s, worker)).toEqual(range(0, 300));
  expect(await faultsSince(s, lastAssignment(s))).toEqual(noFaults());
});

test.each([
  ['cooperative', 'running', 300],
  ['cooperative', 'frozen', 300],
  ['cooperative', 'frozen', 30],
  ['eager', 'running', 300],
  ['consumer', 'running', 300],
  ['consumer', 'frozen', 300],
])('no old offset hides a record of a recreated topic (%s, %s, %i records)', async (protocol, state, records) => {
  const s = await scenario();
  await s.produce(100);
  const worker = s.worker({
    env: { ...PROTOCOL_ENV[protocol], KEYLANE_DRAIN_TIMEOUT: '100s', KEYLANE_SHUTDOWN_TIMEOUT: '120s' },
    handle: ({ offset }, _, { gate }) => offset === 99 && gate('last'),
  });
  await until('all but the last record', async () => (await s.committed())[0] === 99);

  // A member that is frozen meanwhile never sees the topic missing, or its new log short.
  if (state === 'frozen') worker.signal('SIGSTOP');
  await recreate(s, records);
  // The old topic's last record finishes now, so that its commit can land on the new topic.
  s.open('last');
  worker.signal('SIGCONT');

  await expectNewTopicRead(s, records);
  expect(await logged(worker, 'offset-reset')).toMatchObject({ to: 0 });
});

test.each([
  ['cooperative', 'earliest'],
  ['cooperative', 'latest'],
  ['consumer', 'earliest'],
  ['consumer', 'latest'],
])('a group reads a topic that was recreated behind its back once and in order (%s, %s)', async (protocol, policy) => {
  const s = await scenario({ partitions: 4 });
  const env = { ...PROTOCOL_ENV[protocol], KAFKA_AUTO_OFFSET_RESET: policy };
  const workers = [s.worker({ env }), s.worker({ env })];
  await s.settled(...workers);
  await until('the first commits', async () => (await s.committed()).every((offset) => offset === 0));
  await s.produce(400, { make: (i) => ({ partition: i % 4 }) });
  await s.caughtUp();

  for (const worker of workers) s.freeze(worker);
  await recreate(s, 130);
  for (const worker of workers) worker.signal('SIGCONT');
  await expectNewTopicRead(s, 130);
});

test('a reset is not stranded behind another partition that cannot start', async () => {
  const s = await scenario();
  const other = await s.createTopic(`other-${s.group.slice(-8)}`);
  const proxy = await kafkaProxy(s.servers);
  const fill = (count) => Promise.all([s.topic, other].map((topic) => s.produce(count, { make: () => ({ topic }) })));
  await fill(10);
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KEYLANE_TOPICS: `${s.topic},${other}` } });
  await until('the first records', () => s.events('finish').length === 20);
  await s.caughtUp();

  s.freeze(worker);
  // Its last fetch must have been answered, or the first of these records would be in that answer.
  await until('its fetches to end', () => proxy.unanswered() === 0);
  await fill(20);
  await Promise.all([s.topic, other].map((topic) => s.trim(20, topic)));
  proxy.onResponse = (api, frame) => api === API.listOffsets && failPartition(frame, other, NOT_LEADER_OR_FOLLOWER);
  worker.signal('SIGCONT');

  await s.caughtUp(60_000);
  expect(finishedBy(s, worker, { topic: s.topic })).toEqual([...range(0, 10), ...range(20, 30)]);
  proxy.onResponse = undefined;
  await until('the other topic', () => finishedBy(s, worker, { topic: other }).includes(29));
});

test.each(['cooperative', 'consumer'])('a topic that is unknown at the start is read whole (%s)', async (protocol) => {
  const s = await scenario({ partitions: 2, create: false });
  const worker = s.worker({ env: PROTOCOL_ENV[protocol] });
  await logged(worker, 'kafka-problem', { cause: 'missing_topic' });
  await s.createTopic(s.topic, 2);
  const cluster = new Cluster({ 'bootstrap.servers': s.servers });
  await cluster.produceAll(range(0, 100).map((i) => ({ topic: s.topic, key: `k${i}`, value: '' })));
  cluster.close();
  expect(await verdict(s)).toEqual(noFaults());
  expect(s.events('finish')).toHaveLength(100);
});

test("under auto.offset.reset=latest, a new group's first record survives a kill", async () => {
  const s = await scenario({ protocol: 'cooperative' });
  await s.produce(10);
  const options = {
    env: { KAFKA_AUTO_OFFSET_RESET: 'latest', KEYLANE_COMMIT_INTERVAL: '1m' },
    handle: (_record, _, { gate }) => gate('release'),
  };
  const first = s.worker(options);
  await until('the assignment', () => changes(first, 'assigned').length);
  await s.produce(1);
  await until('the first record', () => s.events('start').length);
  await first.stop('SIGKILL');
  await s.produce(5);

  s.open('release');
  const second = s.worker(options);
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual(range(10, 16));
  expect(await s.faults(only(s, range(10, 16)))).toEqual(noFaults());
});

test('under auto.offset.reset=error, a group with no commit says so and exits 1', async () => {
  const s = await scenario();
  await s.produce(10);
  const worker = s.worker({ env: { KAFKA_AUTO_OFFSET_RESET: 'error' } });
  expect(await worker.exited).toBe(1);
  expect(worker.events('fatal')).toMatchObject([{ msg: expect.stringContaining(spell('kafka.auto.offset.reset')) }]);
  expect(s.events('start')).toEqual([]);
  expect(await s.committed()).toEqual([-1001]);
});
