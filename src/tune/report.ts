import bytes from 'bytes';
import { table } from '../harness/table.js';
import { bestOf, recommend, type Setting, type Trial } from './search.js';
import { bottleneckOf, millis, whole } from './verdict.js';

const MIB = 1024 * 1024;

/** Exact, and in a form that the settings read. */
function sizeOf(sizeBytes: number): string {
  return sizeBytes % MIB === 0 ? `${sizeBytes / MIB}MiB` : String(sizeBytes);
}

export function envOf({ threads, concurrency, bufferBytes }: Setting): Record<string, string> {
  return {
    KEYLANE_WORKERS: String(threads),
    KEYLANE_CONCURRENCY: String(concurrency),
    KEYLANE_BUFFER_BYTES: sizeOf(bufferBytes),
  };
}

export function describeSetting({ threads, concurrency, bufferBytes }: Setting): string {
  return `threads ${threads}, concurrency ${concurrency}, buffer ${sizeOf(bufferBytes)}`;
}

export function describeTrials(trials: readonly Trial[], cores: number): string {
  const best = bestOf(trials);
  const chosen = recommend(trials);
  const capped = trials.some(({ sustained, perSecond }) => sustained < perSecond);
  const head = ['threads', 'concurrency', 'buffer', 'records/s', ...(capped ? ['with the\nhot key'] : [])];
  const rows = [...trials]
    .sort((a, b) => a.concurrency - b.concurrency || a.threads - b.threads || a.bufferBytes - b.bufferBytes)
    .map((trial) => [
      String(trial.threads),
      String(trial.concurrency),
      sizeOf(trial.bufferBytes),
      whole(trial.perSecond),
      ...(capped ? [whole(trial.sustained)] : []),
      millis(trial.meanMs),
      Number.isFinite(trial.p99Ms) ? `≤ ${millis(trial.p99Ms)}` : 'minutes',
      trial.cpuCores.toFixed(1),
      bytes.format(trial.residentBytes, { decimalPlaces: 0 }) ?? '',
      [trial === chosen && 'chosen', trial === best && 'best', trial.short && 'short'].filter(Boolean).join(', '),
    ]);
  const { name, reason } = bottleneckOf(trials, cores);
  const notes = [
    trials.some(({ short }) => short) &&
      'Short: the backlog ran out, and only the time before that counts. Those figures are less steady.',
    trials.some(({ retries }) => retries > 0) && 'Some records failed and were retried, which lowers the figures.',
    trials.some(({ skipped }) => skipped > 0) &&
      'Some records were dead letters or duplicates, which may finish faster than real work does.',
  ];
  return [
    table([...head, 'handler\nmean', 'handler\np99', 'cores', 'memory', ''], rows),
    ...notes.filter(Boolean),
    `Bottleneck: ${name}. ${reason}`,
    '',
    `# The smallest settings within 5% of the best: ${whole(chosen.sustained)} records a second`,
    ...Object.entries(envOf(chosen)).map(([variable, value]) => `${variable}=${value}`),
  ].join('\n');
}
