import { labelOf, type Metric, type Summary } from './results.js';
import { CLIENTS, isPeer, ROWS, type ContenderName, type Load } from './rows.js';

export type Unit = '×' | '%' | 'µs' | 'ms' | 'MiB' | 'rows' | 'records' | 'kills' | 'keys' | 'crashes';

export interface Verdict {
  row: string;
  what: string;
  relation: 'at least' | 'at most' | 'over';
  wanted: number;
  unit: Unit;
  measured?: number;
  /** The peer that it was compared with. */
  against?: string;
  outcome: 'met' | 'missed' | 'not measured';
}

/** How much worse than the other checkout a figure may be. */
const TOLERANCE_PERCENT = 5;
const COMPARED = {
  recordsPerSecond: 'Speed',
  latencyP50Ms: 'Median latency',
  peakMiB: 'Peak memory',
  catchUpMiB: 'Peak memory while catching up',
} satisfies Partial<Record<Metric, string>>;
export type ComparedMetric = keyof typeof COMPARED;
/** At a set rate, latency stands for speed. */
const METRICS: Record<Load['kind'], ComparedMetric[]> = {
  backlog: ['recordsPerSecond', 'peakMiB'],
  live: ['latencyP50Ms', 'peakMiB'],
  idle: ['peakMiB'],
  stalled: ['peakMiB'],
};

/** Judges the medians. A target for which a figure is lacking is neither met nor missed. */
export function judge(summaries: readonly Summary[]): Verdict[] {
  const median = mediansOf(summaries);
  const speed = (row: string, contender?: ContenderName): number => median(row, 'recordsPerSecond', contender);
  const ofJava = (row: string): Verdict => {
    const percent = (100 * speed(row)) / speed(row, 'java');
    return verdict(row, "Speed against a loop on Apache's Java consumer", percent, 'at least', 100, '%');
  };
  const ofRdkafka = (what: string, metric: Metric): Verdict => {
    const percent = (100 * median('steady', metric)) / median('steady', metric, 'node-rdkafka');
    return verdict('steady', `${what} against node-rdkafka`, percent, 'at most', 100, '%');
  };

  // A peer that was left out or refused might have been the fastest, so its NaN must spread. Confluent's is optional.
  const ran = summaries.filter(({ row, contender }) => row === 'empty' && isPeer(contender));
  const peers = [...CLIENTS.filter((name) => name !== 'confluent'), ...ran.map(({ contender }) => contender)];
  const best = Math.max(...peers.map((name) => speed('empty', name)));
  const fastest = ran.find(({ contender }) => speed('empty', contender) === best);

  const mainMicros = median('empty', 'mainThreadMicrosPerRecord');
  const ofSingle = (100 * speed('empty', 'batch')) / speed('empty');
  const timesKafkaJs = speed('empty', 'embedded') / speed('empty', 'kafkajs');
  const targets = [
    ofJava('empty'),
    {
      ...verdict('empty', 'Speed against the fastest Node peer', speed('empty') / best, 'over', 1, '×'),
      against: fastest && labelOf(fastest),
    },
    ofJava('typical'),
    verdict('empty', "The main thread's CPU for each record", mainMicros, 'at most', 0.15, 'µs'),
    verdict('empty', 'Speed in batches against single records', ofSingle, 'at least', 100, '%'),
    verdict('empty', "Speed on the caller's thread against KafkaJS", timesKafkaJs, 'at least', 4, '×'),
    ofRdkafka('CPU', 'cpuPercent'),
    ofRdkafka('Median latency', 'latencyP50Ms'),
  ];
  const others = ROWS.filter(({ name }) => !targets.some(({ row }) => row === name));
  return [...targets, ...others.flatMap(({ name, load }) => againstOther(summaries, name, METRICS[load.kind]))];
}

/** Holds a row against the checkout of `--other`, if that ran. */
export function againstOther(
  summaries: readonly Summary[],
  row: string,
  metrics: readonly ComparedMetric[],
): Verdict[] {
  if (!summaries.some((one) => one.row === row && one.contender === 'other')) return [];
  const median = mediansOf(summaries);
  return metrics.map((metric) => {
    const what = `${COMPARED[metric]} against the other checkout`;
    const percent = (100 * median(row, metric)) / median(row, metric, 'other');
    return metric === 'recordsPerSecond'
      ? verdict(row, what, percent, 'at least', 100 - TOLERANCE_PERCENT, '%')
      : verdict(row, what, percent, 'at most', 100 + TOLERANCE_PERCENT, '%');
  });
}

/** NaN carries a lacking figure through the arithmetic. */
export function mediansOf(
  summaries: readonly Summary[],
): (row: string, metric: Metric, contender?: ContenderName) => number {
  return (row, metric, contender = 'keylane') =>
    summaries.find((one) => one.row === row && one.contender === contender)?.figures[metric]?.median ?? NaN;
}

export function verdict(
  row: string,
  what: string,
  measured: number,
  relation: Verdict['relation'],
  wanted: number,
  unit: Unit,
): Verdict {
  const target = { row, what, relation, wanted, unit };
  if (Number.isNaN(measured)) return { ...target, outcome: 'not measured' };
  const met = { 'at least': measured >= wanted, 'at most': measured <= wanted, over: measured > wanted }[relation];
  return { ...target, measured, outcome: met ? 'met' : 'missed' };
}
