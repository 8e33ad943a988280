import { createHash } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { runTool } from '../../scripts/lib/broker.mjs';
import { Admin } from '../../src/kafka/admin.js';
import { letterOf, moduleOf } from '../support/dead-letters.js';
import { jsonOf, keylane } from '../support/oncall.js';
import { range } from '../support/ownership.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { explained } from '../support/status.js';

const OLD_OFFSET = Number.MAX_SAFE_INTEGER;
const entryOf = (paused, more = {}) =>
  `klc1:${JSON.stringify({ paused, pausesNew: false, answers: [], writtenAtMs: Date.now() - 600_000, ...more })}`;

function adminOf(s) {
  const admin = new Admin({ 'bootstrap.servers': s.servers });
  onTestFinished(() => admin.close());
  return admin;
}

/** Waits for a coordinator too. */
const store = (admin, group, commits) =>
  until('the commit', () =>
    admin
      .commit(
        group,
        commits.map((each) => ({ leaderEpoch: -1, ...each })),
      )
      .then(
        () => true,
        () => false,
      ),
  );

const groupsTool = (s, ...args) =>
  runTool('org.apache.kafka.tools.consumer.group.ConsumerGroupCommand', ['--bootstrap-server', s.servers, ...args]);

const helpersOf = async (s) =>
  (await groupsTool(s, '--list')).split('\n').filter((name) => name.startsWith(`${s.group}.`));

test("Kafka's own tool finds no lag in the groups of commands and replays", async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.produce(5);
  await store(adminOf(s), s.group, [{ ...s.partitions[0], offset: 0, metadata: '' }]);
  await jsonOf(s, `pause ${s.topic}`);
  await jsonOf(s, `resume ${s.topic}`);
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, 'export default ({ offset }) => note(offset);') };
  await s.cluster.produceAll([letterOf(s, dead.topic, 0)]);
  await jsonOf(s, 'dead-letters replay', env);
  await s.cluster.produceAll([letterOf(s, dead.topic, 1)]);

  const groups = await helpersOf(s);
  const table = await groupsTool(s, '--describe', ...groups.flatMap((group) => ['--group', group]));
  const rows = table.split('\n').filter((line) => line.startsWith(`${s.group}.`));
  expect(rows.map((row) => row.split(/\s+/)[5])).toEqual(['-', '-', '-']);

  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({ earlier: 1, succeeded: 1 });
  expect(s.notes()).toEqual([0, 1]);
});

test('a pause of release 0.1 holds and stays readable for it, and its other entries lose their lag', async () => {
  const s = await scenario({ partitions: 2 });
  const [admin, control] = [adminOf(s), `${s.group}.control`];
  const entries = s.partitions.map((each, i) => ({ ...each, offset: OLD_OFFSET, metadata: entryOf(i === 0) }));
  await store(admin, control, entries);
  await s.produce(2, { make: (partition) => ({ partition }) });
  const worker = s.worker();
  await until('the other partition', () => s.events('finish').length > 0);
  await explained(worker, 'paused');
  await until('both to be written again', async () => {
    const commits = await admin.commits(control);
    return commits.length === 1 && commits[0].metadata !== entries[0].metadata;
  });
  expect(await admin.commits(control)).toMatchObject([{ partition: 0, offset: OLD_OFFSET }]);
  expect(s.events('start')).toMatchObject([{ partition: 1 }]);

  await jsonOf(s, `pause ${s.topic}:0`);
  expect(await admin.commits(control)).toEqual([]);
  expect(s.events('start')).toHaveLength(1);
  await jsonOf(s, `resume ${s.topic}`);
  await s.caughtUp();
});

test('a replay of release 0.1 goes on from its bookmark, and then loses its lag', async () => {
  const s = await scenario();
  const [admin, dead] = [adminOf(s), await deadLetters(s)];
  await s.cluster.produceAll(range(0, 4).map((i) => letterOf(s, dead.topic, i)));
  const identity = JSON.stringify([dead.topic, 'default', [s.topic], {}]);
  const stem = `${s.group}.replay-${createHash('sha256').update(identity).digest('hex').slice(0, 10)}`;
  const place = { topic: dead.topic, partition: 0 };
  await store(admin, stem, [{ ...place, offset: OLD_OFFSET, metadata: 'klr1:{"round":2,"open":true,"end":3}' }]);
  await store(admin, `${stem}-2`, [{ ...place, offset: 2, metadata: '' }]);
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, 'export default ({ offset }) => note(offset);') };
  expect(await jsonOf(s, 'dead-letters replay', env)).toMatchObject({ earlier: 2, succeeded: 1 });
  expect([s.notes(), await admin.commits(stem), await admin.commits(`${stem}-2`)]).toEqual([[2], [], []]);
});

test('a pause that was copied from another cluster holds nothing', async () => {
  const s = await scenario({ partitions: 2 });
  await store(adminOf(s), `${s.group}.control`, [
    // MirrorMaker translates the offset. Other mirrors keep it.
    { ...s.partitions[0], offset: 1, metadata: entryOf(true, { pausesNew: true }) },
    { ...s.partitions[1], offset: OLD_OFFSET, metadata: entryOf(true, { cluster: 'another' }) },
  ]);
  await s.produce(2, { make: (partition) => ({ partition }) });
  const worker = s.worker();
  await s.caughtUp(30_000);
  await jsonOf(s, `pause ${s.topic}`);
  await explained(worker, 'paused');
  const admin = adminOf(s);
  const stored = await admin.stored(`${s.group}.control`);
  expect(stored.map(({ metadata }) => JSON.parse(metadata.slice(5)).cluster)).toEqual(
    Array(2).fill(admin.client.clusterId()),
  );
});

test("commands work when one commit for all partitions would exceed the broker's limit", async () => {
  const s = await scenario({ partitions: 60 });
  // The broker stores the name with each partition.
  s.group += 'g'.repeat(20_000);
  await store(adminOf(s), s.group, [{ ...s.partitions[0], offset: 0, metadata: '' }]);
  await jsonOf(s, `seek ${s.topic} --to latest --yes`);
  expect(await s.committed()).toEqual(Array(60).fill(0));
  const outcomesOf = async (line) => (await jsonOf(s, line)).partitions.map(({ outcome }) => outcome);
  expect(await outcomesOf(`pause ${s.topic}`)).toEqual(Array(60).fill('stored'));

  const env = { KEYLANE_HANDLER: moduleOf(s, 'export default () => {};'), KEYLANE_DEAD_LETTER_TOPIC: s.topic };
  await jsonOf(s, 'dead-letters replay', { ...env, KEYLANE_TOPICS: 'other' });

  await s.settled(s.worker());
  expect(await outcomesOf(`resume ${s.topic}`)).toEqual(Array(60).fill('done'));
});

test('a group with no member and no commit is refused, unless it is said to be new', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.produce(1);
  await s.cluster.produceAll([letterOf({ ...s, group: 'meant' }, dead.topic, 0)]);
  const env = { ...dead.env, KEYLANE_HANDLER: moduleOf(s, 'export default () => {};') };
  for (const line of ['pause T', 'resume T', 'seek T --to latest --yes', 'skip T:0:0', 'dead-letters replay'])
    expect(await keylane(s, line.replace(' T', ` ${s.topic}`), env), line).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining(`${s.group} has no member and no commit: check KAFKA_GROUP_ID`),
    });
  const admin = adminOf(s);
  expect([await admin.stored(s.group), await admin.stored(`${s.group}.control`)]).toEqual([[], []]);
  await jsonOf(s, `pause ${s.topic} --new-group`);
  expect((await keylane(s, `resume ${s.topic}`)).stdout).toContain('Resumed');
});
