import { expect, test } from 'vitest';
import { moduleWorker } from '../../support/module-worker.js';
import { ascending, range } from '../../support/ownership.js';
import { readTopic } from '../../support/read-topic.js';
import { EMBEDDED, scenario, until } from '../../support/scenario.js';

const deadOffsets = async (s, topic) =>
  ascending((await readTopic(s, topic)).map((letter) => Number(letter.text['keylane-offset'])));
const byKey = (offsets, keys) => range(0, keys).map((key) => offsets.filter((offset) => offset % keys === key));

test('bad records are found and charged alone, however they fail, while the rest finish once and in order', async () => {
  const s = await scenario();
  const dead = await s.createTopic(`${s.topic}-dead`);
  await s.produce(3000, { keys: 30 });
  const env = {
    KEYLANE_DEAD_LETTER_TOPIC: dead,
    KEYLANE_MAX_ATTEMPTS: '2',
    KEYLANE_RETRY_BACKOFF: '1ms',
    KEYLANE_BATCH_RECORDS: '100',
    KEYLANE_BATCH_CONCURRENCY: '1',
    KEYLANE_HANDLER_TIMEOUT: '500ms',
  };
  const worker = moduleWorker(
    s,
    ({ note, sleep, args, PermanentError }) => ({
      async handleBatch(records, { fail, signal }) {
        const has = (offset) => records.find((record) => record.offset === offset);
        if (has(100)) throw new Error('thrown');
        if (has(700)) throw new PermanentError('never');
        if (has(1300) && !args.embedded) process.exit(1);
        if (has(1300)) throw new Error('no thread to end');
        if (has(1900)) await sleep(60_000, undefined, { signal });
        const named = has(2500);
        if (named) fail(named, new Error('named'));
        const done = records.filter(({ key, offset }) => !named || !key.equals(named.key) || offset < named.offset);
        note(done.map(({ offset }) => offset));
        records.length = 0;
      },
    }),
    { env, args: { embedded: EMBEDDED } },
  );
  await s.caughtUp();
  const bad = [100, 700, 1300, 1900, 2500];
  expect(await deadOffsets(s, dead)).toEqual(bad);
  expect(byKey(s.notes().flat(), 30)).toEqual(
    byKey(
      range(0, 3000).filter((offset) => !bad.includes(offset)),
      30,
    ),
  );
  expect(Math.max(...s.notes().map(({ length }) => length))).toBe(100);
  expect(new Set(worker.events('record-failed').map(({ offset }) => offset))).toEqual(new Set(bad));
  const scrape = await worker.scrape();
  expect(scrape.sum('keylane_records_total', { outcome: 'processed' })).toBe(2995);
  expect(scrape.sum('keylane_batch_records_sum', { route: 'default' })).toBeGreaterThan(3000);
  expect(scrape.sum('keylane_batch_splits_total')).toBeGreaterThan(3);
});

test("with `last` only a key's newest record runs, and the one before it if that is dead-lettered", async () => {
  const s = await scenario();
  const dead = await s.createTopic(`${s.topic}-dead`);
  await s.produce(100, { keys: 4 });
  const env = { KEYLANE_DEAD_LETTER_TOPIC: dead, KEYLANE_BATCH_KEEP: 'last', KEYLANE_BATCH_WAIT: '2s' };
  const worker = moduleWorker(
    s,
    ({ note, PermanentError }) => ({
      handleBatch(records) {
        if (records.some(({ offset }) => offset === 99)) throw new PermanentError('bad');
        note(records.map(({ offset }) => offset));
      },
    }),
    { env },
  );
  await s.caughtUp();
  expect([ascending(s.notes().flat()), await deadOffsets(s, dead)]).toEqual([[95, 96, 97, 98], [99]]);
  expect((await worker.scrape()).sum('keylane_records_total', { outcome: 'superseded' })).toBe(95);
});

test('an outage costs no batch a record, and a deploy repeats none, nor anything that it produced', async () => {
  const s = await scenario({ partitions: 4, protocol: 'cooperative' });
  const [dead, out] = [await s.createTopic(`${s.topic}-dead`), await s.createTopic(`${s.topic}-out`)];
  const start = () =>
    moduleWorker(
      s,
      ({ note, sleep, isOpen, member, args }) => ({
        async handleBatch(records, { produce }) {
          if (!isOpen('up')) throw new Error('down');
          await sleep(20);
          void produce({ topic: `${args.topic}-out`, value: String(records.length) });
          note({ member, places: records.map(({ partition, offset }) => [partition, offset]) });
        },
      }),
      { env: { KEYLANE_DEAD_LETTER_TOPIC: dead, KEYLANE_MAX_ATTEMPTS: '1', KEYLANE_RETRY_BACKOFF: '20ms' } },
    );
  await s.produce(2000, { keys: 500 });
  const old = start();
  await until('the outage', () => old.events('outage').length);
  s.open('up');
  const traffic = s.traffic(500, { keys: 500 });
  const next = start();
  await until('the new worker to run batches', () => s.notes().some(({ member }) => member === next.name));
  expect(await old.stop()).toBe(0);
  await traffic.stop();
  await s.caughtUp();
  const places = s.notes().flatMap((note) => note.places);
  const offsetsOf = (wanted) =>
    ascending(places.filter(([partition]) => partition === wanted).map(([, offset]) => offset));
  expect(range(0, 4).map(offsetsOf)).toEqual((await s.ends()).map((end) => range(0, end)));
  expect([await deadOffsets(s, dead), (await readTopic(s, out)).length]).toEqual([[], s.notes().length]);
});
