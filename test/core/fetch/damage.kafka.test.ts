import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { readLog } from '../../../src/kafka/log-reader.js';
import {
  AT,
  batchesIn,
  batchOf,
  CODECS,
  offsetOf,
  oldMessageOf,
  readerBehindProxy,
  seal,
  serveLog,
} from '../../support/batches.js';
import { expectDamageCaught } from '../../support/damage.js';
import { letterOf, moduleOf } from '../../support/dead-letters.js';
import { keylane } from '../../support/oncall.js';
import { range } from '../../support/ownership.js';
import { mixedFaults, produceMixed, SMALL, sticking, untilFinished, untilParked } from '../../support/parking.js';
import { API, kafkaProxy } from '../../support/proxy.js';
import { noFaults, scenario, until } from '../../support/scenario.js';
import { stalled, unstalled } from '../../support/status.js';

const recordsOf = (offsets) => offsets.map((offset) => [offset, String(offset)]);
const damaged = (offset, why = '') => expect.stringMatching(`^the batch at offset ${offset} .*damaged: .*${why}`);
const shift = (batch, by) => batch.writeBigInt64BE(batch.readBigInt64BE(0) + BigInt(by));

/** The real log is long enough for every offset that the served one has. */
async function reader(properties) {
  const s = await scenario();
  await s.produce(400);
  return { s, ...(await readerBehindProxy(s, properties)) };
}

/** Replaces a text in the answers to fetches, so many times. */
function replacing(proxy, from, to, times = Infinity) {
  const spoiled = { count: 0 };
  proxy.onResponse = (api, frame) => {
    if (api !== API.fetch || !frame.includes(from) || spoiled.count >= times) return;
    frame.write(to, frame.indexOf(from));
    spoiled.count++;
  };
  return spoiled;
}

test.each(CODECS)('a changed byte of a batch or a marker stops the reader just before it (%s)', async (codec) => {
  const header = [7, AT.length + 3, AT.epoch + 3, AT.format, AT.checksum, AT.attributes + 1, AT.lastDelta + 3];
  const sample = (length) => [...header, AT.records + 5, length - 1].map((at, i) => [at, 1 << ((i + length) % 8)]);
  expect(await expectDamageCaught(codec, sample)).toBeGreaterThanOrEqual(54);
});

describe('what the checksum leaves out', () => {
  const log = range(0, 5).map((i) => batchOf(50 * i, 50 * i + 49));

  test('is caught in the first, a middle and the last batch of an answer', async () => {
    const { proxy, read } = await reader();
    const cases = [
      ['offset', (batch) => shift(batch, -1)],
      ['offset', (batch) => shift(batch, -50)],
      ['offset', (batch) => shift(batch, 1)],
      ['offset', (batch) => shift(batch, 64)],
      ["past the partition's end", (batch) => shift(batch, 2 ** 40)],
      ['offset is impossible', (batch) => (batch[0] = 0x80)],
      ["runs past the broker's answer", (batch) => batch.writeInt32BE(2 ** 20, AT.length)],
      ['length is too small', (batch) => batch.writeInt32BE(-5, AT.length)],
      ['checksum', (batch) => batch.writeInt32BE(100, AT.length)],
      ['leader epoch', (batch) => batch.writeInt32BE(1, AT.epoch)],
      ['leader epoch', (batch) => batch.writeInt32BE(-2, AT.epoch)],
      ['format is unknown', (batch) => (batch[AT.format] = 3)],
      ['checksum', (batch) => (batch[AT.format] = 0)],
      ['checksum', (batch) => (batch[AT.format] = 1)],
    ];
    for (const [why, change] of cases) {
      for (const i of [1, 2, 4]) {
        serveLog(proxy, log, { spoil: (batches) => change(batches[i]) });
        expect(await read(50, 250), `${change} in batch ${i}`).toEqual({
          records: recordsOf(range(50, 50 * i)),
          error: damaged(50 * i, why),
        });
      }
    }
  });

  const ALONE = { 'max.partition.fetch.bytes': '1' };

  test.each([
    ['among others', {}, []],
    ['alone in its answer', ALONE, []],
    ['the last of its segment', {}, [150]],
    ['alone, and the last of its segment', ALONE, [150]],
  ])('a wrong offset is caught in a batch that is %s, also from its middle', async (_, properties, segments) => {
    const { proxy, read } = await reader(properties);
    for (const onDisk of [false, true]) {
      for (const from of [100, 104, 149]) {
        for (const by of [-100, -50, -32, -4, -1, 1, 4, 32, 50, 64, 100]) {
          // The broker passes over it, and from its middle that cannot be told from compaction.
          if (onDisk && from > 100 && 149 + by < from) continue;
          serveLog(proxy, log, { spoil: (batches) => shift(batches[2], by), onDisk, segments });
          const what = `by ${by}, from ${from}, on disk: ${onDisk}`;
          expect(await read(from, 250), what).toEqual({ records: [], error: damaged(from) });
        }
      }
    }
  });

  test('a leader epoch that goes back is caught', async () => {
    const { proxy, read } = await reader();
    serveLog(proxy, [batchOf(0, 9, { epoch: 2 }), batchOf(10, 19, { epoch: 1 })]);
    const serve = proxy.onResponse;
    proxy.onResponse = (api, frame, request) => {
      // The leader's epoch follows the topic's name, id and flag, the count of partitions, an error, a number and a leader.
      const name = api === API.metadata ? /t-[0-9a-f]{8}/.exec(frame.toString('latin1')) : null;
      if (name) frame.writeInt32BE(2, name.index + name[0].length + 28);
      if (api === API.fetch && frame.length > 43) frame.writeInt16BE(0, 41);
      return serve(api, frame, request);
    };
    expect(await read(0, 20)).toEqual({ records: recordsOf(range(0, 10)), error: damaged(10, 'epoch goes back') });
  });
});

describe('no damage is seen in', () => {
  test.each(['1', '200', '1000000'])('a compacted log, read from any offset, %s bytes at a time', async (bytes) => {
    const { proxy, read } = await reader({ 'max.partition.fetch.bytes': bytes });
    const kept = [3, 4, 5, 6, 12, 15, 30, 31, 32];
    const [holes, empty] = [{ offsets: [12, 15] }, { offsets: [], codec: 'lz4' }];
    const log = [
      batchOf(3, 6),
      batchOf(10, 19, holes),
      batchOf(22, 23, empty),
      batchOf(30, 35, { offsets: [30, 31, 32] }),
    ];
    serveLog(proxy, log, { segments: [20] });
    for (const from of range(0, 36).reverse())
      expect(await read(from, 36)).toEqual({ records: recordsOf(kept.filter((offset) => offset >= from)) });
  });

  test('large batches, which are sent again only where the reader begins in the midst of one', async () => {
    const { proxy, read } = await reader({ 'max.partition.fetch.bytes': '1' });
    serveLog(
      proxy,
      range(0, 5).map((i) => batchOf(50 * i, 50 * i + 49)),
    );
    const serve = proxy.onResponse;
    const sent = [];
    proxy.onResponse = (api, frame, request) => {
      const answer = serve(api, frame, request);
      if (answer) sent.push(...batchesIn(answer).map(offsetOf));
      return answer;
    };
    expect(await read(70, 250)).toEqual({ records: recordsOf(range(70, 250)) });
    expect(sent).toEqual([50, 50, 100, 150, 200]);
  });

  test('a last batch that has a gap on both sides', async () => {
    const { proxy, read } = await reader();
    serveLog(proxy, [batchOf(10, 19)], { end: 30 });
    expect(await read(5, 20)).toEqual({ records: recordsOf(range(10, 20)) });
  });

  test('batches that were appended after the broker had noted the end', async () => {
    const { proxy, read } = await reader();
    serveLog(proxy, [batchOf(0, 9), batchOf(10, 19), batchOf(20, 29)], { end: 10 });
    expect(await read(0, 30)).toEqual({ records: recordsOf(range(0, 30)) });
  });
});

test('messages of the old formats are read, and checked', async () => {
  const { proxy, read } = await reader();
  const inner = [2, 3, 4].map((offset, i) => oldMessageOf(i, Buffer.from(String(offset))));
  const log = [
    oldMessageOf(0),
    oldMessageOf(1),
    oldMessageOf(4, gzipSync(Buffer.concat(inner)), 'gzip'),
    batchOf(5, 9),
  ];
  serveLog(proxy, log);
  expect(await read(0, 10)).toEqual({ records: recordsOf(range(0, 10)) });
  expect(await read(3, 10)).toEqual({ records: recordsOf(range(3, 10)) });
  for (const i of [1, 2]) {
    for (const at of range(AT.length, log[i].length)) {
      serveLog(proxy, log, { spoil: (messages) => (messages[i][at] ^= 4) });
      expect(await read(0, 10)).toEqual({ records: recordsOf(range(0, i)), error: damaged(i) });
    }
  }
});

test('a batch that was written with fewer records than it says is not passed', async () => {
  const { proxy, read } = await reader();
  serveLog(proxy, [seal(batchOf(0, 9, { offsets: [0, 1] }).fill(10, AT.records - 1, AT.records)), batchOf(10, 19)]);
  expect(await read(0, 20)).toEqual({ records: recordsOf([0, 1]), error: damaged(0, 'fewer records') });
});

test('a command reads on behind damage that passes, and repeats no record', async () => {
  const { s, proxy, admin } = await reader();
  let answers = 0;
  const log = range(0, 6).map((i) => batchOf(10 * i, 10 * i + 9));
  serveLog(proxy, log, { spoil: (batches) => batches[++answers]?.fill(0, AT.records) });
  const offsets = [];
  for await (const { slab, places } of readLog(admin, s.partitions[0], 0, 60))
    offsets.push(...places.map((at) => slab.offset(at)));
  expect(offsets).toEqual(range(0, 60));
});

describe('with default settings', () => {
  test('lasting damage is a stall that names its place, and ends with the damage', async () => {
    const s = await scenario();
    for (const value of ['pay=50', 'pay=100', 'pay=70']) await s.produce(1, { make: () => ({ value }) });
    const proxy = await kafkaProxy(s.servers);
    replacing(proxy, 'pay=100', 'pay=900');
    const env = { KAFKA_BOOTSTRAP_SERVERS: proxy.servers };
    const worker = s.worker({ env, handle: (record, _, { note }) => note(record.text()) });
    await until('the error or the record', () => worker.events('fetch-error').length > 0 || s.notes().length > 1);
    expect(s.notes()).not.toContain('pay=900');
    const { sentence } = await stalled(worker, 'fetch', [`${s.topic}:0`]);
    expect(sentence).toMatch(/the batch at offset 1 from broker \d+ is damaged: its checksum does not match/);
    expect(await s.committed()).toEqual([1]);
    proxy.onResponse = undefined;
    await s.caughtUp();
    await unstalled(worker);
    expect(s.notes().sort()).toEqual(['pay=100', 'pay=50', 'pay=70']);
  });

  test("a parked key's records are checked when they are read again", async () => {
    const s = await scenario();
    await produceMixed(s, 6000, 1);
    const proxy = await kafkaProxy(s.servers);
    const worker = s.worker({ env: { ...SMALL, KAFKA_BOOTSTRAP_SERVERS: proxy.servers }, handle: sticking });
    await untilFinished(s, 3000);
    await untilParked(s, 1);
    replacing(proxy, 'stuck-0', 'stuck-9');
    s.open('heal');
    await until('the error', () => worker.events('fetch-error').length > 0, 30_000);
    proxy.onResponse = undefined;
    await s.caughtUp();
    expect(await mixedFaults(s, 1)).toEqual(noFaults());
  });

  test('peek, and the list and the replay of dead letters, fetch a damaged batch again', async () => {
    const s = await scenario();
    const dead = await s.createTopic(`${s.topic}.dead`);
    await s.cluster.produceAll([{ ...letterOf(s, dead, 7), value: 'pay=100' }]);
    const proxy = await kafkaProxy(s.servers);
    const env = {
      KAFKA_BOOTSTRAP_SERVERS: proxy.servers,
      KEYLANE_DEAD_LETTER_TOPIC: dead,
      KEYLANE_HANDLER: moduleOf(s, 'export default (record) => note(record.text());'),
    };
    replacing(proxy, 'pay=100', 'pay=900', 1);
    expect((await keylane(s, `peek ${dead}:0:0`, env)).stdout).toContain('pay=100');
    replacing(proxy, 'Error: down', 'Error: dawn', 1);
    expect((await keylane(s, 'dead-letters list', env)).stdout).toContain('Error: down');
    replacing(proxy, 'pay=100', 'pay=900');
    const refused = await keylane(s, `peek ${dead}:0:0`, env);
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringMatching(/offset 0 .* is damaged/) });

    // The replay reads its plan first, and then the letter once more.
    let answers = 0;
    proxy.onResponse = (api, frame) => {
      const at = api === API.fetch ? frame.indexOf('pay=100') : -1;
      if (at >= 0 && ++answers <= 6 && answers % 2 === 1) frame.write('pay=900', at);
    };
    expect((await keylane(s, 'dead-letters replay', env)).status).toBe(0);
    expect(s.notes()).toEqual(['pay=100']);
  });
});
