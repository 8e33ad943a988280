import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { rdkafka } from '../../../src/kafka/addon.js';
import { moduleWorker } from '../../support/module-worker.js';
import { range } from '../../support/ownership.js';
import { keyAt, produceMixed, SMALL, sticking, untilParked } from '../../support/parking.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const offsetsOf = (s, key) => s.events('finish', { key }).map(({ offset }) => offset);

test("a parked key's aborted records never run, and the next owner's reader passes the last marker", async () => {
  const s = await scenario();
  const producer = new rdkafka.Producer({ 'bootstrap.servers': s.servers, 'transactional.id': s.topic });
  const call = (name, ...args) => promisify(producer[name]).call(producer, ...args);
  await call('connect', {});
  await call('initTransactions', 60_000);
  for (const end of ['commit', 'abort', 'commit', 'abort']) {
    await call('beginTransaction');
    for (let i = 0; i < 3000; i++) producer.produce(s.topic, 0, Buffer.from(end), keyAt(i, 1));
    await call('flush', 30_000);
    await call(`${end}Transaction`, 30_000);
  }
  await call('disconnect');
  const first = s.worker({ env: SMALL, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 12_004);
  expect(await first.stop()).toBe(0);
  s.worker({ env: SMALL });
  await s.caughtUp();
  const offsets = [...range(0, 3000), ...range(6002, 9002)];
  expect(s.events('finish')).toHaveLength(6000);
  expect(await s.faults([{ ...s.partitions[0], offsets }])).toEqual(noFaults());
});

test('a parked key whose records are compacted away goes on with those that are left', async () => {
  const s = await scenario({
    config: { 'segment.ms': '1000', 'min.cleanable.dirty.ratio': '0', 'cleanup.policy': 'compact' },
  });
  // Segments roll by their records' timestamps, so these share one that the cleaner leaves alone for now.
  const timestamp = Date.now() - 60_000;
  await s.produce(6000, { make: (i) => ({ key: keyAt(i, 1), timestamp }) });
  const first = s.worker({ env: SMALL, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 6000);
  expect(await first.stop()).toBe(0);
  await s.produce(1, { make: () => ({ key: 'in the next segment' }) });
  await until('the cleaner', async () => {
    const properties = { 'bootstrap.servers': s.servers, 'group.id': 'look', 'enable.auto.commit': false };
    const reader = new rdkafka.KafkaConsumer(properties, {});
    await promisify(reader.connect).call(reader, {});
    reader.assign([{ topic: s.topic, partition: 0, offset: 0 }]);
    const [oldest] = await promisify(reader.consume).call(reader, 1);
    await promisify(reader.disconnect).call(reader);
    return oldest?.offset > 5000;
  });
  s.worker({ env: SMALL });
  await s.caughtUp();
  expect(offsetsOf(s, 'stuck-0')).toEqual([5998]);
  expect(s.events('finish')).toHaveLength(3002);
});

test.each(['all', 'last'])(
  'a batch route parks its key and keeps %s of its records, beside another route',
  async (keep) => {
    const s = await scenario();
    const other = await s.createTopic(`${s.topic}-other`);
    await produceMixed(s, 10_000, 1);
    await s.produce(10, { make: () => ({ topic: other }) });
    moduleWorker(
      s,
      ({ note, isOpen, args }) => [
        {
          topics: args.topic,
          batchKeep: args.keep,
          batchRecords: 100,
          handler: {
            handleBatch(records) {
              const stuck = records.filter(({ key }) => `${key}` === 'stuck-0').map(({ offset }) => offset);
              if (stuck.length > 0 && !isOpen('heal')) throw new Error('its row is locked');
              note(stuck);
            },
          },
        },
        { topics: args.other, handler: () => undefined },
      ],
      { env: { ...SMALL, KEYLANE_TOPICS: undefined }, args: { topic: s.topic, other, keep } },
    );
    await untilParked(s, 1, ({ position, parked }) => position === 10_000 && parked[0].failure?.attempts > 0);
    s.open('heal');
    await s.caughtUp();
    const ran = s.notes().flat();
    const all = range(0, 5000).map((i) => 2 * i);
    expect(ran).toEqual(keep === 'all' ? all : all.filter((offset) => offset === 9998 || ran.includes(offset)));
  },
);

test.each([1, 3])('%i stuck keys that have superseded most of the buffer are parked all the same', async (keys) => {
  const s = await scenario();
  // Each key alone overflows the buffer, so the last to fail is parked too.
  const count = 5000 * keys;
  await s.produce(count, { make: (i) => ({ key: i % 10 === 0 ? `k${i}` : `stuck-${i % keys}` }) });
  // The buffer is full before the first batch closes.
  const batch = { KEYLANE_BATCH_KEEP: 'last', KEYLANE_BATCH_WAIT: '200ms', KEYLANE_BATCH_RECORDS: '1000' };
  moduleWorker(
    s,
    ({ note, isOpen }) => ({
      handleBatch(records) {
        if (records.some(({ key }) => `${key}`.startsWith('stuck')) && !isOpen('heal')) throw new Error('locked');
        note(records.map(({ offset }) => offset));
      },
    }),
    { env: { ...SMALL, ...batch } },
  );
  await untilParked(s, keys, ({ position }) => position === count);
  s.open('heal');
  await s.caughtUp();
  expect(s.notes().flat()).toEqual(
    expect.arrayContaining([...range(0, count / 10).map((i) => 10 * i), ...range(count - keys, count)]),
  );
});
