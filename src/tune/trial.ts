import { setTimeout as sleep } from 'node:timers/promises';
import type { Env } from '../config/environment.js';
import { DURATION_BOUNDS_SECONDS } from '../core/group/index.js';
import { complaintOf, throwIfRefused } from '../harness/complaints.js';
import { WorkerHandle, type Scrape } from '../harness/worker-handle.js';
import { hasRunOut, sum, type Sample } from './measure.js';

const SCRAPE_MS = 200;
/** For a worker to start, join and finish one record. */
const FIRST_RECORD_MS = 90_000;
const HOPELESS = ['authentication', 'tls', 'authorization', 'missing_topic'];

function sampleOf(scrape: Scrape, atMs: number): Sample {
  const records = (outcome: string): number => scrape.sum('keylane_records_total', { outcome });
  const busy = scrape.values('keylane_worker_busy_ratio');
  const skipped = records('dead_lettered') + records('duplicate');
  return {
    atMs,
    skipped,
    finished: records('processed') + skipped,
    backlogs: scrape.values('keylane_backlog_records'),
    attempts: scrape.sum('keylane_handler_duration_seconds_count'),
    attemptSeconds: scrape.sum('keylane_handler_duration_seconds_sum'),
    attemptsWithin: DURATION_BOUNDS_SECONDS.map((le) => scrape.sum('keylane_handler_duration_seconds_bucket', { le })),
    retries: scrape.sum('keylane_retries_total'),
    cpuSeconds: scrape.sum('process_cpu_seconds_total'),
    residentBytes: scrape.sum('process_resident_memory_bytes'),
    busyRatio: sum(busy) / busy.length,
    bufferedRecords: scrape.sum('keylane_buffered_records'),
  };
}

/** Runs one real worker, and scrapes it from its first finished record for `forMs`, or until its backlog has run out. */
export async function sampleWorker(
  env: Env,
  concurrency: number,
  forMs: number,
  signal: AbortSignal,
): Promise<Sample[]> {
  signal.throwIfAborted();
  const worker = new WorkerHandle(env);
  const deadline = performance.now() + FIRST_RECORD_MS;
  const samples: Sample[] = [];
  try {
    for (;;) {
      await sleep(SCRAPE_MS, undefined, { signal });
      throwIfRefused(worker, HOPELESS);
      if (worker.status !== undefined) throw new Error(`the worker exited with ${worker.status}${complaintOf(worker)}`);
      if (samples.length === 0 && performance.now() > deadline)
        throw new Error(`no record finished in ${FIRST_RECORD_MS / 1000}s${complaintOf(worker)}`);
      // A scrape fails when the worker is on its way out, which the next turn reports.
      const scrape = worker.events('started').length > 0 && (await worker.scrape().catch(() => undefined));
      if (!scrape) continue;
      const sample = sampleOf(scrape, performance.now());
      const { backlogs, finished } = sample;
      if (backlogs.length === 0 || backlogs.length < scrape.sum('keylane_assigned_partitions')) continue;
      if (finished === 0 && sum(backlogs) > 0) continue;
      samples.push(sample);
      if (sample.atMs - samples[0].atMs >= forMs || hasRunOut(sample, samples[0], concurrency)) return samples;
    }
  } finally {
    // It must leave its group, and the user's handler must get its teardown.
    await worker.stop();
  }
}
