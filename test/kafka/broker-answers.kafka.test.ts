// A real broker's answers, with one field changed on their way.
import { describe, expect, onTestFinished, test } from 'vitest';
import { Admin } from '../../src/kafka/admin.js';
import { Cluster } from '../../src/kafka/cluster.js';
import { commitFromOutside, finishedBy, holding, HOLDING_ENV, logged, range, reaches } from '../support/ownership.js';
import { API, failPartition, kafkaProxy, partitionAt, withoutBrokers } from '../support/proxy.js';
import { noFaults, scenario, until } from '../support/scenario.js';
import { stalled, statusOf, unstalled } from '../support/status.js';

const OFFSET_METADATA_TOO_LARGE = 12;
const GROUP_ID_NOT_FOUND = 69;
const TOPIC_AUTHORIZATION_FAILED = 29;

test('a partition that the coordinator leaves out of its answer is not taken to have no commit', async () => {
  const s = await scenario();
  const proxy = await kafkaProxy(s.servers);
  await s.produce(200);
  await commitFromOutside(s, [{ partition: 0, offset: 100, metadata: '' }]);
  let omissions = 0;
  proxy.onResponse = (api, frame) => {
    if (api !== API.offsetFetch || frame.includes('.control')) return;
    if (++omissions <= 2) frame.writeInt32BE(99, partitionAt(frame, s.topic));
  };
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KAFKA_AUTO_OFFSET_RESET: 'latest' } });
  await s.caughtUp();
  expect(finishedBy(s, worker)).toEqual(range(100, 200));
  expect(worker.events('start-delayed')[0].reason).toContain('left it out');
});

test('gap maps grow to their full length again after one was refused', async () => {
  const s = await scenario();
  const proxy = await kafkaProxy(s.servers);
  const first = s.worker({
    env: { ...HOLDING_ENV, KAFKA_BOOTSTRAP_SERVERS: proxy.servers },
    handle: holding,
    args: { every: 10 },
  });
  await logged(first, 'ownership');
  proxy.onResponse = (api, frame) =>
    api === API.offsetCommit && failPartition(frame, s.topic, OFFSET_METADATA_TOO_LARGE);
  await s.produce(20, { keys: 10_000 });
  await logged(first, 'gap-map-limit');
  const { waits } = await statusOf(first);
  proxy.onResponse = undefined;

  // So many gaps are admitted, and then committed, only under the full limit.
  await s.produce(7980, { keys: 10_000 });
  await reaches(first, 'keylane_records_total', (records) => records === 7200);
  expect(await first.stop()).toBe(0);
  const second = s.worker();
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual(range(0, 800).map((i) => 10 * i));
  expect(await s.faults()).toEqual(noFaults());
  expect(waits).toContainEqual(expect.objectContaining({ what: 'gap_map_limit' }));
});

test('a topic whose commits are refused is reported as stalled, and costs another topic neither its commits nor its lease', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  const other = await s.createTopic(`other-${s.group.slice(-8)}`);
  // With no commit it would stall at its start, before it had any progress to commit.
  await commitFromOutside(s, [{ topic: other, partition: 0, offset: 0, metadata: '' }]);
  const proxy = await kafkaProxy(s.servers);
  proxy.onResponse = (api, frame) =>
    api === API.offsetCommit && failPartition(frame, other, TOPIC_AUTHORIZATION_FAILED);
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KEYLANE_TOPICS: `${s.topic},${other}` } });
  const traffic = s.traffic(40, { make: (i) => (i % 2 === 0 ? {} : { topic: other }) });

  const status = await stalled(worker, 'commit', [`${other}:0`]);
  expect(status.sentence).toContain('TOPIC_AUTHORIZATION_FAILED');
  await traffic.stop();
  await s.caughtUp();
  expect(worker.events('lease')).toEqual([]);
  proxy.onResponse = undefined;
  await unstalled(worker);
  expect(await worker.stop()).toBe(0);
});

test('every way of standing still is reported, and a partition with nothing to do is not', async () => {
  const cases = {
    start: { onAssigned: (_partitions, _, { gate }) => gate('go') },
    slow_handler: { handle: (_record, _, { gate }) => gate('go') },
    failing_record: {
      env: { KEYLANE_RETRY_BACKOFF_MAX: '1s' },
      handle: (_record, _, { isOpen }) => isOpen('go') || Promise.reject(new Error('down')),
    },
    fetch: {},
    lease: { env: { KEYLANE_OWNERSHIP_LEASE: '1s' } },
  };
  const idle = await scenario();
  // Every question of its waits behind such a fetch.
  const bystander = idle.worker({ env: { KAFKA_FETCH_WAIT_MAX_MS: '10s' } });
  await Promise.all(
    Object.entries(cases).map(async ([cause, { env, ...parts }]) => {
      const s = await scenario();
      const proxy = await kafkaProxy(s.servers);
      const spoil = {
        // No partition of the answer is one that was asked for.
        fetch: (api, frame) => api === API.fetch && frame.length > 40 && frame.writeInt32BE(99, 37),
        lease: (api, frame) => api === API.offsetCommit && failPartition(frame, s.topic, TOPIC_AUTHORIZATION_FAILED),
      };
      proxy.onResponse = spoil[cause];
      // A partition with no commit would not start until its first was accepted.
      if (cause === 'lease') await commitFromOutside(s, [{ partition: 0, offset: 0, metadata: '' }]);
      await s.produce(1);
      const worker = s.worker({ env: { ...env, KAFKA_BOOTSTRAP_SERVERS: proxy.servers }, ...parts });
      const { sentence } = await stalled(worker, cause, [`${s.topic}:0`]);
      if (cause === 'fetch') expect(sentence).toContain('nothing comes from offset 0');
      proxy.onResponse = undefined;
      s.open('go');
      await until('the record', () => s.events('finish').length === 1);
      await unstalled(worker);
      await logged(worker, 'stall-ended');
    }),
  );
  expect(await statusOf(bystander)).toMatchObject({ reason: 'none', waits: [] });
  expect(bystander.events('stalled')).toEqual([]);
});

test('a startOffset that hangs for one partition holds up no other, and a pattern with no topic does not hide that', async () => {
  const s = await scenario({ partitions: 3 });
  await s.produce(30, { make: (i) => ({ partition: i % 3 }) });
  const worker = s.worker({
    env: { KEYLANE_TOPICS: `${s.topic},^${s.topic}-none` },
    startOffset: async ({ partition }, _, { gate }) => void (partition === 0 && (await gate('go'))),
  });
  await until('the other partitions', () => s.events('finish').length === 20);
  expect(await stalled(worker, 'start', [`${s.topic}:0`])).toMatchObject({ reason: 'stalled' });
});

test('a client goes on after an answer that names no broker, as the last one to shut down gives', async () => {
  const s = await scenario();
  const proxy = await kafkaProxy(s.servers);
  const client = new Cluster({ 'bootstrap.servers': proxy.servers, 'topic.metadata.refresh.interval.ms': '200' });
  onTestFinished(() => client.close());
  await client.produceAll([{ topic: s.topic, value: 'before' }]);
  let emptied = false;
  proxy.onResponse = (api, frame) => {
    if (api !== API.metadata || emptied || !frame.includes(s.topic)) return undefined;
    emptied = true;
    return withoutBrokers(frame);
  };
  await until('the empty answer to have been read', () => emptied && proxy.unanswered() === 0);
  let asked = 0;
  proxy.onResponse = (api) => void (api === API.metadata && asked++);
  await until('the client to ask again', () => asked >= 2, 20_000);
  await client.produceAll([{ topic: s.topic, value: 'after' }]);
  expect(await s.ends()).toEqual([2]);
});

describe("a client with no group, as the control group's,", () => {
  async function adminBehindProxy() {
    const s = await scenario();
    const proxy = await kafkaProxy(s.servers);
    const admin = new Admin({ 'bootstrap.servers': proxy.servers });
    onTestFinished(() => admin.close());
    const commits = [{ ...s.partitions[0], offset: 7, leaderEpoch: -1, metadata: 'x' }];
    await s.commits();
    await admin.commit(s.group, commits);
    return { s, proxy, admin, commits };
  }

  test('reports every error that a coordinator can give, and goes on', async () => {
    const { s, proxy, admin, commits } = await adminBehindProxy();
    for (const code of range(1, 134).filter((each) => each !== GROUP_ID_NOT_FOUND)) {
      proxy.onResponse = (api, frame) => {
        // The group's error is followed only by two empty lists of tags.
        if (api === API.offsetFetch) frame.writeInt16BE(code, frame.length - 4);
        if (api === API.offsetCommit) failPartition(frame, s.topic, code);
      };
      await expect(admin.commits(s.group)).rejects.toMatchObject({ code });
      await expect(admin.commit(s.group, commits)).rejects.toMatchObject({ code });
    }
    proxy.onResponse = undefined;
    expect(await admin.commits(s.group)).toEqual(commits);
  });

  test('takes an answer that names no broker as a failure, and goes on', async () => {
    const { s, proxy, admin } = await adminBehindProxy();
    proxy.onResponse = (api, frame) =>
      api === API.metadata && frame.includes(s.topic) ? withoutBrokers(frame) : undefined;
    await expect(admin.describeTopics([s.topic])).rejects.toThrow();
    proxy.onResponse = undefined;
    expect((await admin.describeTopics([s.topic])).get(s.topic)).toMatchObject({ partitions: 1 });
  });
});
