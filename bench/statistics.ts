export interface Spread {
  median: number;
  min: number;
  max: number;
}

/** By nearest rank, so it is a value that was seen. */
export function percentile(values: readonly number[], percent: number): number {
  return sorted(values)[Math.max(0, Math.ceil((percent * values.length) / 100) - 1)];
}

export function spreadOf(values: readonly number[]): Spread {
  const ordered = sorted(values);
  const middle = (ordered.length - 1) / 2;
  return {
    median: (ordered[Math.floor(middle)] + ordered[Math.ceil(middle)]) / 2,
    min: ordered[0],
    max: ordered[ordered.length - 1],
  };
}

function sorted(values: readonly number[]): number[] {
  if (values.length === 0) throw new RangeError('there are no values to summarise');
  return values.toSorted((a, b) => a - b);
}
