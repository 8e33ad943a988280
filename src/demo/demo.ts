import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import logUpdate from 'log-update';
import { checkHistory, wholeLogs } from '../harness/checker.js';
import { HistoryFile } from '../harness/history.js';
import { recorderEnv } from '../harness/recorder.js';
import { Traffic } from '../harness/traffic.js';
import { until } from '../harness/until.js';
import { WorkerHandle } from '../harness/worker-handle.js';
import { Cluster, type NewRecord } from '../kafka/cluster.js';
import { partitionsOf } from '../protocol/partitions.js';
import type { Order } from './handler.js';

const TOPIC = 'orders';
const GROUP = 'demo';
const PARTITIONS = partitionsOf(TOPIC, 6);
const PER_SECOND = 5000;
const SECONDS = 15;
const CUSTOMERS = 2000;
/** In these seconds the warehouse is slow, so that backpressure shows. */
const SLOW = { from: 5, to: 6 };

function order(index: number): NewRecord {
  const second = index / PER_SECOND;
  const customer = `customer-${Math.floor(Math.random() * CUSTOMERS)}`;
  const waitMs = second >= SLOW.from && second < SLOW.to ? 400 : 5 + Math.floor(Math.random() * 10);
  const value: Order = { customer, items: 1 + (index % 5), waitMs };
  return { topic: TOPIC, key: customer, value: JSON.stringify(value) };
}

/** Runs the real worker on librdkafka's mock cluster. True when every check held. */
export async function runDemo(): Promise<boolean> {
  const dir = mkdtempSync(join(tmpdir(), 'keylane-demo-'));
  process.on('exit', () => rmSync(dir, { recursive: true, force: true })).on('SIGINT', () => process.exit(130));
  const host = new Cluster({});
  const servers = host.startMock(TOPIC, PARTITIONS.length);
  const cluster = new Cluster({ 'bootstrap.servers': servers });
  const history = new HistoryFile(join(dir, 'history'));
  const worker = new WorkerHandle({
    KAFKA_BOOTSTRAP_SERVERS: servers,
    KAFKA_GROUP_ID: GROUP,
    KEYLANE_TOPICS: TOPIC,
    KEYLANE_HANDLER: createRequire(import.meta.url).resolve('./handler.js'),
    KEYLANE_CONCURRENCY: '500',
    KEYLANE_BUFFER_BYTES: '8MiB',
    ...recorderEnv(history, 'worker'),
  });
  try {
    console.log(
      `Keylane demo: ${count(PER_SECOND)} orders a second from ${count(CUSTOMERS)} customers, on ${PARTITIONS.length} partitions of an embedded broker.\n` +
        `Each takes about 10 ms, so one at a time in each partition would manage ${PARTITIONS.length * 100} a second.\n` +
        `After ${SLOW.from} s the warehouse turns slow for a while: partitions are held, and polling goes on.\n`,
    );
    await until('the worker to join', async () => (await worker.get('/readyz')).ok);
    const traffic = new Traffic(cluster, PER_SECOND, PER_SECOND * SECONDS, order);
    await showProgress(worker, PER_SECOND * SECONDS);
    await traffic.stop();
    const status = await worker.stop();

    const ends = await cluster.offsets(PARTITIONS);
    const commits = await cluster.committed(GROUP, PARTITIONS);
    const faults = checkHistory(history.read(), wholeLogs(PARTITIONS, ends));
    const atEnd = commits.filter(({ offset }, i) => offset === ends[i]).length;
    const disorder = faults.reordered.length + faults.overlapping.length;
    const checks: [boolean, string][] = [
      [
        faults.lost.length + faults.repeated.length === 0,
        `none lost: of ${count(traffic.sent)} orders, ${faults.lost.length} lost and ${faults.repeated.length} repeated`,
      ],
      [disorder === 0, `keys in order: ${faults.reordered.length} reordered, ${faults.overlapping.length} overlapping`],
      [atEnd === PARTITIONS.length, `commit at the log end: on ${atEnd} of ${PARTITIONS.length} partitions`],
      [status === 0, `clean stop: exit status ${status}`],
    ];
    console.log(`\n${checks.map(([held, text]) => `${held ? 'ok    ' : 'FAILED'} ${text}`).join('\n')}`);
    return checks.every(([held]) => held);
  } finally {
    await worker.stop('SIGKILL');
    cluster.close();
    host.close();
  }
}

async function showProgress(worker: WorkerHandle, total: number): Promise<void> {
  const show = process.stdout.isTTY ? logUpdate : console.log;
  const beganAtMs = performance.now();
  for (let done = 0, atMs = beganAtMs; done < total && atMs - beganAtMs < 4000 * SECONDS;) {
    await sleep(1000);
    const scrape = await worker.scrape();
    const nowDone = scrape.sum('keylane_records_total');
    const rate = ((nowDone - done) * 1000) / (performance.now() - atMs);
    [done, atMs] = [nowDone, performance.now()];
    show(
      [
        `${String(Math.round((atMs - beganAtMs) / 1000)).padStart(2)} s`,
        `done ${count(done).padStart(6)}`,
        `rate ${count(rate).padStart(6)}/s`,
        `lag ${count(scrape.sum('keylane_lag_records')).padStart(6)}`,
        `held partitions ${scrape.sum('keylane_paused_partitions')}`,
        `poll interval p99 ≤ ${1000 * scrape.quantileBound('keylane_poll_interval_seconds', 0.99)} ms`,
      ].join('   '),
    );
  }
  logUpdate.done();
}

function count(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}
