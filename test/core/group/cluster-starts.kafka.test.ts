import { expect, test } from 'vitest';
import { groupsAboutToStart, rolesOf, topicLedBy, useBrokers } from '../../support/cluster.js';
import { finishedBy, PROTOCOL_ENV, range, verdict } from '../../support/ownership.js';
import { noFaults, scenario, until } from '../../support/scenario.js';
import { stalled, unstalled } from '../../support/status.js';

const cluster = useBrokers();

async function expectStartAtCommit({ s, worker, expected }) {
  await s.caughtUp();
  expect(await s.faults(expected)).toEqual(noFaults());
  for (const { partition } of s.partitions) expect(finishedBy(s, worker, { partition })).toEqual(range(100, 200));
  expect(worker.events('offset-reset')).toEqual([]);
}

test('a member that cannot reach one leader runs the other partitions, says that it is stalled, and starts at the commit', async () => {
  const { brokers } = cluster;
  const { victim, bystander } = await rolesOf(brokers);
  let idle;
  const starting = await groupsAboutToStart(brokers, [victim, bystander], async (topic) => {
    const running = await scenario({ brokers, topic, partitions: 2 });
    idle = running.worker();
    await running.caughtUp();
  });
  const { topic } = starting[0].s;

  brokers.cut(victim);
  for (const { s } of starting) s.open('start');
  for (const { s, worker } of starting) {
    await until('the partition with a live leader', async () => (await s.committed())[1] === 200);
    const status = await stalled(worker, 'start', [`${topic}:0`]);
    expect(status).toMatchObject({ reason: 'stalled', sentence: expect.stringContaining('its log cannot be read') });
    expect((await s.committed())[0]).toBe(100);
  }
  // It had caught up, and cannot know that it still has.
  await stalled(idle, 'leader', [`${topic}:0`]);

  await brokers.heal(victim);
  for (const member of starting) await expectStartAtCommit(member);
  for (const worker of [idle, ...starting.map((member) => member.worker)]) await unstalled(worker);
});

test('a member whose leader freezes as it starts goes on from the commit under the next leader', async () => {
  const { brokers } = cluster;
  const { victim, bystander } = await rolesOf(brokers);
  const starting = await groupsAboutToStart(brokers, [victim, bystander]);
  brokers.freeze(victim);
  for (const { s } of starting) s.open('start');
  for (const member of starting) await expectStartAtCommit(member);
});

test('members that start or join just after the coordinator froze get their partitions without it', async () => {
  const { brokers } = cluster;
  const { coordinator, victim, bystander } = await rolesOf(brokers);
  const topic = await topicLedBy(brokers, [victim, bystander]);
  const protocols = ['cooperative', 'consumer', 'cooperative', 'consumer'];
  const groups = await Promise.all(protocols.map(() => scenario({ brokers, topic, partitions: 2 })));
  await groups[0].produce(100);
  const start = (s, i) => s.worker({ env: PROTOCOL_ENV[protocols[i]], setup: (_, { gate }) => gate('join') });
  // These two are connected to it already.
  const only = {
    KAFKA_BOOTSTRAP_SERVERS: brokers.linkedServers.split(',')[coordinator - 1],
    // Only the consumer's client says when it has learnt of the other brokers.
    KEYLANE_CONTROL: 'off',
    KAFKA_DEBUG: 'metadata',
    KEYLANE_LOG_LEVEL: 'debug',
  };
  const early = groups
    .slice(0, 2)
    .map((s, i) => s.worker({ env: { ...PROTOCOL_ENV[protocols[i]], ...only }, setup: (_, { gate }) => gate('join') }));
  for (const worker of early)
    await until('its metadata', () => worker.logs.some(({ msg }) => /Received metadata/.test(msg)));

  brokers.freeze(coordinator);
  groups.slice(2).forEach(start);
  for (const s of groups) s.open('join');
  // librdkafka by itself waits for a minute.
  await until('every group to run', () => groups.every((s) => s.events('finish').length === 100), 45_000);
  for (const s of groups) expect(await verdict(s)).toEqual(noFaults());
});

/** A member for each protocol, whose 100 records have finished and are not committed yet. */
async function membersWithUncommittedWork(brokers, leader, env = {}) {
  const topic = await topicLedBy(brokers, [leader]);
  const groups = await Promise.all([0, 1].map(() => scenario({ brokers, topic })));
  await groups[0].produce(100);
  const members = ['cooperative', 'consumer'].map((protocol, i) => ({
    s: groups[i],
    worker: groups[i].worker({
      env: { ...PROTOCOL_ENV[protocol], ...env },
      handle: (_record, _, { gate }) => gate('finish'),
    }),
  }));
  for (const s of groups) await until('the records to start', () => s.events('start').length === 100);
  return members;
}

async function expectCleanStop({ s, worker }) {
  expect(await worker.exited).toBe(0);
  expect(await s.committed()).toEqual([100]);
  expect(await s.faults()).toEqual(noFaults());
}

test('a member that is stopped while the coordinator is frozen commits to the next one, and leaves', async () => {
  const { brokers } = cluster;
  const { coordinator, bystander } = await rolesOf(brokers);
  const members = await membersWithUncommittedWork(brokers, bystander);
  brokers.freeze(coordinator);
  for (const { s, worker } of members) {
    s.open('finish');
    worker.signal('SIGTERM');
  }
  for (const member of members) await expectCleanStop(member);
  // Only a group with no members can be deleted.
  for (const { s } of members) await brokers.withClient((client) => client.deleteGroup(s.group));
});

test('a stop tries its final commit for the whole of its deadline, and says that it is stalled', async () => {
  const { brokers } = cluster;
  const { coordinator, bystander } = await rolesOf(brokers);
  const members = await membersWithUncommittedWork(brokers, bystander, { KEYLANE_SHUTDOWN_TIMEOUT: '40s' });
  brokers.cut(coordinator);
  for (const { s, worker } of members) {
    s.open('finish');
    worker.signal('SIGTERM');
  }
  for (const { s, worker } of members) await stalled(worker, 'handover', [`${s.topic}:0`]);
  await brokers.heal(coordinator);
  for (const member of members) await expectCleanStop(member);
});
