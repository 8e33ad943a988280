import { expect, test } from 'vitest';
import { LONG, noFaults, scenario, until } from '../../support/scenario.js';

const MIB = 2 ** 20;

test('handlers that stall for three times max.poll.interval.ms cause no rebalance, and memory levels off', async () => {
  const s = await scenario({ partitions: 64 });
  const records = LONG ? 400_000 : 64_000;
  await s.produce(records, { keys: 10_000, bytes: 1000 });
  const worker = s.worker({
    env: {
      KAFKA_SESSION_TIMEOUT_MS: '6000',
      KAFKA_MAX_POLL_INTERVAL_MS: '6000',
      KEYLANE_BUFFER_BYTES: '32MiB',
      KEYLANE_WORKERS: '2',
    },
    handle: (_, __, { gate }) => gate('go'),
  });
  await until('the stall', () => s.events('start').length === 256);
  const polledSeconds = (scrape) => scrape.sum('keylane_poll_interval_seconds_sum');
  const stalledAt = polledSeconds(await worker.scrape());
  const stalled = await until('three poll limits to pass', async () => {
    const scrape = await worker.scrape();
    expect(scrape.sum('process_resident_memory_bytes')).toBeLessThan(32 * MIB + 250e6);
    return polledSeconds(scrape) - stalledAt > 18 && scrape;
  });
  expect(stalled.sum('keylane_paused_partitions')).toBe(64);
  expect(stalled.sum('keylane_buffered_bytes')).toBeLessThan(17 * MIB);
  expect(stalled.sum('keylane_lag_records')).toBe(records);

  s.open('go');
  await s.caughtUp(200_000);
  expect((await worker.scrape()).sum('keylane_rebalances_total')).toBe(1);
  expect(await s.faults()).toEqual(noFaults());
});

test.runIf(LONG)(
  'each record runs once through a thousand pauses, while rebalances pause the partitions too',
  async () => {
    const s = await scenario({ partitions: 48, protocol: 'cooperative' });
    // librdkafka's own debug lines count the pauses.
    const env = { KEYLANE_BUFFER_BYTES: '768KiB', KEYLANE_LOG_LEVEL: 'debug', KAFKA_DEBUG: 'topic' };
    const pauses = () =>
      s.workers
        .flatMap(({ logs }) => logs)
        .reduce((sum, { msg }) => sum + Number(/Application resuming (\d+) partition/.exec(msg)?.[1] ?? 0), 0);
    const handle = (_, __, { isOpen, sleep }) => isOpen('hurry') || sleep(30);
    await s.produce(150_000, { keys: 5000, bytes: 100 });
    const stays = s.worker({ env, handle });
    await s.settled(stays);
    for (let rounds = 0; rounds < 3 || pauses() < 1000; rounds++) {
      expect(rounds).toBeLessThan(40);
      await s.produce(10_000, { keys: 5000, bytes: 100 });
      const visits = s.worker({ env, handle });
      await s.settled(stays, visits);
      // The backlog may have run out while it joined.
      await s.produce(10_000, { keys: 5000, bytes: 100 });
      await until('the visitor to work', () => s.events('finish', { member: visits.name }).length > 0);
      expect(await visits.stop()).toBe(0);
      await s.settled(stays);
    }
    s.open('hurry');
    await s.caughtUp();
    expect(await s.faults()).toEqual(noFaults());
  },
);

test('records that wait among many that finished pin no memory of theirs, and keep their bytes', async () => {
  const s = await scenario();
  // One in eight waits, so every stretch of the addon's store has a survivor. All of it would be 140 MB.
  const make = (i) => ({ key: i % 8 === 0 ? 'stuck' : `k${i}`, value: Buffer.alloc(i % 8 === 0 ? 50 : 8000, `${i},`) });
  await s.produce(20_000, { make });
  const worker = s.worker({
    env: { KEYLANE_BUFFER_BYTES: '8MiB' },
    handle: async ({ offset, value }, _, { gate, note }) => {
      if (offset % 8 === 0) await gate('go');
      if (!value.equals(Buffer.alloc(value.length, `${offset},`))) note(offset);
    },
  });
  const resident = async () => (await worker.scrape()).sum('process_resident_memory_bytes');
  await until('the first to finish', () => s.events('finish').length > 0);
  const before = await resident();
  await until('all the others to finish', () => s.events('finish').length === 17_500);
  expect((await resident()) - before).toBeLessThan(100e6);
  s.open('go');
  await s.caughtUp();
  expect(s.notes()).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
});

test('a backlog that fills its queue does not wait for the fetches of an idle partition', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(6000, { bytes: 1000, make: () => ({ partition: 0 }) });
  // Each fetch fills the queue, so one such wait for each would take several minutes.
  s.worker({ env: { KEYLANE_BUFFER_BYTES: '4MiB', KAFKA_FETCH_WAIT_MAX_MS: '5000' } });
  await until('the backlog to finish', () => s.events('finish').length === 6000, 90_000);
  expect(await s.faults()).toEqual(noFaults());
});
