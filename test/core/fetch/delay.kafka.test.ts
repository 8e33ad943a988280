import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { decodeGapMap } from '../../../src/core/group/index.js';
import { jsonOf, keylane } from '../../support/oncall.js';
import { KEPT, noFaults, scenario, until } from '../../support/scenario.js';
import { explained, statusOf } from '../../support/status.js';

const HOUR_MS = 3_600_000;
const handle = ({ offset, timestamp }, _, { note }) => note({ offset, timestamp, atMs: Date.now() });

test('no record starts before its time, through a restart, a kill and a second member', async () => {
  const s = await scenario({ partitions: 4, protocol: 'cooperative' });
  const start = () => s.worker({ handle, env: { KEYLANE_DELAY: '3s' } });
  const more = async () => {
    const before = s.notes().length;
    await until('more records', () => s.notes().length >= before + 100);
  };
  const traffic = s.traffic(100);
  const first = start();
  await more();
  expect(await first.stop()).toBe(0);
  const pair = [start(), start()];
  await s.settled(...pair);
  await more();
  expect(await s.faults([])).toEqual(noFaults());
  await pair[0].stop('SIGKILL');
  await more();
  await traffic.stop();
  await s.caughtUp();
  expect(s.notes().filter(({ timestamp, atMs }) => atMs < timestamp + 3000)).toEqual([]);
  expect({ ...(await s.faults()), repeated: [] }).toEqual(noFaults());
});

test('what is not due is lag, but no backlog, stall or old record, and stays in Kafka', async () => {
  const s = await scenario({ partitions: 2, config: KEPT });
  const stamp = (timestamp) => ({ bytes: 200, make: (i) => ({ partition: i % 2, timestamp }) });
  const nowMs = Date.now();
  await s.produce(100, stamp(nowMs - 2 * HOUR_MS));
  await s.produce(20_000, stamp(nowMs));
  const worker = s.worker({ handle, env: { KEYLANE_DELAY: '1h', KEYLANE_BUFFER_BYTES: '1MiB' } });
  // A wait that the stall watch had counted would be shown by now.
  const status = await explained(worker, 'delay', ({ history }) => history.filter(({ lag }) => lag === 20_000)[5]);
  expect(status).toMatchObject({ lag: 20_000, backlog: 0, running: 0, waits: [], routes: [{ delayMs: HOUR_MS }] });
  expect(status.sentence).toContain('of 1 h holds 20,000 records');
  expect(status.bufferedBytes).toBeLessThan(0.3 * 2 ** 20);
  expect(status.partitions[0]).toMatchObject({ delayed: 10_000, blocker: { offset: 50, waitReason: 'delay' } });
  const scraped = await worker.scrape();
  expect([scraped.sum('keylane_delayed_records'), scraped.sum('keylane_backlog_records')]).toEqual([20_000, 0]);
  expect(scraped.sum('keylane_oldest_unfinished_timestamp_seconds', { partition: '0' })).toBe((nowMs + HOUR_MS) / 1000);
  expect(await worker.stop()).toBe(0);
  expect([s.notes().length, await s.committed()]).toEqual([100, [50, 50]]);
  const group = await jsonOf(s, 'group');
  expect(group).toMatchObject({ lag: 20_000, backlog: 0, partitions: [{ delayed: 10_000 }, { delayed: 10_000 }] });
});

test('a worker that is far behind counts only what is due as its backlog', async () => {
  const s = await scenario({ config: KEPT });
  await s.produce(5000, { bytes: 200, make: () => ({ timestamp: Date.now() - 2 * HOUR_MS }) });
  await s.produce(3000);
  const env = { KEYLANE_DELAY: '1h', KEYLANE_BUFFER_BYTES: '256KiB', KEYLANE_CONCURRENCY: '1' };
  const worker = s.worker({ env, handle: (_, __, { gate }) => gate('go') });
  await until('the backlog', async () => (await statusOf(worker)).backlog === 5000);
  expect((await statusOf(worker)).partitions).toMatchObject([{ lag: 8000, delayed: 3000 }]);
});

test('timestamps in the future or out of order wait one delay in all, and not one each', async () => {
  const s = await scenario({ config: KEPT });
  const fromMs = Date.now();
  // The most that a broker takes by default is an hour ahead.
  await s.produce(3000, { bytes: 200, make: (i) => ({ timestamp: i % 3 === 2 ? 1000 : fromMs + HOUR_MS / 2 }) });
  s.worker({ handle, env: { KEYLANE_DELAY: '4s', KEYLANE_BUFFER_BYTES: '16KiB' } });
  // They take more than a hundred dequeues, and the wait ends long before as many delays.
  await s.caughtUp();
  expect(s.notes()).toHaveLength(3000);
  expect(Math.min(...s.notes().map(({ atMs }) => atMs))).toBeGreaterThanOrEqual(fromMs + 4000);
});

test('a restart does not begin the wait of a record from the future anew', async () => {
  const s = await scenario();
  await s.produce(1, { make: () => ({ timestamp: Date.now() + HOUR_MS / 2 }) });
  const start = () => s.worker({ handle, env: { KEYLANE_DELAY: '10m' } });
  const dueAtMs = async (worker) => {
    const { timestampMs, partitions } = await explained(worker, 'delay');
    return timestampMs + partitions[0].dueInMs;
  };
  const first = start();
  await dueAtMs(first);
  expect(await first.stop()).toBe(0);
  const [{ offset, metadata }] = await s.commits();
  const { sighting } = decodeGapMap(offset, metadata).delay;
  const restartedAtMs = Date.now();
  expect(sighting.below).toBe(1);
  expect(sighting.atMs).toBeLessThan(restartedAtMs);
  expect(await dueAtMs(start())).toBeLessThan(restartedAtMs + 600_000);
});

test('a timestamp that was in the future counts as such after it has passed', async () => {
  const s = await scenario();
  const timestamp = Date.now() + 15_000;
  await s.produce(1, { make: () => ({ timestamp }) });
  const start = () => s.worker({ env: { KEYLANE_DELAY: '10m' } });
  const first = start();
  const seenByMs = (await explained(first, 'delay')).timestampMs;
  expect(await first.stop()).toBe(0);
  await until('the timestamp to pass', () => Date.now() > timestamp);
  const { timestampMs, partitions } = await explained(start(), 'delay');
  expect(timestampMs + partitions[0].dueInMs - 600_000).toBeLessThan(
    (seenByMs + Math.max(timestamp, seenByMs + 2000)) / 2,
  );
});

test('a finished record from the future does not hide what is overdue', async () => {
  const s = await scenario({ config: KEPT });
  await s.produce(1, { make: () => ({ timestamp: Date.now() + HOUR_MS / 2 }) });
  await s.produce(5000, { bytes: 200, make: () => ({ timestamp: 1000 }) });
  const env = { KEYLANE_DELAY: '100ms', KEYLANE_BUFFER_BYTES: '256KiB', KEYLANE_CONCURRENCY: '1' };
  const worker = s.worker({ env, handle: ({ offset }, _, { gate }) => (offset > 0 ? gate('go') : undefined) });
  await until(
    'several looks at the log',
    async () => (await statusOf(worker)).history.filter(({ lag }) => lag === 5000)[5],
  );
  expect([(await statusOf(worker)).backlog, (await jsonOf(s, 'group')).backlog]).toEqual([5000, 5000]);
});

test('a stuck key is parked and catches up, while the records that are not due fill their share', async () => {
  const s = await scenario({ config: KEPT });
  const old = Date.now() - 2 * HOUR_MS;
  await s.produce(4000, { bytes: 200, make: (i) => ({ key: i % 2 ? 'stuck' : `k${i}`, timestamp: old }) });
  await s.produce(4000, { bytes: 200 });
  const worker = s.worker({
    env: { KEYLANE_DELAY: '1h', KEYLANE_BUFFER_BYTES: '512KiB', KEYLANE_RETRY_BACKOFF_MAX: '200ms' },
    handle: ({ key }, _, { isOpen }) => {
      if (String(key) === 'stuck' && !isOpen('mended')) throw new Error('down');
    },
  });
  await until('the other keys', () => s.events('finish').length === 2000);
  await explained(worker, 'parked_keys');
  s.open('mended');
  await until('the parked key', async () => (await s.committed())[0] === 4000);
  expect(s.events('finish')).toHaveLength(4000);
});

test('a delay near the retention is warned of everywhere, and one beyond it fails the check', async () => {
  const s = await scenario({ config: { 'retention.ms': String(HOUR_MS) } });
  const worker = s.worker({ env: { KEYLANE_DELAY: '45m' } });
  await until('the warning', () => worker.events('delay-near-retention').length > 0);
  expect((await statusOf(worker)).waits).toMatchObject([{ what: 'retention' }]);
  expect((await worker.scrape()).sum('keylane_delay_retention_ratio')).toBe(0.75);
  const KEYLANE_HANDLER = join(s.dir, 'empty.mjs');
  writeFileSync(KEYLANE_HANDLER, 'export default () => {};');
  const check = (KEYLANE_DELAY) => keylane(s, 'check', { KEYLANE_HANDLER, KEYLANE_DELAY });
  const [near, beyond] = [await check('45m'), await check('2h')];
  expect([near.status, beyond.status]).toEqual([0, 1]);
  expect(near.stdout).toContain('little time is left');
  expect(beyond.stdout).toContain('can delete them before they are due');
});
