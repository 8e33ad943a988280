/** The service scenarios: their sizes at a scale of 1, and how their figures are laid out. */
import type { Section } from '../report.js';

export const SERVICES = ['cdc', 'idempotent', 'single', 'bad', 'kills', 'latency', 'rate', 'auto', 'parking'] as const;
export type ServiceName = (typeof SERVICES)[number];

export const CDC = { records: 300_000, partitions: 12, recordsPerKey: 5, connections: 12 };
/** A transaction for each record is slower, so it gets this share of the records. */
export const SINGLE_SHARE = 0.2;
export const BAD = { oneIn: 10_000, maxAttempts: 3, backoffMs: 200 };
export const KILLS = 20;
export const LATENCY = { perSecond: 5, seconds: 40, batchWaitMs: 10 };
export const RATE = { perSecond: 1000, members: 3, windowSeconds: 5, calmSeconds: 10 };
export const AUTO = { capacities: [50, 400, 50], serviceMs: 100, phaseSeconds: 30, windowSeconds: 5 };
export const PARKING = { healthy: 1e6, stuck: 1e6, healthyKeys: 10_000, stuckKeys: 100, valueBytes: 100, times: 10 };

/** Fewer than the capacity leave it idle. A few more hide the consumer's own delay, and many more only queue. */
export function fixedSettingsFor(capacity: number): number[] {
  return [1, 1.1, 1.5].map((factor) => Math.round(factor * capacity));
}

export const fixedRow = (capacity: number, concurrency: number): string => `fixed-${concurrency}-of-${capacity}`;
export const autoRow = (phase: number): string => `auto-${phase + 1}`;

export const SECTIONS: Section[] = [
  {
    title: 'Change data capture into PostgreSQL',
    note: `With bad records, \`KEYLANE_MAX_ATTEMPTS=${BAD.maxAttempts}\` and \`KEYLANE_RETRY_BACKOFF=${BAD.backoffMs}ms\`. CPU and memory leave PostgreSQL out.`,
    rows: [
      { name: 'cdc', title: 'CDC' },
      { name: 'idempotent', title: 'CDC with idempotentBatch' },
      { name: 'single', title: 'CDC with idempotent, a record at a time' },
      { name: 'bad', title: `CDC, one record in ${BAD.oneIn.toLocaleString('en-US')} bad` },
    ],
    metrics: ['recordsPerSecond', 'cpuMicrosPerRecord', 'peakMiB', 'records', 'wrongRows', 'deadLetters'],
  },
  {
    title: 'Kills',
    note: 'One run.',
    rows: [{ name: 'kills', title: 'CDC and counters with idempotentBatch, killed' }],
    metrics: ['kills', 'records', 'repeatsSkipped', 'wrongRows'],
  },
  {
    title: 'Latency from produce to the batch',
    note: `One run, with a batch wait of ${LATENCY.batchWaitMs} ms.`,
    rows: [{ name: 'latency', title: `${LATENCY.perSecond} records a second into a batch handler` }],
    metrics: ['latencyP50Ms', 'latencyP99Ms', 'peakMiB', 'records'],
  },
  {
    title: "The group's rate limit",
    note: 'One run.',
    rows: [{ name: 'rate', title: `${RATE.perSecond}/s for a group of ${RATE.members}, rolling restart` }],
    metrics: ['recordsPerSecond', 'largestWindow', 'smallestWindow', 'peakMiB', 'seconds'],
  },
  {
    title: 'Automatic concurrency',
    note: `One run of each, with a service time of ${AUTO.serviceMs} ms. The figures for \`auto\` are from the end of each phase.`,
    rows: [
      ...AUTO.capacities.map((capacity, phase) => ({
        name: autoRow(phase),
        title: `auto, capacity ${phase === 0 ? `${capacity} from the start` : `${AUTO.capacities[phase - 1]} to ${capacity}`}`,
      })),
      ...[...new Set(AUTO.capacities)].flatMap((capacity) =>
        fixedSettingsFor(capacity).map((concurrency) => ({
          name: fixedRow(capacity, concurrency),
          title: `Concurrency ${concurrency}, capacity ${capacity}`,
        })),
      ),
    ],
    metrics: ['recordsPerSecond', 'latencyMeanMs', 'latencyP99Ms', 'peakMiB', 'seconds'],
  },
  {
    title: 'Parking',
    note: 'Speed is that of the healthy keys. Seconds are from the recovery until all has run, backoffs included. The larger backlog runs once.',
    rows: [
      { name: 'unparked', title: 'Nothing stuck' },
      { name: 'parking', title: `${PARKING.stuckKeys} keys stuck` },
      { name: 'parking-10x', title: `${PARKING.times} × that backlog` },
    ],
    metrics: ['recordsPerSecond', 'peakMiB', 'parkedKeys', 'logReads', 'catchUpMiB', 'seconds', 'records'],
  },
];
