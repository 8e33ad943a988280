/** The results as Markdown. */
import { labelOf, type Figures, type Metric, type Run, type Summary } from './results.js';
import { ROWS, type Load } from './rows.js';
import type { Spread } from './statistics.js';
import type { Unit, Verdict } from './targets.js';

export interface Results {
  command: string;
  machine: string;
  versions: Record<string, string>;
  rounds: number;
  scale: number;
  targets: Verdict[];
  summaries: Summary[];
  runs: Run[];
}

/** A table of figures. Every row that has a target is in one. */
export interface Section {
  title: string;
  note?: string;
  rows: readonly { name: string; title: string }[];
  metrics: Metric[];
}

const HEADINGS: Record<Metric, string> = {
  records: 'Records',
  seconds: 'Seconds',
  recordsPerSecond: 'Records/s',
  warmRecordsPerSecond: 'Second half, records/s',
  cpuMicrosPerRecord: 'CPU µs/record',
  mainThreadMicrosPerRecord: 'Main thread, µs/record',
  cpuPercent: 'CPU, % of a core',
  brokerCpuPercent: 'Broker, % of all CPU',
  peakMiB: 'Peak MiB',
  latencyP50Ms: 'Median latency, ms',
  latencyP99Ms: 'p99 latency, ms',
  pollIntervalP99Ms: 'p99 poll interval at most, ms',
  latencyMeanMs: 'Mean latency, ms',
  wrongRows: 'Wrong rows',
  deadLetters: 'Dead letters',
  wrongDeadLetters: 'Wrong dead letters',
  kills: 'Kills',
  repeatsSkipped: 'Repeats skipped',
  largestWindow: 'Largest 5 s window',
  smallestWindow: 'Smallest 5 s window',
  parkedKeys: 'Parked keys',
  logReads: 'More reads of the log',
  catchUpMiB: 'Peak MiB, catching up',
  unfinished: 'Unfinished',
  wrongKeys: 'Wrong keys',
  crashes: 'Crashes',
  early: 'Early',
  idleMiB: 'Idle MiB',
  urgentPercent: 'Urgent, % of the limit',
  bulkPercent: 'Bulk, %',
};

const rowsOf = (...loads: Load['kind'][]): Section['rows'] => ROWS.filter(({ load }) => loads.includes(load.kind));

const ROW_SECTIONS: Section[] = [
  {
    title: 'Throughput',
    rows: rowsOf('backlog'),
    metrics: [
      'recordsPerSecond',
      'warmRecordsPerSecond',
      'cpuMicrosPerRecord',
      'mainThreadMicrosPerRecord',
      'peakMiB',
      'brokerCpuPercent',
      'records',
      'seconds',
    ],
  },
  {
    title: 'Latency from produce to handler',
    rows: rowsOf('live'),
    metrics: ['latencyP50Ms', 'latencyP99Ms', 'cpuPercent', 'peakMiB', 'brokerCpuPercent', 'records'],
  },
  {
    title: 'Idle and stalled',
    rows: rowsOf('idle', 'stalled'),
    metrics: ['cpuPercent', 'peakMiB', 'pollIntervalP99Ms'],
  },
];

const number = (value: number): string => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
const amount = (value: number, unit: Unit): string => `${number(value)}${unit === '%' ? '' : ' '}${unit}`;

export function titleOf(row: string, layout = ROW_SECTIONS): string {
  return layout.flatMap(({ rows }) => rows).find(({ name }) => name === row)?.title ?? row;
}

/** One run, on one line. */
export function describe(figures: Figures): string {
  return (Object.entries(figures) as [Metric, number | undefined][])
    .flatMap(([metric, value]) => (value === undefined ? [] : `${HEADINGS[metric]} ${number(value)}`))
    .join('; ');
}

export function toMarkdown(
  { command, machine, versions, rounds, targets, summaries }: Results,
  layout = ROW_SECTIONS,
): string {
  const sections = [
    `\`${command}\` on ${machine}.`,
    `${Object.entries(versions)
      .map((pair) => pair.join(' '))
      .join(', ')}.`,
    `Figures are medians of ${rounds} ${rounds === 1 ? 'round' : 'rounds'}, with the lowest and the highest in brackets.`,
    '## Targets',
    table(
      ['Workload', 'Target', 'Wanted', 'Measured', 'Outcome'],
      targets.map(({ row, what, against, relation, wanted, measured, unit, outcome }) => [
        titleOf(row, layout),
        against ? `${what} (${against})` : what,
        `${relation} ${amount(wanted, unit)}`,
        measured === undefined ? '' : amount(measured, unit),
        outcome === 'missed' ? '**missed**' : outcome,
      ]),
    ),
  ];
  for (const { title, note, rows, metrics } of layout) {
    const lines = rows.flatMap((row) =>
      summaries
        .filter((summary) => summary.row === row.name)
        .map((summary, i) => [
          i === 0 ? row.title : '',
          labelOf(summary),
          ...metrics.map((metric) => (summary.refused.length > 0 ? 'refused' : cell(summary.figures[metric]))),
        ]),
    );
    const headings = ['Workload', 'Contender', ...metrics.map((metric) => HEADINGS[metric])];
    if (lines.length > 0) sections.push(`## ${title}`, ...(note ? [note] : []), table(headings, lines));
  }
  const refusals = summaries.flatMap((summary) =>
    summary.refused.map((reason) => `- ${titleOf(summary.row, layout)}, ${labelOf(summary)}: ${reason.split('\n')[0]}`),
  );
  if (refusals.length > 0) sections.push('## Refused runs', refusals.join('\n'));
  return `${sections.join('\n\n')}\n`;
}

function cell(spread: Spread | undefined): string {
  if (!spread) return '';
  const [median, min, max] = [spread.median, spread.min, spread.max].map(number);
  return min === max ? median : `${median} (${min}–${max})`;
}

function table(headings: string[], lines: string[][]): string {
  return [headings, headings.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
