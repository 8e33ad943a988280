import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { toolArgs } from '../../../scripts/lib/broker.mjs';
import { Cluster } from '../../../src/kafka/cluster.js';
import { brief, changes, logged, PROTOCOL_ENV, range, reaches, verdict, working } from '../../support/ownership.js';
import { noFaults, PROTOCOLS, scenario, spell, spellPattern, until } from '../../support/scenario.js';

test.each([
  ['cooperative', 'older'],
  ['consumer', 'newer'],
])('of two members with one instance id under %s, the %s says that it is fenced and exits 1', async (protocol, who) => {
  const s = await scenario({ partitions: 2 });
  const env = { ...PROTOCOL_ENV[protocol], KAFKA_GROUP_INSTANCE_ID: 'twin' };
  await s.produce(100);
  const older = s.worker({ env });
  await s.caughtUp();
  const newer = s.worker({ env });
  const [fenced, survivor] = who === 'older' ? [older, newer] : [newer, older];

  expect(await fenced.exited).toBe(1);
  expect(fenced.events('fatal')).toMatchObject([
    { cause: 'fenced', instanceId: 'twin', msg: expect.stringContaining(spell('kafka.group.instance.id')) },
  ]);
  await s.settled(survivor);
  await s.produce(100);
  expect(await verdict(s)).toEqual(noFaults());
});

test.each(['cooperative', 'consumer'])(
  'a static member restarts with no rebalance for others (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 4 });
    const start = (id) => s.worker({ handle: brief, env: { ...PROTOCOL_ENV[protocol], KAFKA_GROUP_INSTANCE_ID: id } });
    const members = { leader: start('leader') };
    await s.settled(members.leader);
    members.follower = start('follower');
    const traffic = s.traffic(200);
    await working(s, members.leader, members.follower);

    for (const [id, otherId] of [
      ['follower', 'leader'],
      ['leader', 'follower'],
    ]) {
      const other = members[otherId];
      const had = s.owned(members[id]);
      const rebalances = (await other.scrape()).sum('keylane_rebalances_total');
      expect(await members[id].stop()).toBe(0);
      members[id] = start(id);
      await working(s, members[id], other);
      expect(s.owned(members[id])).toEqual(had);
      expect((await other.scrape()).sum('keylane_rebalances_total')).toBe(rebalances);
    }
    expect(await verdict(s, traffic)).toEqual(noFaults());
  },
);

test.each(['cooperative', 'eager', 'consumer'])(
  'partitions that are added while the only static member restarts are read (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 2 });
    const env = { ...PROTOCOL_ENV[protocol], KAFKA_GROUP_INSTANCE_ID: 'only', ...longSession(protocol) };
    const first = s.worker({ env });
    await s.settled(first);
    expect(await first.stop()).toBe(0);
    await s.addPartitions(3);
    await fillEach(s);
    const second = s.worker({ env });
    await s.caughtUp();
    expect(s.owned(second)).toHaveLength(3);
  },
);

test.each([
  ['has partitions', 2],
  ['has none', 1],
])('a topic that a static member names at its restart is read, when it %s', async (_, partitions) => {
  const [s, added] = await Promise.all([scenario({ partitions }), scenario({ partitions: 1 })]);
  const start = (id, env) => s.worker({ env: { KAFKA_GROUP_INSTANCE_ID: id, ...longSession(), ...env } });
  const leader = start('leader');
  await s.settled(leader);
  const follower = start('follower');
  await until('the follower to join', () => follower.events('ownership').length > 0);
  await s.settled(leader, follower);
  expect(await follower.stop()).toBe(0);
  await added.produce(10);
  const again = start('follower', { KEYLANE_TOPICS: `${s.topic},${added.topic}` });
  const finished = async () => (await again.scrape()).sum('keylane_records_total', { topic: added.topic });
  await until('it to ask for a rebalance', () => again.events('unowned-partitions').length > 0);
  await until('its records to finish', async () => (await finished()) === 10);
  expect(again.events('unowned-partitions')).toMatchObject([{ partitions: [{ topic: added.topic, partition: 0 }] }]);
});

test('a static member runs no record of a topic that it has dropped at its restart, and gives it up', async () => {
  const [s, dropped] = await Promise.all([scenario({ partitions: 1 }), scenario({ partitions: 1 })]);
  const env = { KAFKA_GROUP_INSTANCE_ID: 'only', ...longSession() };
  const first = s.worker({ env: { ...env, KEYLANE_TOPICS: `${s.topic},${dropped.topic}` } });
  await until('both topics', () => first.events('ownership').some(({ assigned }) => assigned?.length === 2));
  expect(await first.stop()).toBe(0);
  await Promise.all([s.produce(10), dropped.produce(10)]);
  const second = s.worker({ env });
  const assignments = () => second.events('ownership').filter(({ change }) => change === 'assigned');
  await until('it to have its own topic alone', () => assignments().at(-1)?.assigned.length === 1);
  await s.caughtUp();
  expect((await second.scrape()).sum('keylane_records_total', { topic: dropped.topic })).toBe(0);
  expect(await s.cluster.committed(s.group, dropped.partitions)).toMatchObject([{ offset: 0 }]);
});

test('a static member that joins asks for no rebalance while another drains what it is to get', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(2, { make: (i) => ({ partition: i }) });
  const env = (id) => ({ ...PROTOCOL_ENV.cooperative, KAFKA_GROUP_INSTANCE_ID: id, KEYLANE_DRAIN_TIMEOUT: '4s' });
  const first = s.worker({ env: env('first'), handle: (_record, _, { gate }) => gate('end') });
  await until('both records to start', () => s.events('start').length === 2);
  const second = s.worker({ env: env('second') });
  expect(await logged(first, 'drained')).toMatchObject({ abandoned: 1 });
  await s.settled(first, second);
  s.open('end');
  await s.caughtUp();
  expect(second.events('unowned-partitions')).toEqual([]);
});

/** So that a static member is back before its session ends, and soon sure that no drain is under way. */
function longSession(protocol) {
  return protocol === 'consumer' ? {} : { KAFKA_SESSION_TIMEOUT_MS: '45000', KEYLANE_DRAIN_TIMEOUT: '1s' };
}

/** By a new client, which knows all partitions. */
async function fillEach(s) {
  const cluster = new Cluster({ 'bootstrap.servers': s.servers });
  await cluster.produceAll(
    s.partitions.flatMap((each) => range(0, 10).map((i) => ({ ...each, key: `k${i}`, value: '' }))),
  );
  cluster.close();
}

test.each(['cooperative', 'consumer'])(
  'added partitions are taken on, also in a slow revoke (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 2, properties: { 'topic.metadata.refresh.interval.ms': '500' } });
    const options = {
      env: {
        ...PROTOCOL_ENV[protocol],
        KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS: '500',
        KEYLANE_DRAIN_TIMEOUT: '100s',
        KEYLANE_SHUTDOWN_TIMEOUT: '120s',
      },
      onRevoked: (_partitions, _, { gate }) => gate('revoke'),
    };
    const first = s.worker(options);
    await s.settled(first);
    await s.addPartitions(4);
    await s.settled(first);
    await fillEach(s);
    await s.caughtUp();

    const second = s.worker(options);
    await until('the revoke to begin', () => s.events('revoked').length);
    await s.addPartitions(8);
    await fillEach(s);
    // librdkafka does not wait for the revoke to end before it asks for the new partitions.
    if (protocol === 'cooperative') await logged(first, 'final-commit-failed');
    s.open('revoke');
    await s.settled(first, second);
    await fillEach(s);
    expect(await verdict(s)).toEqual(noFaults());
    expect(s.events('finish')).toHaveLength(200);

    // It still hears the group.
    expect(await second.stop()).toBe(0);
    await s.settled(first);
  },
);

test('a strategy that the group does not share is named with the way out, and disturbs nobody', async () => {
  const s = await scenario({ partitions: 2 });
  const member = s.worker({ env: PROTOCOL_ENV.cooperative });
  const traffic = s.traffic(100);
  await working(s, member);
  const stranger = s.worker({ env: PROTOCOL_ENV.eager });

  const { msg } = await logged(stranger, 'kafka-problem', { cause: 'strategy' });
  expect(msg).toMatch(new RegExp(`${spellPattern('kafka.partition.assignment.strategy')}.*stop every member`));
  expect((await stranger.get('/readyz')).status).toBe(503);
  await reaches(stranger, 'keylane_group_events_total', (errors) => errors > 0, { event: 'assignment_error' });
  expect(await verdict(s, traffic)).toEqual(noFaults());
  expect(member.events('ownership')).toHaveLength(1);
  expect(await stranger.stop()).toBe(0);
});

test.each(PROTOCOLS)('a member for which no partition is left is ready (%s)', async (protocol) => {
  const s = await scenario();
  const owner = s.worker({ env: PROTOCOL_ENV[protocol] });
  await s.settled(owner);
  const spare = s.worker({ env: PROTOCOL_ENV[protocol] });
  await until('readiness', async () => (await spare.get('/readyz')).status === 200);
  await s.produce(10);
  expect(await verdict(s)).toEqual(noFaults());
});

test('a session timeout that the broker refuses is named, and the worker exits 2', async () => {
  const s = await scenario();
  const worker = s.worker({ env: { KAFKA_SESSION_TIMEOUT_MS: '50m', KAFKA_MAX_POLL_INTERVAL_MS: '50m' } });
  expect(await worker.exited).toBe(2);
  expect(worker.events('fatal')).toMatchObject([
    {
      msg: expect.stringMatching(
        new RegExp(`${spellPattern('kafka.session.timeout.ms')}.*group\\.max\\.session\\.timeout\\.ms`),
      ),
    },
  ]);
});

test("a group is shared with Kafka's Java console consumer, and each goes on from the other's commits", async () => {
  const s = await scenario({ partitions: 4 });
  const worker = s.worker({ env: PROTOCOL_ENV.cooperative });
  await fillEach(s);
  await s.caughtUp();

  const args = ['--bootstrap-server', s.servers, '--group', s.group, '--topic', s.topic];
  for (const property of ['print.partition', 'print.offset']) args.push('--property', `${property}=true`);
  args.push('--consumer-property', 'auto.commit.interval.ms=200');
  const java = spawn('java', toolArgs('org.apache.kafka.tools.consumer.ConsoleConsumer', args), {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  onTestFinished(() => java.kill('SIGKILL'));
  const printed = [];
  createInterface({ input: java.stdout }).on('line', (line) => {
    const match = /Partition:(\d+)\tOffset:(\d+)/.exec(line);
    if (match) printed.push(`${match[1]}@${match[2]}`);
  });
  await until('the Java consumer to get its share', () => changes(worker, 'revoked').length);
  const kept = s.owned(worker);
  expect(kept).toHaveLength(2);
  await fillEach(s);
  await s.caughtUp();
  java.kill('SIGTERM');
  await once(java, 'close');
  await s.settled(worker);
  await fillEach(s);
  await s.caughtUp();

  const lent = range(0, 4).filter((partition) => !kept.includes(partition));
  expect(printed.sort()).toEqual(lent.flatMap((partition) => range(10, 20).map((offset) => `${partition}@${offset}`)));
  const ours = s.partitions.map((each) => ({
    ...each,
    offsets: kept.includes(each.partition) ? range(0, 30) : [...range(0, 10), ...range(20, 30)],
  }));
  expect(await s.faults(ours)).toEqual(noFaults());
  expect(s.events('finish')).toHaveLength(100);
});
