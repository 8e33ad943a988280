import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { rdkafka } from '../../../src/kafka/addon.js';
import { Cluster } from '../../../src/kafka/cluster.js';
import { hasGaps } from '../../support/gap-maps.js';
import { AT, batchesIn, CODECS, seal } from '../../support/batches.js';
import { range } from '../../support/ownership.js';
import { API, kafkaProxy } from '../../support/proxy.js';
import { KEPT, noFaults, scenario, until } from '../../support/scenario.js';

test('a held record keeps the commit point, and runs again after kill -9', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  await s.produce(100);
  const handle = (record, _, { gate }) => record.offset === 42 && gate('release');
  const first = s.worker({ handle });
  await until('the rest to finish', () => s.events('finish').length === 99);
  await until('a commit with a gap map', async () => hasGaps((await s.commits())[0]));
  await until('all of it to be committed', async () => (await first.scrape()).sum('keylane_backlog_records') === 1);
  await first.stop('SIGKILL');
  expect(await s.committed()).toEqual([42]);

  s.open('release');
  const second = s.worker({ handle });
  await s.caughtUp();
  expect(s.events('finish', { member: second.name }).map(({ offset }) => offset)).toContain(42);
  expect({ ...(await s.faults()), repeated: [] }).toEqual(noFaults());
});

test('null, empty and binary keys, values and headers arrive as the same bytes on every attempt', async () => {
  const s = await scenario({ config: KEPT });
  const binary = Buffer.from([0, 255, 0, 10, 128]);
  const empty = Buffer.alloc(0);
  const headers = [
    { key: 'twice', value: binary },
    { key: 'null', value: null },
    { key: 'empty', value: empty },
    { key: 'twice', value: Buffer.from('é') },
  ];
  const records = [
    { key: null, value: binary, headers: [] },
    { key: empty, value: null, headers },
    { key: binary, value: empty, headers },
  ];
  await s.produce(3, { make: (i) => ({ ...records[i], timestamp: 1_700_000_000_000 + i }) });
  s.worker({
    env: { KEYLANE_RETRY_BACKOFF: '1ms' },
    handle: ({ offset, timestamp, key, value, headers }, { attempt }, { note }) => {
      note({ offset, timestamp, attempt, key, value, headers });
      for (const bytes of [key, value, ...headers.map((header) => header.value)]) bytes?.fill(7);
      if (attempt === 1) throw new Error('once more');
    },
  });
  await s.caughtUp();
  const expected = records.flatMap((record, offset) =>
    [1, 2].map((attempt) => ({ offset, timestamp: 1_700_000_000_000 + offset, attempt, ...record })),
  );
  const seen = s.notes().sort((a, b) => a.offset - b.offset || a.attempt - b.attempt);
  expect(seen).toEqual(JSON.parse(JSON.stringify(expected)));
});

test('aborted records never run, and the commit passes a final transaction marker', async () => {
  const s = await scenario();
  const producer = new rdkafka.Producer({ 'bootstrap.servers': s.servers, 'transactional.id': s.topic });
  const call = (name, ...args) => promisify(producer[name]).call(producer, ...args);
  await call('connect', {});
  await call('initTransactions', 60_000);
  const worker = s.worker();
  for (const end of ['commit', 'abort', 'commit', 'abort']) {
    await call('beginTransaction');
    for (let i = 0; i < 3; i++) producer.produce(s.topic, 0, Buffer.from(end), 'key');
    await call('flush', 30_000);
    await call(`${end}Transaction`, 30_000);
  }
  await call('disconnect');
  await until('the last marker', async () => (await s.ends())[0] === 16);
  await s.caughtUp();
  expect(s.events('start').map(({ offset }) => offset)).toEqual([0, 1, 2, 8, 9, 10]);
  expect((await worker.scrape()).values('keylane_lag_records')).toEqual([0]);
});

test('the holes of a compacted topic do not block the commit', async () => {
  const config = { 'cleanup.policy': 'compact', 'segment.ms': '1000', 'min.cleanable.dirty.ratio': '0' };
  const s = await scenario({ config });
  // Segments roll by their records' timestamps.
  await s.produce(1000, { keys: 10, make: () => ({ timestamp: Date.now() - 60_000 }) });
  await s.produce(1, { make: () => ({ key: 'in the next segment' }) });
  await until('the cleaner', async () => {
    const reader = new rdkafka.KafkaConsumer(
      { 'bootstrap.servers': s.servers, 'group.id': 'look', 'enable.auto.commit': false },
      {},
    );
    await promisify(reader.connect).call(reader, {});
    reader.assign([{ topic: s.topic, partition: 0, offset: 0 }]);
    const [first] = await promisify(reader.consume).call(reader, 1);
    await promisify(reader.disconnect).call(reader);
    return first?.offset === 990;
  });
  s.worker();
  await s.caughtUp();
  const offsets = Array.from({ length: 11 }, (_, i) => 990 + i);
  expect(s.events('start')).toHaveLength(11);
  expect(await s.faults([{ ...s.partitions[0], offsets }])).toEqual(noFaults());
});

async function produceCompressed(s, codec) {
  const cluster = new Cluster({ 'bootstrap.servers': s.servers, 'compression.codec': codec, 'linger.ms': '200' });
  await cluster.produceAll(
    Array.from({ length: 50 }, (_, i) => ({ topic: s.topic, key: `k${i}`, value: codec.repeat(100) })),
  );
  cluster.close();
}

test('gzip, snappy, lz4 and zstd batches are all read', async () => {
  const s = await scenario();
  const codecs = ['gzip', 'snappy', 'lz4', 'zstd'];
  for (const codec of codecs) await produceCompressed(s, codec);
  s.worker({ handle: (record, _, { note }) => note(record.text()) });
  await s.caughtUp();
  expect(s.notes().sort()).toEqual(codecs.flatMap((codec) => Array(50).fill(codec.repeat(100))).sort());
});

test.each([
  ['none', 'CreateTime'],
  ['lz4', 'CreateTime'],
  ['lz4', 'LogAppendTime'],
])('a batch is read from its middle, and in pieces, with its timestamps (%s, %s)', async (codec, type) => {
  const s = await scenario({ config: { ...KEPT, 'message.timestamp.type': type } });
  const cluster = new Cluster({ 'bootstrap.servers': s.servers, 'compression.codec': codec, 'linger.ms': '500' });
  // They go back and forth, so some are below the first of their batch.
  const stampOf = (offset) => 1_700_000_000_000 + ((offset * 7919 + 500) % 1000);
  const sentAtMs = Date.now();
  await cluster.produceAll(
    range(0, 3000).map((i) => ({ topic: s.topic, key: `k${i % 7}`, value: `v${i}`, timestamp: stampOf(i) })),
  );
  cluster.close();
  const acknowledgedAtMs = Date.now();
  s.worker({
    env: { KEYLANE_BUFFER_BYTES: '256KiB' },
    startOffset: () => 1234,
    handle: (record, _, { note }) => note([record.offset, record.text(), record.timestamp]),
  });
  await s.caughtUp();
  const appended = expect.toSatisfy((atMs) => atMs >= sentAtMs && atMs <= acknowledgedAtMs);
  expect(s.notes().sort(([a], [b]) => a - b)).toEqual(
    range(1234, 3000).map((offset) => [offset, `v${offset}`, type === 'CreateTime' ? stampOf(offset) : appended]),
  );
});

test('a batch in an unknown codec is named, and nothing past it is run or committed', async () => {
  const s = await scenario();
  for (const codec of ['none', 'zstd', 'none']) await produceCompressed(s, codec);
  const proxy = await kafkaProxy(s.servers);
  proxy.onResponse = (api, frame) => {
    for (const batch of api === API.fetch ? batchesIn(frame) : []) {
      if (batch.readInt16BE(AT.attributes) !== CODECS.indexOf('zstd')) continue;
      batch.writeInt16BE(7, AT.attributes);
      seal(batch);
      spoiled++;
    }
  };
  let spoiled = 0;
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers } });
  const [error] = await until('the error', () => worker.events('fetch-error').length && worker.events('fetch-error'));
  expect(error).toMatchObject({ offset: 50, msg: expect.stringContaining('compression codec') });
  await until('more tries', async () => spoiled >= 3 && (await s.committed())[0] >= 50);
  expect(await s.committed()).toEqual([50]);
  expect(s.events('start')).toHaveLength(50);

  proxy.onResponse = undefined;
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});

const UNCHECKED = { KAFKA_CHECK_CRCS: 'false' };
// Each spoils the batch that starts at `at`.
const DAMAGE = {
  'a record': [{}, (frame, at) => frame.write('?', frame.indexOf('middle', at))],
  'its length': [{}, (frame, at) => frame.writeInt32BE(1000, at + 8)],
  "its first record's length": [UNCHECKED, (frame, at) => frame.writeUInt16BE(0xfe7f, at + 61)],
  "its first key's length": [UNCHECKED, (frame, at) => frame.writeUInt8(0x03, at + 66)],
  'its offset and format': [UNCHECKED, (frame, at) => frame.fill(9, at + 4, at + 8).writeInt8(9, at + 16)],
};

test.each(Object.entries(DAMAGE))('a batch that arrives with %s damaged is fetched again', async (_, [env, spoil]) => {
  const s = await scenario();
  const cluster = new Cluster({ 'bootstrap.servers': s.servers, 'linger.ms': '200' });
  for (const value of ['before', 'middle', 'behind'])
    await cluster.produceAll(Array(50).fill({ topic: s.topic, key: 'k', value: value.repeat(20) }));
  cluster.close();
  const proxy = await kafkaProxy(s.servers);
  let spoiled = 0;
  proxy.onResponse = (api, frame) => {
    const value = api === API.fetch ? frame.indexOf('middle') : -1;
    if (value < 0) return;
    const baseOffset = Buffer.from([0, 0, 0, 0, 0, 0, 0, 50, 0, 0]);
    spoil(frame, frame.lastIndexOf(baseOffset, value - 61));
    spoiled++;
  };
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, ...env } });
  await until('the error', () => worker.events('fetch-error').length > 0);
  await until('more tries', async () => spoiled >= 4 && (await s.committed())[0] >= 50);
  expect(worker.events('offset-reset')).toEqual([]);
  expect(Math.max(...s.events('start').map(({ offset }) => offset))).toBe(49);

  proxy.onResponse = undefined;
  await s.caughtUp();
  expect(worker.events('offset-reset')).toEqual([]);
  expect(s.events('start')).toHaveLength(150);
  expect(await s.faults()).toEqual(noFaults());
});

test("records at the broker's size limit, and larger than the whole buffer, pass", async () => {
  const s = await scenario({ partitions: 2, config: { 'max.message.bytes': '3000000' } });
  const sizes = [1_048_400, 10, 2_999_000, 1_048_400, 10, 2_999_000, 10];
  await s.produce(sizes.length, { make: (i) => ({ partition: i % 2, value: randomBytes(sizes[i]) }) });
  s.worker({ env: { KEYLANE_BUFFER_BYTES: '512KiB' }, handle: ({ value }, _, { note }) => note(value.length) });
  await s.caughtUp();
  expect(s.notes().sort()).toEqual([...sizes].sort());
  expect(await s.faults()).toEqual(noFaults());
});
