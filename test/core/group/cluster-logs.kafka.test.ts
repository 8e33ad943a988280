import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { rolesOf, topicLedBy, useBrokers } from '../../support/cluster.js';
import { finishedBy, holding, HOLDING_ENV, PROTOCOL_ENV, range, reaches } from '../../support/ownership.js';
import { expectNewTopicRead, recreate } from '../../support/recreation.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const cluster = useBrokers({ 'broker.session.timeout.ms': 5000, 'broker.heartbeat.interval.ms': 1000 });

test('a gap map holds across a change of leader', async () => {
  const { brokers } = cluster;
  const s = await scenario({ brokers, topic: await topicLedBy(brokers, [1]) });
  await s.produce(50);
  await brokers.moveLeaders(s.partitions);
  await s.produce(50);
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 10, from: 10 } });
  await reaches(first, 'keylane_records_total', (records) => records === 91);
  expect(await first.stop()).toBe(0);
  await brokers.moveLeaders(s.partitions);
  await s.produce(10);

  const second = s.worker();
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual([...range(1, 10).map((i) => 10 * i), ...range(100, 110)]);
  expect(await s.faults()).toEqual(noFaults());
});

test('a topic that is recreated after its leaders have changed is read whole', async () => {
  const { brokers } = cluster;
  const topic = await topicLedBy(brokers, [1]);
  const protocols = ['cooperative', 'consumer'];
  const groups = await Promise.all(protocols.map(() => scenario({ brokers, topic })));
  await brokers.moveLeaders(groups[0].partitions);
  await groups[0].produce(100);
  groups.forEach((s, i) => s.worker({ env: PROTOCOL_ENV[protocols[i]] }));
  for (const s of groups) await s.caughtUp();

  await recreate(groups[0], 300);
  for (const s of groups) await expectNewTopicRead(s, 300);
});

test('records that replace those of an unclean election run, whatever the commit and its gap map say', async () => {
  const { brokers } = cluster;
  const { victim: leader, bystander: follower } = await rolesOf(brokers);
  const topic = `t-${randomUUID().slice(0, 8)}`;
  await brokers.createTopic(topic, [[leader, follower]], {
    'unclean.leader.election.enable': true,
    'min.insync.replicas': 1,
  });
  const fill = (count, prefix) =>
    brokers.withClient((client) =>
      client.produceAll(range(0, count).map((i) => ({ topic, key: `${prefix}${i}`, value: '' }))),
    );
  const untilPartition = (what, test) => until(what, async () => test((await brokers.describe(topic))[0]));
  // The log is cut at 50: inside a gap map, below a commit, and below a commit that the log does not reach again.
  const cases = [
    { args: { every: 10, from: 10 }, finishes: 91, policy: 'earliest', again: [10, 20, 30, 40] },
    { args: { every: 1, from: 70 }, finishes: 70, policy: 'latest', again: [] },
    { args: { every: 1, from: 200 }, finishes: 200, policy: 'latest', again: [] },
  ];
  const groups = await Promise.all(cases.map(() => scenario({ brokers, topic })));
  await fill(50, 'kept');
  brokers.freeze(follower);
  await untilPartition('the follower to fall out of sync', ({ isrs }) => isrs.length === 1);
  for (const [i, { args, finishes }] of cases.entries()) {
    await fill([50, 0, 100][i], `lost${i}-`);
    const worker = groups[i].worker({ env: HOLDING_ENV, handle: holding, args });
    await reaches(worker, 'keylane_records_total', (records) => records === finishes);
    expect(await worker.stop()).toBe(0);
  }
  brokers.freeze(leader);
  await brokers.heal(follower);
  await untilPartition('the unclean election', (partition) => partition.leader === follower);
  await fill(100, 'new');
  await brokers.healAll();

  const workers = groups.map((s, i) => s.worker({ env: { KAFKA_AUTO_OFFSET_RESET: cases[i].policy } }));
  for (const [i, s] of groups.entries()) {
    await until('the commit to reach the new end', async () => (await s.committed())[0] === 150);
    expect(finishedBy(s, workers[i])).toEqual([...cases[i].again, ...range(50, 150)]);
  }
});
