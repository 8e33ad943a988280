import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { PermanentError } from '../../src/handler/index.js';
import { startTestBroker } from '../../src/handler/testing.js';
import { until } from '../../src/harness/until.js';
import { rdkafka } from '../../src/kafka/addon.js';
import { consumerOf } from '../support/embed.js';

/** So long that a test which waited out a session would time out. */
const PATIENT = { 'session.timeout.ms': 600_000, 'max.poll.interval.ms': 600_000, 'heartbeat.interval.ms': 200 };
const texts = (records) => records.map((record) => record.text());
const numbered = (from, count) => Array.from({ length: count }, (_, i) => ({ key: `k${i}`, value: `${from + i}` }));

async function started(topics = { orders: 4, dead: 1 }) {
  const broker = await startTestBroker({ topics });
  onTestFinished(() => broker.stop());
  return { broker, s: { servers: broker.bootstrapServers, group: 'g', topic: 'orders' } };
}

test('read gives back what send was given, by partition and offset', async () => {
  const { broker } = await started({ orders: 2 });
  expect(await broker.read('orders')).toEqual([]);
  const value = Buffer.from([0, 255]);
  const sending = broker.send('orders', [
    { partition: 1, key: 'k', value, headers: { 'keylane-topic': 'old', a: null }, timestamp: 1234 },
    { partition: 0, value: null },
    { partition: 1, value: '' },
  ]);
  value.fill(1);
  const records = await broker.read('orders');
  await sending;
  expect(records.map(({ partition, offset, key, value }) => [partition, offset, key?.toString(), value])).toEqual([
    [0, 0, undefined, null],
    [1, 0, 'k', Buffer.from([0, 255])],
    [1, 1, undefined, Buffer.alloc(0)],
  ]);
  expect([records[1].timestamp, records[1].headerText('keylane-topic'), records[1].header('a')]).toEqual([
    1234,
    'old',
    null,
  ]);
});

test('a partition keeps more than the 5 MiB of an unpatched mock', async () => {
  const { broker, s } = await started({ orders: 1 });
  const value = randomBytes(100_000);
  await broker.send('orders', Array(120).fill({ value }));
  expect(await broker.read('orders')).toHaveLength(120);
  let count = 0;
  const consumer = consumerOf(s, { handler: (record) => void (count += Number(record.value.equals(value))) });
  void consumer.start();
  await consumer.idle();
  expect(count).toBe(120);
});

test('bad input is refused with its cause, sends nothing and makes no topic', async () => {
  for (const [options, message] of [
    [{ topics: ['orders'] }, '{ topics: { orders: 3 } }'],
    [{ orders: 3 }, '{ topics: { orders: 3 } }'],
    [{ topics: new Map([['orders', 3]]) }, '{ topics: { orders: 3 } }'],
    [{ topics: { orders: 0 } }, 'orders needs from 1'],
    [{ topics: { 'a b': 1 } }, "'a b' is not a topic name"],
  ])
    await expect(startTestBroker(options)).rejects.toThrow(message);
  const { broker } = await started({ orders: 2 });
  for (const [bad, message] of [
    [{ value: 'v', partition: 2 }, 'orders has no partition 2'],
    [{ value: 'v', partition: -1 }, 'partition'],
    [{ key: 'k' }, 'needs a value'],
    [{ value: { a: 1 } }, 'the value'],
    [{ value: 'v', header: {} }, "'header' is not a field"],
    ['text', 'an array of records'],
  ])
    await expect(broker.send('orders', [{ value: 'good' }, bad])).rejects.toThrow(message);
  expect(await broker.read('orders')).toEqual([]);
  await expect(broker.send('late', [{ value: 'v' }])).rejects.toThrow('has no topic late');
  await expect(broker.read('late')).rejects.toThrow('has no topic late');

  await broker.createTopic('late', 2);
  await expect(broker.createTopic('late')).rejects.toThrow('already');
  await broker.send('late', [{ value: 'v', partition: 1 }]);
  expect(texts(await broker.read('late'))).toEqual(['v']);
  await Promise.all([broker.stop(), broker.stop()]);
  await expect(broker.read('late')).rejects.toThrow('has been stopped');
});

test.each([
  ['cooperative', PATIENT],
  ['eager', { ...PATIENT, 'partition.assignment.strategy': 'range' }],
  ['static', { ...PATIENT, 'group.instance.id': 'one' }],
  ['KIP-848', { 'group.protocol': 'consumer' }],
])('%s: each consumer of a group goes on where the last one stopped, and waits for no session', async (_, kafka) => {
  const { broker, s } = await started();
  const seen = [];
  for (const round of [0, 1, 2]) {
    await broker.send('orders', numbered(10 * round, 10));
    const consumer = consumerOf(s, { kafka, handler: (record) => void seen.push(record.json()) });
    await consumer.start();
    await consumer.idle();
    expect(seen).toHaveLength(10 * round + 10);
    await consumer.stop();
  }
  expect(new Set(seen).size).toBe(30);
});

test.each([
  ['cooperative', PATIENT],
  ['eager', { ...PATIENT, 'partition.assignment.strategy': 'range' }],
  ['KIP-848', { 'group.protocol': 'consumer' }],
])('%s: two consumers share the partitions, and one takes over from the other', async (_, kafka) => {
  const { broker, s } = await started();
  const seen = [];
  const both = [0, 1].map(() => consumerOf(s, { kafka, handler: (record) => void seen.push(record.json()) }));
  const owns = (consumer, count) =>
    consumer.status().partitions.filter(({ state }) => state === 'active').length === count;
  await broker.send('orders', numbered(0, 20));
  for (const consumer of both) await consumer.start();
  await until('an even share', () => both.every((consumer) => owns(consumer, 2)));
  await broker.send('orders', numbered(20, 20));
  await Promise.all(both.map((consumer) => consumer.idle()));
  expect(seen).toHaveLength(40);
  await both[0].stop();
  await until('the takeover', () => owns(both[1], 4));
  await broker.send('orders', numbered(40, 20));
  await both[1].idle();
  expect([seen.length, new Set(seen).size]).toEqual([60, 60]);
});

test('a member with another assignor is refused, and the process lives', async () => {
  const { s } = await started();
  await consumerOf(s).start();
  const lines = [];
  const note = (fields) => lines.push(JSON.stringify(fields));
  const logger = { debug: note, info: note, warn: note, error: note };
  void consumerOf(s, { logger, logLevel: 'warn', kafka: { 'partition.assignment.strategy': 'range' } }).start();
  await until('the refusal', () => lines.some((line) => /inconsistent group protocol/i.test(line)));
});

test('dead letters are replayed, also by time', async () => {
  const { broker, s } = await started();
  let fixed = false;
  const seen = [];
  const consumer = consumerOf(s, {
    deadLetterTopic: 'dead',
    handler(record) {
      if (!fixed) throw new PermanentError('not yet');
      seen.push(record.json());
    },
  });
  await broker.send('orders', numbered(0, 3));
  await consumer.start();
  await consumer.idle();
  fixed = true;
  expect(await consumer.replayDeadLetters({ since: '1h' })).toMatchObject({ records: 3, succeeded: 3 });
  expect(await consumer.replayDeadLetters({ since: '1h' })).toMatchObject({ records: 0, earlier: 3 });
  expect(seen.sort()).toEqual([0, 1, 2]);
});

test('a transaction is refused, since its aborted records would be delivered', async () => {
  const { s } = await started();
  const producer = new rdkafka.Producer({ 'bootstrap.servers': s.servers, 'transactional.id': 't' });
  const call = (name, ...args) => promisify(producer[name]).call(producer, ...args);
  await call('connect', {});
  await expect(call('initTransactions', 60_000)).rejects.toThrow(/Transactional Id authorization failed/);
  await call('disconnect');
});
