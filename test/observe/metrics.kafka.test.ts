import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { scenario, until } from '../support/scenario.js';

const PROM_CLIENT = pathToFileURL(createRequire(import.meta.url).resolve('prom-client')).href;

// Outside dashboards rely on these, so they are spelt out and not read from the catalogue.
const PUBLIC_SERIES = {
  histogram: `poll_interval_seconds poll_records rebalance_duration_seconds assignment_latency_seconds
    drain_duration_seconds handler_duration_seconds`,
  counter: `rebalances_total partition_changes_total group_events_total records_total retries_total commits_total
    worker_restarts_total worker_gc_seconds_total`,
  gauge: `last_poll_timestamp_seconds poll_interval_limit_seconds assigned_partitions group_generation lag_records
    backlog_records oldest_unfinished_timestamp_seconds outage running_records buffered_records buffered_bytes
    paused_partitions worker_heap_bytes worker_busy_ratio info`,
};

function scraped(worker, what, condition) {
  return until(what, async () => {
    const scrape = await worker.scrape();
    return condition(scrape) && scrape;
  });
}

test('every series is served, and counts what happened', async () => {
  const s = await scenario();
  const timestamp = Date.now() - 60_000;
  await s.produce(10, { make: (i) => ({ timestamp: timestamp + i }) });
  const worker = s.worker({
    env: { KEYLANE_DEAD_LETTER_TOPIC: await s.createTopic(`${s.topic}-dead`), KEYLANE_RELEASE: 'v"1\\' },
    handle: ({ offset }, { attempt }, { gate, PermanentError }) => {
      if (offset === 1) throw new PermanentError('bad');
      if (offset === 2 && attempt === 1) throw new Error('once');
      return offset === 4 && gate('never');
    },
  });
  const scrape = await scraped(
    worker,
    'all but one record',
    (m) => m.sum('keylane_records_total') === 9 && m.sum('keylane_commits_total', { result: 'ok' }) > 0,
  );
  for (const [type, names] of Object.entries(PUBLIC_SERIES)) {
    for (const name of names.split(/\s+/)) {
      expect(scrape.text).toContain(`# TYPE keylane_${name} ${type}\n`);
      expect(scrape.values(`keylane_${name}${type === 'histogram' ? '_count' : ''}`), name).not.toEqual([]);
    }
  }
  const { topic } = s;
  const expected = [
    ['records_total', { topic, outcome: 'processed' }, 8],
    ['records_total', { topic, outcome: 'dead_lettered' }, 1],
    ['records_total', { topic, outcome: 'finished_earlier' }, 0],
    ['records_total', { topic, outcome: 'duplicate' }, 0],
    ['retries_total', { topic }, 1],
    ['handler_duration_seconds_count', { topic }, 10],
    ['lag_records', { topic, partition: 0 }, 6],
    ['backlog_records', { topic, partition: 0 }, 1],
    ['oldest_unfinished_timestamp_seconds', { topic, partition: 0 }, (timestamp + 4) / 1000],
    ['running_records', {}, 1],
    ['buffered_records', {}, 1],
    ['paused_partitions', {}, 0],
    ['assigned_partitions', {}, 1],
    ['group_generation', {}, 1],
    ['rebalances_total', { trigger: 'startup' }, 1],
    ['rebalances_total', { trigger: 'max_poll' }, 0],
    ['partition_changes_total', { change: 'assigned' }, 1],
    ['group_events_total', { event: 'join' }, 1],
    ['group_events_total', { event: 'fenced' }, 0],
    ['worker_restarts_total', { cause: 'exit' }, 0],
    ['poll_interval_limit_seconds', {}, 300],
    ['poll_records_sum', {}, 10],
    ['info', { group: s.group, release: 'v\\"1\\\\', instance_id: '', protocol: 'cooperative' }, 1],
  ];
  expect(expected.map(([name, labels]) => [name, labels, ...scrape.values(`keylane_${name}`, labels)])).toEqual(
    expected,
  );
  expect(scrape.sum('process_resident_memory_bytes')).toBeGreaterThan(scrape.sum('keylane_worker_heap_bytes'));

  expect((await worker.get('/nothing')).status).toBe(404);
  expect((await fetch(`${await worker.url()}/status`, { method: 'POST' })).status).toBe(405);
});

test("a paused partition's lag follows its log, and its series leave with it", async () => {
  const s = await scenario({ partitions: 2, protocol: 'cooperative' });
  const fill = (count) => s.produce(count, { bytes: 1000, make: (i) => ({ partition: i % 2 }) });
  await fill(4000);
  const options = {
    env: { KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_DRAIN_TIMEOUT: '100ms', KEYLANE_ORDERING: 'partition' },
    handle: (_record, _, { gate }) => gate('never'),
  };
  const first = s.worker(options);
  const held = await scraped(
    first,
    'backpressure',
    (m) => m.sum('keylane_buffered_records') > 0 && m.sum('keylane_paused_partitions') === 2,
  );
  expect(held.values('keylane_lag_records')).toEqual([2000, 2000]);
  await fill(2000);
  // The backlog follows one request after the lag.
  const later = await scraped(first, 'the new log ends', (m) => m.sum('keylane_backlog_records') === 6000);
  expect(later.values('keylane_lag_records')).toEqual([3000, 3000]);
  expect(later.values('keylane_backlog_records')).toEqual([3000, 3000]);
  expect(later.sum('keylane_buffered_records')).toBeLessThan(1000);

  const second = s.worker(options);
  await s.settled(first, second);
  const [kept] = s.owned(first);
  const after = await scraped(first, 'the hand-over', (m) => m.sum('keylane_assigned_partitions') === 1);
  for (const name of ['lag_records', 'backlog_records', 'oldest_unfinished_timestamp_seconds']) {
    expect(after.values(`keylane_${name}`, { partition: kept })).toHaveLength(1);
    expect(after.values(`keylane_${name}`)).toHaveLength(1);
  }
  expect(after.values('keylane_partition_changes_total', { change: 'revoked' })).toEqual([1]);
  expect(after.values('keylane_drain_duration_seconds_count')).toEqual([1]);
});

test('a scrape answers while the only thread spins, and shows it busy', async () => {
  const s = await scenario();
  await s.produce(1);
  const worker = s.worker({
    handle: () => {
      for (;;);
    },
  });
  const scrape = await scraped(
    worker,
    'a busy thread',
    (m) => m.sum('keylane_worker_busy_ratio') > 0.99 && m.sum('keylane_running_records') === 1,
  );
  expect(scrape.values('keylane_lag_records')).toEqual([1]);
});

test("the handler's registry is summed over the threads, outlives them, and cannot break a scrape", async () => {
  const s = await scenario();
  const file = join(s.dir, 'counting.mjs');
  writeFileSync(
    file,
    `import { collectDefaultMetrics, Counter, Gauge, Histogram, register } from '${PROM_CLIENT}';
    collectDefaultMetrics();
    new Gauge({ name: 'keylane_outage', help: 'A clash.' }).set(7);
    new Gauge({ name: 'app_threads', help: 'Threads.' }).set(1);
    const orders = new Counter({ name: 'app_orders_total', help: 'Orders.', labelNames: ['kind'] });
    const sizes = new Histogram({ name: 'app_bytes', help: 'Sizes.', buckets: [10, 100] });
    export default {
      registry: register,
      setup: () => orders.inc({ kind: 'setup' }),
      handle(record, { attempt }) {
        if (record.key.toString() === 'die') return attempt === 1 && process.exit(1);
        orders.inc({ kind: 'record' });
        sizes.observe(record.value.length);
      },
    };`,
  );
  const worker = s.worker({ env: { KEYLANE_HANDLER: file, KEYLANE_WORKERS: '2' } });
  const records = (m) => m.sum('app_orders_total', { kind: 'record' });
  await s.produce(100);
  await scraped(worker, 'both threads to report', (m) => records(m) === 100 && m.sum('app_threads') === 2);

  await s.produce(1, { make: () => ({ key: 'die' }) });
  await scraped(worker, 'a new thread', (m) => m.sum('app_orders_total', { kind: 'setup' }) === 3);
  await s.caughtUp();
  await s.produce(50);
  const scrape = await scraped(worker, 'the rest to be counted', (m) => records(m) >= 150);
  expect(records(scrape)).toBe(150);
  expect(scrape.values('app_bytes_bucket')).toEqual([0, 150, 150]);
  expect(scrape.values('app_threads')).toEqual([2]);
  expect(scrape.values('keylane_worker_restarts_total', { cause: 'exit' })).toEqual([1]);
  expect(scrape.values('keylane_outage')).toEqual([0]);
  const families = scrape.text.match(/^# TYPE \S+/gm);
  expect(families).toEqual([...new Set(families)]);
  expect(worker.events('handler-metrics')).toMatchObject([{ msg: expect.stringContaining('keylane_outage') }]);
});
