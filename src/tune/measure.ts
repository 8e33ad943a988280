/** Turns the scrapes of one trial into its figures. */
import { DURATION_BOUNDS_SECONDS } from '../core/group/index.js';

/** One scrape. Counts are since the worker's start. */
export interface Sample {
  atMs: number;
  finished: number;
  /** Records left to do, by partition. */
  backlogs: number[];
  attempts: number;
  attemptSeconds: number;
  /** Attempts that took up to each of the histogram's bounds. */
  attemptsWithin: number[];
  retries: number;
  /** Finished with no work done: dead letters and duplicates. */
  skipped: number;
  cpuSeconds: number;
  residentBytes: number;
  /** The mean over the threads. */
  busyRatio: number;
  bufferedRecords: number;
}

export interface Measurement {
  perSecond: number;
  /** Of the handler. */
  meanMs: number;
  /** The bound of the bucket that holds the 99th percentile. */
  p99Ms: number;
  /** How many records ran at once, on average. */
  running: number;
  cpuCores: number;
  busyRatio: number;
  residentBytes: number;
  bufferedRecords: number;
  retries: number;
  skipped: number;
  measuredMs: number;
  /** The backlog ran out, so less time was measured than was asked for. */
  short: boolean;
}

const SHORTEST_MS = 500;

export const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

/**
 * Whether too little is left to keep a worker busy: its slots cannot be refilled, or half of the partitions that
 * mattered are empty. From then on the rate says nothing about the settings.
 */
export function hasRunOut(sample: Sample, first: Sample, concurrency: number): boolean {
  const meanBacklog = sum(first.backlogs) / first.backlogs.length;
  const large = sample.backlogs.filter((_, i) => first.backlogs[i] >= meanBacklog / 2);
  return sum(sample.backlogs) < 2 * concurrency || 2 * large.filter((left) => left > 0).length <= large.length;
}

/** `samples` begin when the first record has finished. Undefined when the backlog ran out too soon for any figure. */
export function measure(samples: readonly Sample[], concurrency: number, warmUpMs: number): Measurement | undefined {
  const outAt = samples.findIndex((sample) => hasRunOut(sample, samples[0], concurrency));
  const fed = outAt < 0 ? samples : samples.slice(0, outAt);
  if (fed.length < 2) return undefined;
  const last = fed[fed.length - 1];
  const fromMs = fed[0].atMs + Math.min(warmUpMs, (last.atMs - fed[0].atMs) / 3);
  const window = fed.slice(fed.findLastIndex(({ atMs }) => atMs <= fromMs));
  const first = window[0];
  const measuredMs = last.atMs - first.atMs;
  if (outAt >= 0 && measuredMs < SHORTEST_MS) return undefined;

  const attempts = last.attempts - first.attempts;
  const attemptMs = 1000 * (last.attemptSeconds - first.attemptSeconds);
  const p99 = last.attemptsWithin.findIndex((within, i) => within - first.attemptsWithin[i] >= 0.99 * attempts);
  return {
    perSecond: 1000 * slopeOf(window),
    meanMs: attempts > 0 ? attemptMs / attempts : 0,
    p99Ms: p99 < 0 ? Infinity : 1000 * DURATION_BOUNDS_SECONDS[p99],
    running: attemptMs / measuredMs,
    cpuCores: (1000 * (last.cpuSeconds - first.cpuSeconds)) / measuredMs,
    // The gauge looks back over seconds, so only its last value is free of the start.
    busyRatio: last.busyRatio,
    residentBytes: Math.max(...window.map(({ residentBytes }) => residentBytes)),
    bufferedRecords: sum(window.map(({ bufferedRecords }) => bufferedRecords)) / window.length,
    retries: last.retries,
    skipped: last.skipped,
    measuredMs,
    short: outAt >= 0,
  };
}

/** By least squares. Slow handlers finish in waves, which would sway a rate taken from the two ends alone. */
function slopeOf(samples: readonly Sample[]): number {
  const middleMs = sum(samples.map(({ atMs }) => atMs)) / samples.length;
  const moment = sum(samples.map(({ atMs, finished }) => (atMs - middleMs) * (finished - samples[0].finished)));
  return moment / sum(samples.map(({ atMs }) => (atMs - middleMs) ** 2));
}
