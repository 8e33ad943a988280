import { describe, expect, onTestFinished, test } from 'vitest';
import { RetryLaterError } from '../../src/handler/index.js';
import { transactionalProducer } from '../support/damage.js';
import { consumerOf, gate, watched } from '../support/embed.js';
import { produceMixed, untilParked } from '../support/parking.js';
import { scenario, until } from '../support/scenario.js';

const PROTOCOLS = {
  cooperative: { 'heartbeat.interval.ms': 200 },
  eager: { 'heartbeat.interval.ms': 200, 'partition.assignment.strategy': 'range' },
  consumer: { 'group.protocol': 'consumer' },
};
const owned = (consumer) => consumer.status().partitions.filter(({ state }) => state === 'active').length;

describe.each(Object.entries(PROTOCOLS))('%s', (_, kafka) => {
  test('a call before the start waits for the join, and each call goes by fresh log ends', async () => {
    const s = await scenario({ partitions: 3 });
    await s.produce(50);
    let count = 0;
    const consumer = consumerOf(s, { kafka, handler: () => void count++ });
    const idle = consumer.idle();
    void consumer.start();
    await idle;
    expect([count, await s.committed()]).toEqual([50, await s.ends()]);
    for (let round = 1; round <= 5; round++) {
      await s.produce(1);
      await Promise.all([consumer.idle(), consumer.idle()]);
      expect([count, await s.committed()]).toEqual([50 + round, await s.ends()]);
    }
  });

  test('while partitions move, it waits for those that leave and for those that come', async () => {
    const s = await scenario({ partitions: 2 });
    await s.produce(20, { make: (i) => ({ partition: i % 2 }) });
    const { open, opened } = gate();
    const first = consumerOf(s, { kafka });
    first.pause(s.topic);
    await first.start();
    await until('the partitions', () => owned(first) === 2);
    const leaving = watched(first.idle());
    const second = consumerOf(s, { kafka, handler: () => opened });
    const coming = watched(second.idle());
    await second.start();
    await until('an even share', () => owned(first) === 1 && owned(second) === 1);
    first.resume(s.topic);
    await first.idle();
    expect([leaving.settled, coming.settled]).toEqual([false, false]);
    open();
    await Promise.all([leaving.promise, coming.promise]);
    expect(await s.committed()).toEqual([10, 10]);
  });
});

test('it resolves for an empty topic, under `latest`, and while records go on coming', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(5, { make: () => ({ partition: 0 }) });
  const consumer = consumerOf(s, { kafka: { 'auto.offset.reset': 'latest' } });
  await consumer.start();
  await consumer.idle();
  expect((await s.committed())[0]).toBe(5);
  s.traffic(500);
  const ends = await until('some traffic', async () => (await s.ends()).every((end) => end > 20) && s.ends());
  await consumer.idle();
  expect((await s.committed()).map((offset, i) => offset >= ends[i])).toEqual([true, true]);
});

test('a spare member does not wait for ever for a group that is stuck', async () => {
  const s = await scenario();
  await s.produce(1);
  const [owner, spare] = [0, 1].map(() => consumerOf(s, { kafka: PROTOCOLS.cooperative }));
  owner.pause(s.topic);
  await owner.start();
  await spare.start();
  await spare.idle();
  expect([owned(spare), await s.committed()]).toEqual([0, [0]]);
});

test('it passes markers and aborted records, and leaves out a transaction that stays open', async () => {
  const s = await scenario();
  const producer = await transactionalProducer(s);
  onTestFinished(() => producer.close());
  const seen = [];
  const consumer = consumerOf(s, { handler: (record) => void seen.push(record.text()) });
  await consumer.start();
  for (const how of ['commit', 'abort']) {
    await producer.begin([how]);
    await producer.end(how);
  }
  await until('the markers', async () => (await s.ends())[0] === 4);
  await consumer.idle();
  expect([seen, await s.committed()]).toEqual([['commit'], [4]]);
  await producer.begin(['open']);
  await consumer.idle();
  expect(seen).toEqual(['commit']);
  await producer.end('commit');
  await until('the marker', async () => (await s.ends())[0] === 6);
  await consumer.idle();
  expect(seen).toEqual(['commit', 'open']);
});

test('it waits for delayed records, and passes filtered ones', async () => {
  const s = await scenario();
  const seen = [];
  const consumer = consumerOf(s, {
    delay: '1500ms',
    filter: 'type=a',
    handler: ({ offset }) => void seen.push(offset),
  });
  await consumer.start();
  await s.produce(3, { make: (i) => ({ headers: { type: i === 1 ? 'a' : 'b' } }) });
  await consumer.idle();
  expect([seen, await s.committed()]).toEqual([[1], [3]]);
});

test('it waits for a parked key', async () => {
  const s = await scenario();
  await produceMixed(s, 6000, 1);
  let [healed, count] = [false, 0];
  const consumer = consumerOf(s, {
    ...{ bufferBytes: '1MiB', retryBackoffMax: '100ms', commitInterval: '100ms' },
    handler({ key }) {
      if (!healed && String(key).startsWith('stuck')) throw new Error('its endpoint is down');
      count++;
    },
  });
  await consumer.start();
  const idle = watched(consumer.idle());
  await untilParked(s, 1, ({ position }) => position === 6000);
  expect(idle.settled).toBe(false);
  healed = true;
  await idle.promise;
  expect([count, await s.committed()]).toEqual([6000, [6000]]);
});

test('a stop or a fatal error rejects it, and health() tells the two apart', async () => {
  const s = await scenario();
  await s.produce(1);
  const handler = () => Promise.reject(new RetryLaterError('not now'));
  const [first, second] = [0, 1].map(() => consumerOf(s, { handler, kafka: { 'group.instance.id': 'one' } }));
  expect(first.health()).toEqual({ live: true, ready: false });
  await first.start();
  expect(first.health()).toEqual({ live: true, ready: true });
  const fenced = first.idle();
  await second.start();
  await expect(fenced).rejects.toThrow(/group\.instance\.id/);
  await expect(first.idle()).rejects.toThrow(/group\.instance\.id/);
  expect(first.health()).toEqual({ live: false, ready: false });

  const stopped = second.idle();
  const stopping = second.stop();
  expect(second.health()).toEqual({ live: true, ready: false });
  await stopping;
  for (const idle of [stopped, second.idle()]) await expect(idle).rejects.toMatchObject({ name: 'AbortError' });
  expect(second.health()).toEqual({ live: true, ready: false });
});
