import { expect, test } from 'vitest';
import { encodeGapMap } from '../../src/core/group/gap-map.js';
import { Admin } from '../../src/kafka/admin.js';
import { consumerOf } from '../support/embed.js';
import { committedRecords } from '../support/forwarding.js';
import { moduleWorker } from '../support/module-worker.js';
import { keylane } from '../support/oncall.js';
import { ALWAYS_RUNS, LONG, PROTOCOLS, scenario, until } from '../support/scenario.js';
import { explained, statusOf } from '../support/status.js';

const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

/** Events have their record's offset as their value. */
async function stage({ config, ...options } = {}) {
  const s = await scenario(options);
  const [out, dead] = await Promise.all([s.createTopic(`${s.topic}.out`, 1, config), s.createTopic(`${s.topic}.dead`)]);
  const env = {
    KEYLANE_EXACTLY_ONCE: 'on',
    KEYLANE_COMMIT_INTERVAL: undefined,
    KEYLANE_RETRY_BACKOFF: '20ms',
    KEYLANE_RETRY_BACKOFF_MAX: '100ms',
    KEYLANE_OUTAGE_DETECTION: 'off',
  };
  const records = async (topic = out) => (await committedRecords(s, topic)).flat();
  return Object.assign(s, {
    out,
    dead,
    records,
    start: (make, more = {}, args = {}) => moduleWorker(s, make, { env: { ...env, ...more }, args: { out, ...args } }),
    givingUp: { KEYLANE_DEAD_LETTER_TOPIC: dead, KEYLANE_MAX_ATTEMPTS: '2' },
    seen: async () => (await records()).map(({ value }) => parseInt(value)),
    letters: async () => new Map((await records(dead)).map(({ header }) => [Number(header('keylane-offset')), header])),
  });
}

test("a record that hangs or fails holds up no other key's events, and a kill repeats none", async () => {
  const s = await stage({ protocol: 'cooperative' });
  await s.produce(200, { keys: 10 });
  const make = ({ args, gate, isOpen }) => ({
    async handle({ offset, key }, { produce }) {
      await produce({ topic: args.out, key, value: `${offset}` });
      if (offset === 0) await gate('mended');
      if (offset === 1 && !isOpen('mended')) throw new Error('not yet');
    },
  });
  const first = s.start(make);
  const others = range(200).filter((offset) => offset % 10 > 1);
  await until('the other keys', async () => (await s.seen()).length >= others.length);
  expect(sorted(await s.seen())).toEqual(others);
  await first.stop('SIGKILL');
  s.open('mended');
  const second = s.start(make);
  await s.caughtUp();
  const seen = await s.seen();
  expect(sorted(seen)).toEqual(range(200));
  for (const key of range(10))
    expect(seen.filter((each) => each % 10 === key)).toEqual(range(20).map((i) => 10 * i + key));
  const scrape = await second.scrape();
  expect(scrape.sum('keylane_transactions_total', { outcome: 'committed' })).toBeGreaterThan(0);
  expect(await second.stop()).toBe(0);
});

test('in runs, with more output than the buffer and the ring hold, a thread that dies repeats nothing', async () => {
  const s = await stage({ partitions: 2 });
  await s.produce(6000, { make: (i) => ({ partition: i % 2 }) });
  const make = ({ args, note }) => ({
    handle({ partition, offset }, { produce, attempt }) {
      const bytes = offset === 5 ? 900_000 : 3000;
      void produce({ topic: args.out, value: `${2 * offset + partition}`.padEnd(bytes) });
      if (offset % 1000 !== 999 || attempt > 1) return;
      note(offset);
      process.exit(1);
    },
  });
  const env = {
    KAFKA_QUEUE_BUFFERING_MAX_MESSAGES: '10',
    KEYLANE_BUFFER_BYTES: '8MiB',
    KEYLANE_WORKERS: '2',
    NODE_OPTIONS: ALWAYS_RUNS.join(' '),
  };
  s.start(make, env);
  await s.caughtUp();
  expect(s.notes().length).toBeGreaterThanOrEqual(6);
  const seen = await s.seen();
  expect(sorted(seen)).toEqual(range(6000));
});

test('an event that Kafka refuses fails its own record, which has one dead letter and no event', async () => {
  const config = { 'max.message.bytes': '3000', 'message.timestamp.before.max.ms': '3600000' };
  const s = await stage({ config });
  await s.produce(300);
  const worker = s.start(
    ({ args }) => ({
      async handle({ offset }, { produce }) {
        await produce({ topic: args.out, value: `${offset}`.padEnd(100) });
        const bad = {
          10: { topic: `${args.out}.missing` },
          20: { value: 'x'.repeat(5000) },
          30: { partition: 7 },
          40: { timestamp: Date.now() + 86_400_000 },
          // Only the broker can tell.
          50: { timestamp: 1000 },
        }[offset];
        if (bad) await produce({ topic: args.out, value: 'bad', ...bad });
      },
    }),
    s.givingUp,
  );
  await s.caughtUp();
  const bad = [10, 20, 30, 40, 50];
  expect(sorted(await s.seen())).toEqual(range(300).filter((offset) => !bad.includes(offset)));
  expect((await s.records(s.dead)).length).toBe(bad.length);
  const letters = await s.letters();
  const errors = [/create .*missing/, /TOO_LARGE/, /no partition 7/, /INVALID_TIMESTAMP/, /INVALID_TIMESTAMP/];
  bad.forEach((offset, i) => expect(letters.get(offset)('keylane-error')).toMatch(errors[i]));
  expect(
    sorted([...new Set(worker.events('record-failed').map(({ offset }) => offset))]).every((o) => bad.includes(o)),
  ).toBe(true);
  expect((await worker.scrape()).sum('keylane_transactions_total', { outcome: 'refused' })).toBeGreaterThan(0);
});

test('a topic that is deleted under a running worker fails only the records that produce to it', async () => {
  const s = await stage();
  const other = await s.createTopic(`${s.topic}.other`);
  s.start(
    ({ args }) => ({
      handle: ({ offset }, { produce }) => produce({ topic: offset % 10 ? args.out : args.other, value: `${offset}` }),
    }),
    { ...s.givingUp, KAFKA_TRANSACTION_TIMEOUT_MS: '4000' },
    { other },
  );
  await s.produce(20);
  await s.caughtUp();
  await s.cluster.deleteTopic(other);
  await s.produce(20);
  await s.caughtUp();
  expect(sorted(await s.seen())).toEqual(range(40).filter((offset) => offset % 10));
  expect(sorted([...(await s.letters()).keys()])).toEqual([20, 30]);
});

test("a batch has one partition's records, and the events of those that it fails never appear", async () => {
  const s = await stage({ partitions: 3 });
  await s.produce(600, { keys: 30, make: (i) => ({ partition: i % 3 }) });
  s.start(
    ({ args, note }) => ({
      async handleBatch(records, { produce, fail }) {
        note(new Set(records.map(({ partition }) => partition)).size);
        for (const record of records) {
          await produce({ topic: args.out, key: record.key, value: `${3 * record.offset + record.partition}` });
          if (record.offset % 50 === 7) fail(record, new Error('bad'));
        }
      },
    }),
    { ...s.givingUp, KEYLANE_BATCH_RECORDS: '64' },
  );
  await s.caughtUp();
  const seen = await s.seen();
  expect(sorted(seen)).toEqual(range(600).filter((i) => Math.floor(i / 3) % 50 !== 7));
  for (const key of range(30)) {
    const own = seen.filter((each) => each % 30 === key);
    expect(own).toEqual(sorted(own));
  }
  expect((await s.records(s.dead)).length).toBe(12);
  expect([...new Set(s.notes())]).toEqual([1]);
});

test('routes with a delay, skip and seek commit with their events', async () => {
  const s = await stage();
  await s.produce(20, { keys: 2 });
  const make = ({ args }) => [
    {
      topics: args.topic,
      delay: '200ms',
      async handler({ offset }, { produce }) {
        await produce({ topic: args.out, value: `${offset}` });
        if (offset === 4) throw new Error('stuck');
      },
    },
  ];
  const worker = s.start(make, { ...s.givingUp, KEYLANE_MAX_ATTEMPTS: '100000' });
  await until('a failure', () => worker.events('record-failed').length > 0);
  expect((await keylane(s, `skip ${s.topic}:0:4`)).status).toBe(0);
  await s.caughtUp();
  const once = range(20).filter((offset) => offset !== 4);
  expect(sorted(await s.seen())).toEqual(once);
  expect([...(await s.letters()).keys()]).toEqual([4]);
  expect((await keylane(s, `seek ${s.topic}:0 --to 15 --yes`)).status).toBe(0);
  await until('the repeats', async () => (await s.seen()).length >= once.length + 5);
  expect(sorted(await s.seen())).toEqual(sorted([...once, ...range(5, 15)]));
});

test.each(LONG ? PROTOCOLS : ['consumer'])(
  'a rolling deploy turns it on and off, and loses and repeats nothing (%s)',
  async (protocol) => {
    const s = await stage({ partitions: 4, protocol });
    const make = ({ args }) => ({
      handle: ({ value, key }, { produce }) => produce({ topic: args.out, key, value }),
    });
    let sent = 0;
    const traffic = s.traffic(200, { make: () => ({ value: Buffer.from(`${sent++}`) }) });
    let old = s.start(make, { KEYLANE_EXACTLY_ONCE: 'off' });
    for (const setting of ['on', 'on', 'off']) {
      const fresh = s.start(make, { KEYLANE_EXACTLY_ONCE: setting });
      const finishes = async (worker) => (await worker.scrape()).sum('keylane_records_total') > 0;
      await until('both to work', async () => (await finishes(old)) && (await finishes(fresh)));
      expect(await old.stop()).toBe(0);
      old = fresh;
    }
    await traffic.stop();
    await s.caughtUp();
    expect(sorted(await s.seen())).toEqual(range(sent));
  },
);

test('a gap map that cannot be used stops the worker, where it would repeat events', async () => {
  const s = await stage();
  await s.produce(10);
  const progress = { position: 5, finished: [], parked: [{ hash: 1, offset: 2 }] };
  const metadata = encodeGapMap(2, progress, { log: 'AAAAAAAAAA' }, 'header:tenant', 4096);
  const admin = new Admin({ 'bootstrap.servers': s.servers });
  await admin.commit(s.group, [{ topic: s.topic, partition: 0, offset: 2, metadata }]).finally(() => admin.close());
  const worker = s.start(({ args }) => ({ handle: (_, { produce }) => produce({ topic: args.out, value: '0' }) }));
  expect(await worker.exited).toBe(1);
  expect(worker.events('fatal')[0].msg).toMatch(/parked under another ordering.*written twice/);
  expect(await s.seen()).toEqual([]);
});

test("on the caller's thread, a failed attempt's events never appear, and idle() waits for the others", async () => {
  const s = await stage();
  await s.produce(100);
  const consumer = consumerOf(s, {
    exactlyOnce: true,
    async handler({ offset }, { produce, attempt }) {
      const fails = offset % 10 === 0 && attempt === 1;
      await produce({ topic: s.out, value: fails ? '-1' : `${offset}` });
      if (fails) throw new Error('once');
    },
  });
  await consumer.start();
  await consumer.idle();
  expect(sorted(await s.seen())).toEqual(range(100));
});

test('while no transaction can commit, nothing runs, and the status and a metric say why', async () => {
  const s = await stage();
  await s.produce(1);
  const worker = s.start(({ note }) => ({ handle: () => note('ran') }), { KAFKA_TRANSACTION_TIMEOUT_MS: '24h' });
  const advice = 'The broker refuses KAFKA_TRANSACTION_TIMEOUT_MS';
  await until('the advice', async () =>
    JSON.stringify(await statusOf(worker)).includes(`No transaction commits. ${advice}`),
  );
  await explained(worker, 'transactions');
  const scrape = await worker.scrape();
  expect(scrape.sum('keylane_transaction_pending_seconds')).toBeGreaterThan(0);
  expect(scrape.sum('keylane_transactions_total', { outcome: 'aborted' })).toBeGreaterThan(0);
  expect(s.notes()).toEqual([]);
});
