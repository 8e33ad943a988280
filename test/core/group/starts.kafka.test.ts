// Where a partition starts when it is new, when its log has changed, and when a hook has a say.
import { expect, test } from 'vitest';
import { jsonOf } from '../../support/oncall.js';
import {
  changes,
  commitFromOutside,
  finishedBy,
  holding,
  HOLDING_ENV,
  PROTOCOL_ENV,
  range,
  reaches,
} from '../../support/ownership.js';
import { recreate } from '../../support/recreation.js';
import { scenario, spell, until } from '../../support/scenario.js';

const LATEST = {
  ...PROTOCOL_ENV.cooperative,
  KAFKA_AUTO_OFFSET_RESET: 'latest',
  KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS: '1000',
};

const fill = (s, count, fields) => s.produce(count, { make: () => fields });

/** Where a worker started the partition, once it has. */
const startOf = (worker, topic, partition) =>
  until(`a start of ${topic}:${partition}`, () => {
    const offset = changes(worker, 'assigned')
      .map(({ startOffsets }) => startOffsets[`${topic}:${partition}`])
      .find((each) => each !== undefined);
    return offset !== undefined && { offset };
  }).then(({ offset }) => offset);

test('under latest, a partition that is added is read from its start, whether the group runs, or is stopped and moved', async () => {
  const s = await scenario();
  await s.produce(5);
  const first = s.worker({ env: LATEST });
  expect(await startOf(first, s.topic, 0)).toBe(5);

  first.signal('SIGSTOP');
  await s.addPartitions(2);
  await fill(s, 20, { partition: 1 });
  first.signal('SIGCONT');
  await s.caughtUp();
  expect(finishedBy(s, first, { partition: 1 })).toEqual(range(0, 20));
  expect(await first.stop()).toBe(0);

  await jsonOf(s, `seek ${s.topic} --to latest --yes`);
  await s.addPartitions(3);
  await fill(s, 20, { partition: 2 });
  const second = s.worker({ env: LATEST });
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual(range(0, 20));
});

test("under latest, a sibling's commit at the group's first start does not make a partition new", async () => {
  const s = await scenario({ partitions: 2 });
  const other = await s.createTopic(`${s.topic}-other`);
  for (const fields of [{ partition: 0 }, { partition: 1 }, { topic: other }]) await fill(s, 5, fields);
  const env = { ...LATEST, KEYLANE_TOPICS: `^${s.topic}` };
  const first = s.worker({
    env,
    startOffset: ({ topic, partition }) =>
      partition === 0 && !topic.endsWith('other') ? undefined : new Promise(() => {}),
  });
  await until('one commit', async () => (await s.committed())[0] === 5);
  expect(await first.stop()).toBe(0);
  expect(await s.committed()).toEqual([5, -1001]);

  const second = s.worker({ env });
  expect([await startOf(second, s.topic, 1), await startOf(second, other, 0)]).toEqual([5, 5]);
});

test('under latest, a topic that appears is read from its start, and one that a deploy adds is not', async () => {
  const s = await scenario();
  const [early, late, named, added] = ['-early', '-late', '.named', '.added'].map((end) => s.topic + end);
  const create = async (topic) => fill(s, 20, { topic: await s.createTopic(topic) });
  await create(added);
  const topics = `^${s.topic}(-.*)?$,${named}`;
  const first = s.worker({ env: { ...LATEST, KEYLANE_TOPICS: topics } });
  expect(await startOf(first, s.topic, 0)).toBe(0);

  first.signal('SIGSTOP');
  await create(early);
  first.signal('SIGCONT');
  expect(await startOf(first, early, 0)).toBe(0);
  expect(await first.stop()).toBe(0);

  await Promise.all([late, named].map(create));
  const second = s.worker({ env: { ...LATEST, KEYLANE_TOPICS: `${topics},${added}` } });
  expect(await Promise.all([late, named, added].map((topic) => startOf(second, topic, 0)))).toEqual([0, 0, 20]);
});

test('under latest, a log that was trimmed past a stuck record goes on from its start', async () => {
  const s = await scenario();
  const first = s.worker({ env: { ...LATEST, ...HOLDING_ENV }, handle: holding, args: { every: 1 } });
  await startOf(first, s.topic, 0);
  await s.produce(200, { keys: 1 });
  await until('the stuck record', () => s.events('fail').length);
  await s.trim(1);
  expect(await first.stop()).toBe(0);

  const second = s.worker({ env: LATEST });
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual(range(1, 200));
});

test('a commit that was made for an earlier topic skips nothing of the new one', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(100, { make: (i) => ({ partition: i % 2 }) });
  const first = s.worker({
    env: HOLDING_ENV,
    handle: ({ partition, offset }, _, { RetryLaterError }) => {
      if (partition === 0 && offset === 0) throw new RetryLaterError('held', { delayMs: 600_000 });
    },
  });
  await reaches(first, 'keylane_records_total', (records) => records === 99);
  expect(await first.stop()).toBe(0);
  const onTheirWay = await s.commits();
  expect(onTheirWay).toMatchObject([{ offset: 0 }, { offset: 50 }]);
  await recreate(s, 60);
  await commitFromOutside(s, onTheirWay);

  const second = s.worker({ env: LATEST });
  await s.caughtUp();
  expect([0, 1].map((partition) => finishedBy(s, second, { partition }))).toEqual([range(0, 60), range(0, 60)]);
});

test('a gap map that a mirror has copied skips nothing, and its translated offset is kept', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(100, { make: (i) => ({ partition: i % 2 }) });
  // Each says that all else has finished up to offset 40 or so. The second names another cluster.
  await commitFromOutside(s, [
    { partition: 0, offset: 0, metadata: 'kl1:0:rBnB:0bc1bc18' },
    { partition: 1, offset: 10, metadata: 'kl3:10:lUmWxlb4NQd:rBd:251fc330' },
  ]);
  const worker = s.worker();
  await s.caughtUp();
  expect([0, 1].map((partition) => finishedBy(s, worker, { partition }))).toEqual([range(0, 50), range(10, 50)]);
  const copied = { msg: expect.stringContaining('copied from another cluster') };
  expect(worker.events('gap-map-ignored')).toMatchObject([copied, copied]);
});

test('startOffset cannot pass a record that was unfinished at a kill, even before any progress was committed', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  await s.produce(20);
  const first = s.worker({
    env: { KEYLANE_COMMIT_INTERVAL: '1m' },
    handle: ({ offset }, _, { gate }) => offset === 3 && gate('never'),
  });
  await until('the other records', () => s.events('finish').length === 19);
  await first.stop('SIGKILL');

  const second = s.worker({ startOffset: () => 20 });
  await s.caughtUp();
  expect(finishedBy(s, second)).toContain(3);
  expect(second.events('start-offset-overruled')).toMatchObject([
    { level: 40, overruled: 20, msg: expect.stringContaining(`${spell('ordering')}=partition`) },
  ]);
});

test('a member whose commits add up to more than a broker takes at once keeps its lease', async () => {
  // The broker stores the group's name with each commit.
  const s = await scenario({ partitions: 60 });
  s.group += 'x'.repeat(20_000);
  await s.produce(60, { make: (partition) => ({ partition }) });
  const worker = s.worker();
  await s.caughtUp(30_000);
  expect(await worker.stop()).toBe(0);
  expect(s.events('finish')).toHaveLength(60);
});
