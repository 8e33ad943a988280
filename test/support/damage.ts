// Changes single bytes of what a real broker sends.
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { rdkafka } from '../../src/kafka/addon.js';
import { AT, batchesIn, CODECS, offsetOf, readerBehindProxy } from './batches.js';
import { API } from './proxy.js';
import { scenario, until } from './scenario.js';

export async function transactionalProducer(s, properties = {}) {
  const producer = new rdkafka.Producer({ 'bootstrap.servers': s.servers, 'transactional.id': s.topic, ...properties });
  const call = (name, ...args) => promisify(producer[name]).call(producer, ...args);
  await call('connect', { topic: s.topic });
  await call('initTransactions', 60_000);
  return {
    async begin(values) {
      await call('beginTransaction');
      for (const value of values)
        producer.produce(s.topic, 0, Buffer.from(value), 'key', undefined, undefined, [{ h: 'v' }]);
      await call('flush', 30_000);
    },
    end: (how) => call(`${how}Transaction`, 30_000),
    close: () => call('disconnect'),
  };
}

/**
 * Writes a committed, an aborted and a committed transaction, and damages each of their batches and markers in turn, at
 * the bytes and with the masks that `changesOf(length)` lists. Returns how many changes it tried.
 */
export async function expectDamageCaught(codec, changesOf) {
  const s = await scenario();
  const producer = await transactionalProducer(s, { 'compression.codec': codec, 'linger.ms': 500 });
  const valueOf = (offset) => `pay=${offset}00 `.repeat(8);
  for (const [i, how] of ['commit', 'abort', 'commit'].entries()) {
    await producer.begin([0, 1, 2].map((delta) => valueOf(4 * i + delta)));
    await producer.end(how);
  }
  await producer.close();
  await until('the last marker', async () => (await s.ends())[0] === 12);
  const all = [0, 1, 2, 8, 9, 10].map((offset) => [offset, valueOf(offset)]);

  const { proxy, read } = await readerBehindProxy(s);
  const batches = new Map();
  proxy.onResponse = (api, frame) => {
    if (api === API.fetch) for (const batch of batchesIn(frame)) batches.set(offsetOf(batch), Buffer.from(batch));
  };
  expect(await read(0, 12)).toEqual({ records: all });
  expect([...batches.values()].map((batch) => batch[AT.attributes + 1] & 7)).toContain(CODECS.indexOf(codec));

  let tried = 0;
  for (const [offset, { length }] of batches) {
    for (const [at, mask] of changesOf(length)) {
      proxy.onResponse = (api, frame) => {
        const batch = api === API.fetch && batchesIn(frame).find((each) => offsetOf(each) === offset);
        if (batch) batch[at] ^= mask;
      };
      expect(await read(0, 12), `byte ${at} of the batch at ${offset}, mask ${mask}`).toEqual({
        records: all.filter(([each]) => each < offset),
        error: expect.stringMatching(`^the batch at offset ${offset} from broker \\d+ is damaged`),
      });
      tried++;
    }
  }
  proxy.onResponse = undefined;
  expect(await read(0, 12)).toEqual({ records: all });
  return tried;
}
