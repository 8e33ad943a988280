import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Cluster } from '../../../src/kafka/cluster.js';
import { batchOf, readerBehindProxy, recordOf, serveLog } from '../../support/batches.js';
import { transactionalProducer } from '../../support/damage.js';
import { keylane } from '../../support/oncall.js';
import { range, reaches } from '../../support/ownership.js';
import { API, kafkaProxy } from '../../support/proxy.js';
import { scenario } from '../../support/scenario.js';
import { stalled } from '../../support/status.js';

const BLOCK_BYTES = 128 * 1024;

/** A zstd frame as RFC 8878 lays it out. Like Java's producer, it does not tell its size unless it is asked to. */
function zstd(bytes, tellsSize = false) {
  const size = Buffer.alloc(4);
  size.writeUInt32LE(bytes.length);
  const parts = [
    Buffer.from([0x28, 0xb5, 0x2f, 0xfd, tellsSize ? 0x80 : 0, 0x58]),
    size.subarray(0, tellsSize ? 4 : 0),
  ];
  const zeros = Buffer.alloc(BLOCK_BYTES);
  for (let at = 0; at < bytes.length; at += BLOCK_BYTES) {
    const block = bytes.subarray(at, at + BLOCK_BYTES);
    const repeats = block.equals(zeros.subarray(0, block.length));
    const header = Buffer.alloc(3);
    header.writeUIntLE(8 * block.length + (repeats ? 2 : 0) + Number(at + BLOCK_BYTES >= bytes.length), 0, 3);
    parts.push(header, repeats ? block.subarray(0, 1) : block);
  }
  return Buffer.concat(parts);
}

async function reader(properties) {
  const s = await scenario();
  await s.produce(100);
  return readerBehindProxy(s, properties);
}

test.each([false, true])(
  'a zstd batch is read up to the limit, and named beyond it (it tells its size: %s)',
  async (tells) => {
    const limit = 8_000_000;
    const { proxy, read } = await reader({ 'receive.message.max.bytes': String(limit), 'fetch.max.bytes': '1000000' });
    const overhead = recordOf(0, Buffer.alloc(limit)).length - limit;
    for (const bytes of [2_000_000, 3_000_000, 5_000_000, 7_500_000, limit, limit + 1, 3 * limit]) {
      const records = [recordOf(0, Buffer.alloc(bytes - overhead))];
      serveLog(proxy, [batchOf(0, 0), batchOf(1, 1, { records, codec: 'zstd', pack: (all) => zstd(all, tells) })]);
      const tooLarge = `the batch at offset 1 unpacks to ${bytes} bytes, and the limit is ${limit}: raise KAFKA_RECEIVE_MESSAGE_MAX_BYTES`;
      expect(await read(1, 2)).toEqual(
        bytes <= limit
          ? { records: [[1, `${bytes - overhead} bytes`]] }
          : { records: [], error: expect.stringContaining(tooLarge) },
      );
    }
  },
);

test.each(['gzip', 'snappy', 'lz4'])(
  'a %s batch is read although it unpacks to more than that limit',
  async (codec) => {
    const s = await scenario();
    const large = { 'message.max.bytes': '20000000', 'compression.codec': codec };
    const cluster = new Cluster({ 'bootstrap.servers': s.servers, ...large });
    await cluster.produceAll([{ topic: s.topic, value: Buffer.alloc(12_000_000) }]);
    cluster.close();
    const { read } = await readerBehindProxy(s, {
      'receive.message.max.bytes': '2000000',
      'fetch.max.bytes': '1000000',
    });
    expect(await read(0, 1)).toEqual({ records: [[0, '12000000 bytes']] });
  },
);

test('an answer that holds many large batches is unpacked a few at a time', async () => {
  const { proxy, read } = await reader();
  const records = [recordOf(0, Buffer.alloc(9_000_000))];
  serveLog(
    proxy,
    range(0, 6).map((i) => batchOf(i, i, { records, codec: 'gzip', pack: gzipSync })),
  );
  const serve = proxy.onResponse;
  let fetches = 0;
  proxy.onResponse = (api, frame, request) => {
    const answer = serve(api, frame, request);
    if (api === API.fetch && answer.length > 1000) fetches++;
    return answer;
  };
  expect(await read(0, 6)).toEqual({ records: range(0, 6).map((i) => [i, '9000000 bytes']) });
  expect(fetches).toBe(3);
});

test('a gzip batch of several members is read to its end', async () => {
  const { proxy, read } = await reader();
  const pack = (bytes) => Buffer.concat([gzipSync(bytes.subarray(0, 16)), gzipSync(bytes.subarray(16))]);
  serveLog(proxy, [batchOf(0, 9, { codec: 'gzip', pack })]);
  expect(await read(0, 10)).toEqual({ records: range(0, 10).map((i) => [i, String(i)]) });
});

test('a record with 100,001 headers runs', async () => {
  const s = await scenario();
  const headers = range(0, 100_001).map((i) => ({ key: 'h', value: Buffer.from([i % 256]) }));
  await s.produce(2, { make: (i) => (i === 0 ? { headers } : {}) });
  s.worker({ handle: ({ headers }, _, { note }) => note(headers.length) });
  await s.caughtUp(30_000);
  expect(s.notes().sort()).toEqual([0, 100_001]);
});

test.each([
  ['an empty batch', []],
  ['a batch that has lost its last records', [3]],
])('a compacted log that ends in %s has no lag, and peek answers', async (_, offsets) => {
  const s = await scenario();
  await s.produce(6);
  const proxy = await kafkaProxy(s.servers);
  serveLog(proxy, [batchOf(0, 2), batchOf(3, 5, { offsets })]);
  const env = { KAFKA_BOOTSTRAP_SERVERS: proxy.servers };
  const worker = s.worker({ env });
  await s.caughtUp(30_000);
  expect(s.events('start').map(({ offset }) => offset)).toEqual([0, 1, 2, ...offsets]);
  expect((await worker.scrape()).values('keylane_lag_records')).toEqual([0]);
  expect((await keylane(s, `peek ${s.topic}:0:5`, env)).stderr).toContain('compacted away');
});

test('records in an open transaction are lag and a stall, but no backlog until they can be read', async () => {
  const s = await scenario();
  await s.produce(5);
  const producer = await transactionalProducer(s, { 'transaction.timeout.ms': 300_000 });
  await producer.begin(Array(1000).fill('open'));
  const worker = s.worker({ handle: ({ offset }, _, { gate }) => offset >= 5 && gate('go') });
  const { sentence, lag, backlog } = await stalled(worker, 'fetch', [`${s.topic}:0`]);
  expect({ lag, backlog }).toEqual({ lag: 1000, backlog: 0 });
  expect((await worker.scrape()).values('keylane_backlog_records')).toEqual([0]);
  expect(sentence).toContain('a transaction is open from offset 5');
  await producer.end('commit');
  await producer.close();
  await reaches(worker, 'keylane_backlog_records', (records) => records >= 1000);
  s.open('go');
  await s.caughtUp();
});
