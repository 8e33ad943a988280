// A real broker's answers, with one field changed on their way.
import { expect, test } from 'vitest';
import { commitFromOutside, finishedBy, holding, HOLDING_ENV, logged, range, reaches } from '../support/ownership.js';
import { API, kafkaProxy } from '../support/proxy.js';
import { noFaults, scenario, until } from '../support/scenario.js';
import { stalled, statusOf, unstalled } from '../support/status.js';

const OFFSET_METADATA_TOO_LARGE = 12;
const TOPIC_AUTHORIZATION_FAILED = 29;

/** Where the number of a topic's first partition stands in a response, after its name and the partitions' count. */
function partitionAt(frame, topic) {
  const at = frame.lastIndexOf(topic);
  return at < 0 ? undefined : at + topic.length + 1;
}

function refuseCommit(frame, topic, code) {
  const at = partitionAt(frame, topic);
  if (at !== undefined) frame.writeInt16BE(code, at + 4);
}

test('a partition that the coordinator leaves out of its answer is not taken to have no commit', async () => {
  const s = await scenario();
  const proxy = await kafkaProxy(s.servers);
  await s.produce(200);
  await commitFromOutside(s, [{ partition: 0, offset: 100, metadata: '' }]);
  let omissions = 0;
  proxy.onResponse = (api, frame) => {
    if (api === API.offsetFetch && ++omissions <= 2) frame.writeInt32BE(99, partitionAt(frame, s.topic));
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
    api === API.offsetCommit && refuseCommit(frame, s.topic, OFFSET_METADATA_TOO_LARGE);
  await s.produce(20, { keys: 10_000 });
  await logged(first, 'gap-map-limit');
  expect((await statusOf(first)).waits).toContainEqual(expect.objectContaining({ what: 'gap_map_limit' }));
  proxy.onResponse = undefined;

  // So many gaps are admitted, and then committed, only under the full limit.
  await s.produce(7980, { keys: 10_000 });
  await reaches(first, 'keylane_records_total', (records) => records === 7200);
  expect(await first.stop()).toBe(0);
  const second = s.worker();
  await s.caughtUp();
  expect(finishedBy(s, second)).toEqual(range(0, 800).map((i) => 10 * i));
  expect(await s.faults()).toEqual(noFaults());
});

test('a topic whose commits are refused is reported as stalled, and costs another topic neither its commits nor its lease', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  const other = await s.createTopic(`other-${s.group.slice(-8)}`);
  const proxy = await kafkaProxy(s.servers);
  proxy.onResponse = (api, frame) => api === API.offsetCommit && refuseCommit(frame, other, TOPIC_AUTHORIZATION_FAILED);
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
  const bystander = idle.worker();
  await Promise.all(
    Object.entries(cases).map(async ([cause, { env, ...parts }]) => {
      const s = await scenario();
      const proxy = await kafkaProxy(s.servers);
      const spoil = {
        // No partition of the answer is one that was asked for.
        fetch: (api, frame) => api === API.fetch && frame.length > 40 && frame.writeInt32BE(99, 37),
        lease: (api, frame) => api === API.offsetCommit && refuseCommit(frame, s.topic, TOPIC_AUTHORIZATION_FAILED),
      };
      proxy.onResponse = spoil[cause];
      await s.produce(1);
      const worker = s.worker({ env: { ...env, KAFKA_BOOTSTRAP_SERVERS: proxy.servers }, ...parts });
      await stalled(worker, cause, [`${s.topic}:0`]);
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
