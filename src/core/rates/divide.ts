export interface Claim {
  priority: number;
  wants: number;
  /** Among equal priorities. */
  weight: number;
}

/** The highest priority that wants anything. */
export function topOf(claims: readonly Claim[]): number {
  return claims.reduce((top, { priority, wants }) => (wants > 0 ? Math.max(top, priority) : top), -Infinity);
}

/** Gives out `total` by priority, and by weight among equals. But `kept` goes first to those below the top, if they want it. */
export function divide(total: number, kept: number, claims: readonly Claim[]): number[] {
  const given = claims.map(() => 0);
  const giveOut = (amount: number, among: (priority: number) => boolean): number => {
    const lack = (i: number): number => claims[i].wants - given[i];
    const takers = [...claims.keys()].filter((i) => among(claims[i].priority) && lack(i) > 0);
    let weights = sum(takers.map((i) => claims[i].weight));
    let left = amount;
    for (const i of takers.sort((a, b) => lack(a) / claims[a].weight - lack(b) / claims[b].weight)) {
      const { weight } = claims[i];
      const part = Math.min(lack(i), (left * weight) / Math.max(weight, weights));
      given[i] += part;
      left -= part;
      weights -= weight;
    }
    return amount - left;
  };
  const top = topOf(claims);
  let left = total - giveOut(kept, (priority) => priority < top);
  for (const level of [...new Set(claims.map(({ priority }) => priority))].sort((a, b) => b - a))
    left -= giveOut(left, (priority) => priority === level);
  return given;
}

export function sum(values: readonly number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
