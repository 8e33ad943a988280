/** The wait after the nth failure: it doubles up to the most, and falls anywhere in its upper half. */
export function backoffMs(failures: number, firstMs: number, mostMs: number, random: number): number {
  return Math.min(mostMs, firstMs * 2 ** Math.min(failures - 1, 40)) * (0.5 + random / 2);
}
