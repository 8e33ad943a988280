/** Which setting to try next, and which to recommend. */
import type { Measurement } from './measure.js';

export interface Setting {
  threads: number;
  concurrency: number;
  bufferBytes: number;
}

export interface Trial extends Setting, Measurement {
  /** What settings are compared by: `perSecond`, or less where one key could not keep up with its share of that. */
  sustained: number;
}

const MIB = 1024 * 1024;
/** Settings that reach this much of the best are as good as the best. */
const NEAR = 0.95;
const FIRST: Omit<Setting, 'threads'> = { concurrency: 16, bufferBytes: 128 * MIB };
const LEAST_BUFFER_BYTES = 8 * MIB;

/** A key's records run one after another, so a key with this share of the traffic caps the whole of it. */
export function trialOf(setting: Setting, measurement: Measurement, hotShare = 0): Trial {
  const ceiling = 1000 / (hotShare * measurement.meanMs);
  return { ...measurement, ...setting, sustained: Math.min(measurement.perSecond, ceiling) };
}

export function bestOf(trials: readonly Trial[]): Trial {
  return trials.reduce((best, trial) => (trial.sustained > best.sustained ? trial : best));
}

/** The fewest threads, then the lowest concurrency, then the smallest buffer that came within 5% of the best. */
export function recommend(trials: readonly Trial[]): Trial {
  const enough = NEAR * bestOf(trials).sustained;
  return trials
    .filter(({ sustained }) => sustained >= enough)
    .sort((a, b) => a.threads - b.threads || a.concurrency - b.concurrency || a.bufferBytes - b.bufferBytes)[0];
}

/**
 * Grows one setting at a time while that pays, then shrinks each while that costs nothing. It starts low, so that a real
 * dependency meets no more load than it has shown it can use. `run` is asked about no setting twice, and answers
 * undefined for one that cannot be measured.
 */
export async function search(most: Setting, run: (setting: Setting) => Promise<Trial | undefined>): Promise<Trial[]> {
  const tried = new Map<string, Trial | undefined>();
  const trials = (): Trial[] => [...tried.values()].filter((trial) => trial !== undefined);
  const attempt = async ({ threads, concurrency, bufferBytes }: Setting): Promise<Trial | undefined> => {
    const setting = { threads: Math.min(threads, concurrency), concurrency, bufferBytes };
    const id = JSON.stringify(setting);
    if (!tried.has(id)) tried.set(id, await run(setting));
    return tried.get(id);
  };
  const grow = async (from: Trial, name: 'concurrency' | 'bufferBytes'): Promise<Trial> => {
    if (from[name] >= most[name]) return from;
    const next = await attempt({ ...from, threads: most.threads, [name]: Math.min(most[name], 4 * from[name]) });
    return next && NEAR * next.sustained > from.sustained ? grow(next, name) : from;
  };
  const holds = async (change: Partial<Setting>): Promise<boolean> => {
    const trial = await attempt({ ...recommend(trials()), ...change });
    return trial !== undefined && trial === recommend(trials());
  };

  const first = await attempt({
    threads: most.threads,
    concurrency: Math.min(most.concurrency, FIRST.concurrency),
    bufferBytes: Math.min(most.bufferBytes, FIRST.bufferBytes),
  });
  if (!first) return [];
  const wide = await grow(first, 'concurrency');
  // A larger buffer brings more keys into view, which may give more slots work.
  await grow(await grow(wide, 'bufferBytes'), 'concurrency');

  const now = (): Trial => recommend(trials());
  for (let tooFew = 0; now().threads - tooFew > 1;) {
    const threads = Math.floor((tooFew + now().threads) / 2);
    if (!(await holds({ threads }))) tooFew = threads;
  }
  while (now().concurrency > 1 && (await holds({ concurrency: Math.floor(now().concurrency / 2) })));
  while (
    now().bufferBytes > LEAST_BUFFER_BYTES &&
    (await holds({ bufferBytes: Math.max(LEAST_BUFFER_BYTES, Math.floor(now().bufferBytes / 4)) }))
  );
  return trials();
}
