import { performance } from 'node:perf_hooks';

// A first reading is slow, and would skew the origin.
performance.now();
const originMs = Number(process.hrtime.bigint()) / 1e6 - performance.now();

/** Milliseconds on a clock that all threads share, and that runs on while the process is frozen. */
export function monotonicMs(): number {
  return originMs + performance.now();
}
