// What the tests on three brokers share.
import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll } from 'vitest';
import { BROKER_IDS, startBrokers } from './brokers.js';
import { commitFromOutside, range } from './ownership.js';
import { scenario, until } from './scenario.js';

export const POLICIES = ['earliest', 'latest', 'error'];

/** Gives a test file a cluster of its own, which is whole again after each test. */
export function useBrokers(settings = {}) {
  const shared = { brokers: undefined };
  beforeAll(async () => void (shared.brokers = await startBrokers(settings)), 240_000);
  afterEach(() => shared.brokers.healAll());
  afterAll(() => shared.brokers?.stop());
  return shared;
}

export async function rolesOf(brokers) {
  const coordinator = await brokers.coordinator();
  const [victim, bystander] = BROKER_IDS.filter((id) => id !== coordinator);
  return { coordinator, victim, bystander };
}

/** A topic with replication 3 whose partitions have these leaders. */
export async function topicLedBy(brokers, leaders) {
  const topic = `t-${randomUUID().slice(0, 8)}`;
  const replicas = leaders.map((leader) => [leader, ...BROKER_IDS.filter((id) => id !== leader)]);
  await brokers.createTopic(topic, replicas);
  return topic;
}

/**
 * A group for each policy, on one topic with 200 records in each partition. Each has committed 100, and has a member
 * that waits in `startOffset` for the gate `start`. A long wait there is a stall, so slow steps belong in `beforehand`.
 */
export async function groupsAboutToStart(brokers, leaders, beforehand) {
  const topic = await topicLedBy(brokers, leaders);
  const groups = await Promise.all(POLICIES.map(() => scenario({ brokers, topic, partitions: leaders.length })));
  await groups[0].produce(200 * leaders.length, { make: (i) => ({ partition: i % leaders.length }) });
  for (const s of groups) {
    await commitFromOutside(
      s,
      leaders.map((_, partition) => ({ partition, offset: 100, metadata: '' })),
    );
  }
  await beforehand?.(topic);
  const members = groups.map((s, i) => ({
    s,
    expected: s.partitions.map((partition) => ({ ...partition, offsets: range(100, 200) })),
    worker: s.worker({
      env: { KAFKA_AUTO_OFFSET_RESET: POLICIES[i] },
      startOffset: async ({ partition }, _, { gate, note }) => void (note(partition), await gate('start')),
    }),
  }));
  for (const s of groups) await until('startOffset to be called', () => s.notes().length >= leaders.length);
  return members;
}
