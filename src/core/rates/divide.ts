export interface Claim {
  priority: number;
  wants: number;
}

/** The highest priority that wants anything. */
export function topOf(claims: readonly Claim[]): number {
  return claims.reduce((top, { priority, wants }) => (wants > 0 ? Math.max(top, priority) : top), -Infinity);
}

/** Gives out `total` by priority, and evenly among equals. But `kept` goes first to those below the top, if they want it. */
export function divide(total: number, kept: number, claims: readonly Claim[]): number[] {
  const given = claims.map(() => 0);
  const giveEvenly = (amount: number, among: (priority: number) => boolean): number => {
    const lack = (i: number): number => claims[i].wants - given[i];
    const takers = [...claims.keys()].filter((i) => among(claims[i].priority)).sort((a, b) => lack(a) - lack(b));
    let left = amount;
    takers.forEach((i, place) => {
      const part = Math.min(lack(i), left / (takers.length - place));
      given[i] += part;
      left -= part;
    });
    return amount - left;
  };
  const top = topOf(claims);
  let left = total - giveEvenly(kept, (priority) => priority < top);
  for (const level of [...new Set(claims.map(({ priority }) => priority))].sort((a, b) => b - a))
    left -= giveEvenly(left, (priority) => priority === level);
  return given;
}

export function sum(values: readonly number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
