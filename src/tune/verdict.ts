import { recommend, type Trial } from './search.js';

export interface Bottleneck {
  name: 'hot key' | 'CPU' | 'threads' | 'dependency' | 'concurrency' | 'main thread' | 'ordering' | 'fetching';
  /** The evidence, and what would help. */
  reason: string;
}

/** Something that is used this much is used up. */
const FULL = 0.8;

export const whole = (value: number): string => Math.round(value).toLocaleString('en-US');
export const millis = (valueMs: number): string => `${Number(valueMs.toPrecision(3))}ms`;

/** Why the recommended settings are no faster. */
export function bottleneckOf(trials: readonly Trial[], cores: number): Bottleneck {
  const chosen = recommend(trials);
  // The chosen concurrency is just enough, so its slots are always full. A trial with slots to spare shows what is next.
  const roomy = trials.reduce((a, b) => (b.concurrency > a.concurrency ? b : a), chosen);
  const { concurrency, running, cpuCores, busyRatio, threads, bufferedRecords, meanMs } = roomy;
  const found = (name: Bottleneck['name'], reason: string): Bottleneck => ({ name, reason });

  if (chosen.sustained < chosen.perSecond) {
    return found(
      'hot key',
      `Its records run one after another at ${millis(chosen.meanMs)} each, so traffic with this skew cannot pass ${whole(chosen.sustained)} records a second for long. Only a faster handler or a finer key helps.`,
    );
  }
  if (cpuCores >= FULL * cores) {
    return found(
      'CPU',
      `The worker used ${cpuCores.toFixed(1)} of this machine's ${cores} cores. More cores, more members or a cheaper handler would help.`,
    );
  }
  if (busyRatio >= FULL) {
    return found(
      'threads',
      `With ${threads}, they were busy ${whole(100 * busyRatio)}% of the time, while the worker got ${cpuCores.toFixed(1)} of ${cores} cores. Raise --max-threads, and look for blocking calls in the handler and for other load on this machine.`,
    );
  }
  if (running >= FULL * concurrency && concurrency > chosen.concurrency) {
    return found(
      'dependency',
      `At concurrency ${concurrency} the handler took ${millis(meanMs)}, against ${millis(chosen.meanMs)} at ${chosen.concurrency}, and hardly more got done. What it calls is saturated, or its connection pool is.`,
    );
  }
  if (running >= FULL * concurrency) {
    return found(
      'concurrency',
      `${whole(running)} of ${concurrency} slots were in use, and no more were measured. Raise --max-concurrency if what the handler calls can take it.`,
    );
  }
  if (cpuCores - busyRatio * threads >= FULL) {
    return found(
      'main thread',
      `Fetching and scheduling took ${(cpuCores - busyRatio * threads).toFixed(1)} cores while the threads had time to spare. More members would help.`,
    );
  }
  if (bufferedRecords >= 2 * concurrency) {
    return found(
      'ordering',
      `Only ${whole(running)} of ${concurrency} slots were in use while ${whole(bufferedRecords)} records waited behind others of their lane. More distinct keys, or a looser KEYLANE_ORDERING, would help.`,
    );
  }
  return found(
    'fetching',
    `Only ${whole(running)} of ${concurrency} slots were in use, and only ${whole(bufferedRecords)} records were buffered. Look at the network, the broker's quotas and the number of partitions, or raise --max-buffer.`,
  );
}
