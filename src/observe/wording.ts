// The status page runs these too, so they may use nothing of Node's.

/** Every worker words its status each second, and `toLocaleString` would load 7 MiB of tables for that. */
export function figure(value: number): string {
  const rounded = value < 10 ? Math.round(10 * value) / 10 : Math.round(value);
  return String(rounded).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** Sorts names, with no tables to load either. */
export function byName(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function span(ms: number): string {
  const units = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 };
  const [unit, unitMs] = Object.entries(units).find(([, each]) => ms >= each) ?? ['ms', 1];
  return `${figure(ms / unitMs)} ${unit}`;
}

/** As in `orders:0-11,14 refunds:2`. */
export function ranges(partitions: readonly { topic: string; partition: number }[]): string {
  const topics = [...new Set(partitions.map(({ topic }) => topic))].sort();
  const ofTopic = (topic: string): string => {
    const runs: [first: number, last: number][] = [];
    const numbers = partitions.filter((each) => each.topic === topic).map(({ partition }) => partition);
    for (const number of numbers.sort((a, b) => a - b)) {
      const last = runs.at(-1);
      if (last?.[1] === number - 1) last[1] = number;
      else runs.push([number, number]);
    }
    return `${topic}:${runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(',')}`;
  };
  return topics.map(ofTopic).join(' ');
}

/** Goes on from "the key". */
export const PARKED_REASONS = {
  failing: 'keeps failing',
  rate_limit: 'waits for a rate limit',
  slow: 'runs more slowly than its records came',
  reading: 'waits for its records to be read again',
};
