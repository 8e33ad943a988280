/** Fixed work. A loop that watched the clock would count time without a core as work done. */
export function compute(steps: number): number {
  let state = 1;
  for (let i = 0; i < steps; i++) state = Math.imul(state ^ (state >>> 13), 0x5bd1e995) ^ i;
  return state;
}

/** The fastest of many short tries, because the slower ones were interrupted. */
export function measureStepsPerMicro(): number {
  const steps = 200_000;
  let bestMs = Infinity;
  for (let i = 0; i < 300; i++) {
    const startMs = performance.now();
    compute(steps);
    bestMs = Math.min(bestMs, performance.now() - startMs);
  }
  return steps / (bestMs * 1000);
}
