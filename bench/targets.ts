import { labelOf, type Metric, type Summary } from './results.js';
import { HOT_ONE_IN, isPeer, type ContenderName } from './rows.js';

export type Unit = '×' | '%' | 'ms' | 'MiB' | 'rows' | 'records' | 'kills';

export interface Verdict {
  row: string;
  what: string;
  relation: 'at least' | 'at most' | 'under';
  wanted: number;
  unit: Unit;
  measured?: number;
  /** The peer that it was compared with. */
  against?: string;
  outcome: 'met' | 'missed' | 'not measured';
}

/** The default buffer, and 250 MB. */
const STALLED_MIB = 128 + 250e6 / 2 ** 20;

/** Judges the medians. A target for which a figure is lacking is neither met nor missed. */
export function judge(summaries: readonly Summary[]): Verdict[] {
  // NaN carries a lacking figure through the arithmetic.
  const median = (row: string, metric: Metric, contender: ContenderName = 'keylane'): number =>
    summaries.find((one) => one.row === row && one.contender === contender)?.figures[metric]?.median ?? NaN;
  const speed = (row: string, contender?: ContenderName): number => median(row, 'recordsPerSecond', contender);
  const bestPeer = (row: string, metric: Metric, pick: (...values: number[]) => number): [number, string?] => {
    const peers = summaries.filter((one) => one.row === row && isPeer(one.contender));
    // A peer whose run was refused might have been the best, so its NaN must spread.
    const best = pick(...peers.map(({ contender }) => median(row, metric, contender)));
    const peer = peers.find(({ figures }) => figures[metric]?.median === best);
    return peer ? [best, labelOf(peer)] : [NaN];
  };

  const timesPeer = (row: string, wanted: number, contender: ContenderName = 'keylane'): Verdict => {
    const [best, against] = bestPeer(row, 'recordsPerSecond', Math.max);
    const what = `Speed ${contender === 'embedded' ? "on the caller's thread " : ''}against the fastest Node peer`;
    return { ...verdict(row, what, speed(row, contender) / best, 'at least', wanted, '×'), against };
  };
  const share = (row: string, of: string, whole: number, wanted: number): Verdict =>
    verdict(row, `Speed against ${of}`, (100 * speed(row)) / whole, 'at least', wanted, '%');
  const ofBare = (row: string, wanted: number): Verdict => share(row, 'bare loops', speed(row, 'bare'), wanted);
  const latency = (row: string): Verdict => {
    const [best, against] = bestPeer(row, 'latencyP99Ms', Math.min);
    const aboveMs = median(row, 'latencyP99Ms') - best;
    return {
      ...verdict(row, '99th percentile latency above the best Node peer', aboveMs, 'at most', 3, 'ms'),
      against,
    };
  };
  const holdsUp = (row: string, base: string, of: string): Verdict[] => {
    const memory = (100 * median(row, 'peakMiB')) / median(base, 'peakMiB');
    return [share(row, of, speed(base), 80), verdict(row, `Peak memory against ${of}`, memory, 'at most', 120, '%')];
  };
  const bounded = (row: string): Verdict =>
    verdict(row, 'Peak memory (the buffer plus 250 MB)', median(row, 'peakMiB'), 'at most', STALLED_MIB, 'MiB');

  const noWorse = (what: string, metric: Metric): Verdict => {
    const [best, against] = bestPeer('steady', metric, Math.min);
    const percent = (100 * median('steady', metric)) / best;
    return { ...verdict('steady', `${what} against the best Node peer`, percent, 'at most', 100, '%'), against };
  };

  const timesLoop = speed('empty') / speed('empty', 'node-rdkafka');
  const batchesOfDrain = (100 * speed('empty', 'batch')) / speed('empty', 'drain');
  const pollMs = median('stalled-64', 'pollIntervalP99Ms');
  return [
    share('empty', "a loop on Apache's Java consumer", speed('empty', 'java'), 100),
    timesPeer('empty', 4),
    verdict('empty', 'Speed against a consume(1000) loop', timesLoop, 'at least', 3, '×'),
    verdict('empty', 'Speed in batches against the drain alone', batchesOfDrain, 'at least', 90, '%'),
    timesPeer('empty', 2, 'embedded'),
    timesPeer('json', 1.8),
    ofBare('wait', 97),
    ofBare('tail', 90),
    timesPeer('cpu', 1.7),
    ofBare('cpu', 94),
    share('hot', 'what that key alone allows', HOT_ONE_IN * speed('hot', 'bare'), 90),
    noWorse('Median latency', 'latencyP50Ms'),
    noWorse('99th percentile latency', 'latencyP99Ms'),
    noWorse('CPU', 'cpuPercent'),
    latency('trickle'),
    verdict('idle', 'CPU, of one core', median('idle', 'cpuPercent'), 'under', 2, '%'),
    ...holdsUp('backlog-10x', 'backlog', 'the smaller backlog'),
    ...holdsUp('keys', 'empty', '10,000 keys'),
    share('wide', '12 partitions', speed('empty'), 80),
    verdict('stalled-1000', 'CPU, of one core', median('stalled-1000', 'cpuPercent'), 'under', 3, '%'),
    bounded('stalled-1000'),
    verdict('stalled-64', '99th percentile poll interval (bucket bound)', pollMs, 'at most', 250, 'ms'),
    bounded('stalled-64'),
  ];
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
  const met = { 'at least': measured >= wanted, 'at most': measured <= wanted, under: measured < wanted }[relation];
  return { ...target, measured, outcome: met ? 'met' : 'missed' };
}
