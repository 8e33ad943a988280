import { expect, test } from 'vitest';
import { mapOf } from '../../support/gap-maps.js';
import {
  commitFromOutside,
  covers,
  finishedBy,
  holding,
  HOLDING_ENV,
  PROTOCOL_ENV,
  range,
  reaches,
  verdict,
} from '../../support/ownership.js';
import { LONG, noFaults, scenario, until } from '../../support/scenario.js';

test("a paused partition that comes back goes on from the other member's commit", async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(6000, { keys: 2, bytes: 500, make: (i) => ({ partition: i % 2 }) });
  // Under this ordering nothing is parked, so the partitions stay paused.
  const paused = { KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_ORDERING: 'partition' };
  const env = { ...PROTOCOL_ENV.cooperative, ...HOLDING_ENV, ...paused };
  const a = s.worker({ env, handle: holding, args: { every: 1, from: 10, retryMs: 100 } });
  await reaches(a, 'keylane_paused_partitions', (paused) => paused === 2);

  const b = s.worker({ env, handle: holding, args: { every: 1, from: 2000 } });
  await s.settled(a, b);
  const [moved] = s.owned(b);
  await until("the other member's commit", async () => (await s.committed())[moved] === 2000);
  expect(await b.stop()).toBe(0);
  await s.settled(a);
  s.open('release');

  expect(await verdict(s)).toEqual(noFaults());
  expect(finishedBy(s, a, { partition: moved })).toEqual([...range(0, 10), ...range(2000, 3000)]);
});

test.runIf(LONG)('scattered gaps over 100,000 offsets are committed, and the next owner runs only them', async () => {
  const s = await scenario();
  await s.produce(100_000, { keys: 100_000, bytes: 1 });
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 251 } });
  const gaps = range(0, 100_000).filter((offset) => offset % 251 === 0);
  await until('a commit that covers the last record', async () => covers((await s.commits())[0], 99_999));
  await reaches(first, 'keylane_backlog_records', (backlog) => backlog === gaps.length);
  expect(await first.stop()).toBe(0);
  expect(await s.committed()).toEqual([0]);

  const second = s.worker();
  expect(await verdict(s)).toEqual(noFaults());
  expect(finishedBy(s, second)).toEqual(gaps);
});

test('when the gaps outgrow the map, newer records wait, and a hand-over still repeats nothing', async () => {
  const s = await scenario();
  await s.produce(30_000, { keys: 30_000, bytes: 1 });
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 10 } });
  await until('a map near its limit', async () => (await s.commits())[0].metadata.length > 4000);
  expect(await first.stop()).toBe(0);
  expect(finishedBy(s, first).at(-1)).toBeLessThan(25_000);

  s.worker();
  expect(await verdict(s)).toEqual(noFaults());
});

test('a wide gap map passes through an owner that never reads that far, and the third repeats nothing', async () => {
  const s = await scenario();
  const gaps = range(0, 10_000).filter((offset) => offset % 25 === 0);
  const large = Buffer.alloc(10_000);
  await s.produce(10_000, { keys: 10_000, make: (i) => (i % 25 === 0 ? { value: large } : {}) });
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 25 } });
  await reaches(first, 'keylane_records_total', (records) => records === 10_000 - gaps.length);
  expect(await first.stop()).toBe(0);

  // Its buffer has room for a small part of the gaps.
  const env = { ...HOLDING_ENV, KEYLANE_BUFFER_BYTES: '1MiB' };
  const second = s.worker({ env, handle: holding, args: { every: 25, from: 100 } });
  await until('the commit point to move', async () => (await s.committed())[0] === 100);
  expect((await second.scrape()).sum('keylane_records_total', { outcome: 'finished_earlier' })).toBeLessThan(5000);
  expect(await second.stop()).toBe(0);

  const third = s.worker();
  expect(await verdict(s)).toEqual(noFaults());
  expect(finishedBy(s, third)).toEqual(gaps.slice(4));
});

test('metadata that cannot be trusted gets one warning, and a replay from the plain offset', async () => {
  const good = mapOf(5, [[6, 15]]);
  const cases = [
    ['{"written":"elsewhere"}', 'another client wrote it'],
    [good.slice(0, -3), 'it is damaged'],
    [good.replace('kl3', 'kl4'), 'format version 4'],
    [`kl1:5:b${'_'.repeat(4080)}:00000000`, 'it is damaged'],
    [mapOf(4, [[6, 15]]), 'written for offset 4'],
    [mapOf(5, [[6, 2 ** 50]]), 'beyond the end of the log'],
  ];
  const s = await scenario({ partitions: cases.length });
  await s.produce(20 * cases.length, { make: (i) => ({ partition: i % cases.length }) });
  await commitFromOutside(
    s,
    cases.map(([metadata], partition) => ({ partition, offset: 5, metadata })),
  );
  const worker = s.worker();
  await s.caughtUp();

  expect(worker.events('gap-map-ignored').sort((a, b) => a.partition - b.partition)).toMatchObject(
    cases.map(([, reason], partition) => ({ partition, offset: 5, level: 40, msg: expect.stringContaining(reason) })),
  );
  expect(s.events('start')).toHaveLength(15 * cases.length);
  // The commits that the test planted are not the worker's.
  const faults = await s.faults(s.partitions.map((each) => ({ ...each, offsets: range(5, 20) })));
  expect(faults.prematureCommits.filter((fault) => !fault.includes(':5 at 5 '))).toEqual([]);
  expect({ ...faults, prematureCommits: [] }).toEqual(noFaults());
});
