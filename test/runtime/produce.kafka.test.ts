import { expect, test } from 'vitest';
import { hasGaps } from '../support/gap-maps.js';
import { kafkaProxy } from '../support/proxy.js';
import { deadLetters, readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { runTool } from '../../scripts/lib/broker.mjs';

const PRODUCE_API = 0;

test("produce() writes exact bytes, in order, to the partitions that Kafka's Java client picks", async () => {
  const s = await scenario();
  const ours = await s.createTopic(`${s.topic}.ours`, 7);
  const javas = await s.createTopic(`${s.topic}.javas`, 7);
  await s.produce(1);
  s.worker({
    args: { topic: ours },
    handle: (_, { produce }, { args: { topic } }) => {
      const bytes = Buffer.from([0, 255, 0]);
      for (let key = 0; key < 30; key++) {
        produce({ topic, key: `${key}`, value: bytes, headers: { binary: bytes, text: 'é' } });
        produce({ topic, key: `${key}`, value: null, headers: [{ key: 'list', value: 'x' }] });
      }
      bytes.fill(7);
    },
  });
  const flags = ['--bootstrap-server', s.servers, '--topic', javas, '--max-messages', '30', '--repeating-keys', '30'];
  await Promise.all([s.caughtUp(), runTool('org.apache.kafka.tools.VerifiableProducer', flags)]);
  const records = await readTopic(s, ours, 7);
  const places = (all) => Object.fromEntries(all.map(({ key, partition }) => [key, partition]));
  expect(places(records)).toEqual(places(await readTopic(s, javas, 7)));
  const bytes = Buffer.from([0, 255, 0]);
  expect(records.length).toBe(60);
  expect(records.filter(({ key }) => `${key}` === '3')).toMatchObject([
    { value: bytes, headers: Object.entries({ binary: bytes, text: Buffer.from('é') }) },
    { value: null, text: { list: 'x' } },
  ]);
});

test('a record is unfinished while what it produced is unacknowledged, and only a bounded amount is on its way', async () => {
  const s = await scenario();
  const out = await s.createTopic(`${s.topic}.out`);
  const proxy = await kafkaProxy(s.servers);
  const { promise: released, resolve: release } = withResolvers();
  let held = 0;
  proxy.onResponse = (api) => api === PRODUCE_API && ++held && released;
  await s.produce(2);
  const worker = s.worker({
    // The client's own queue has room for Keylane's bound and no more, so anything past that would fail.
    env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KAFKA_QUEUE_BUFFERING_MAX_MESSAGES: '4096' },
    args: { topic: out },
    handle: ({ offset }, { produce }, { args: { topic } }) => {
      for (let i = 0; offset === 0 && i < 10_000; i++) produce({ topic, key: 'k', value: `${i}` });
    },
  });
  await until('the handlers to return', () => held > 0 && s.events('finish').length === 2);
  await until('a commit that covers the other record', async () => hasGaps((await s.commits())[0]));
  expect(await s.committed()).toEqual([0]);
  expect((await worker.scrape()).sum('keylane_running_records')).toBe(1);
  release();
  await s.caughtUp();
  expect((await readTopic(s, out)).map(({ value }) => Number(value))).toEqual([...Array(10_000).keys()]);
  expect(worker.events('record-failed')).toEqual([]);
});

test('a produce that fails fails its record, whether it was awaited, ignored or caught', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 2 });
  const small = await s.createTopic(`${s.topic}.small`, 1, { 'max.message.bytes': '1000' });
  await s.produce(5);
  const worker = s.worker({
    env: dead.env,
    args: { topic: small },
    handle: async ({ offset }, { produce }, { args: { topic } }) => {
      const value = crypto.getRandomValues(Buffer.alloc(2000));
      if (offset === 0) await produce({ topic, value });
      if (offset === 1) produce({ topic, value });
      if (offset === 2) await produce({ topic, value }).catch(() => undefined);
      if (offset === 3) produce({ topic, value: { not: 'serialised' } });
    },
  });
  await s.caughtUp();
  const errors = Object.fromEntries(
    (await dead.read()).map(({ text }) => [text['keylane-offset'], text['keylane-error']]),
  );
  const tooLarge = `Error: producing to ${small} failed: MSG_SIZE_TOO_LARGE`;
  expect(errors).toEqual({ 0: tooLarge, 1: tooLarge, 2: tooLarge, 3: expect.stringContaining('serialise it first') });
  expect(worker.events('thread-died')).toEqual([]);
});

test('a record that a topic refuses does not fail the records that are produced beside it', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 1 });
  const out = await s.createTopic(`${s.topic}.out`);
  await s.produce(7);
  s.worker({
    env: dead.env,
    args: { topic: out },
    handle: ({ offset }, { produce }, { args: { topic } }) => {
      const value = Buffer.alloc(offset === 3 ? 1_100_000 : 200_000).map(() => 256 * Math.random());
      return produce({ topic, key: `${offset}`, value });
    },
  });
  await s.caughtUp();
  expect(await dead.offsets()).toEqual([3]);
  expect((await readTopic(s, out)).map(({ key }) => Number(key)).sort()).toEqual([0, 1, 2, 4, 5, 6]);
});

function withResolvers() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}
