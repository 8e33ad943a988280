import { until as waitUntil } from '../../src/harness/until.js';

/** A wait ends with its condition, so this is spent only on a failure. Five files may share two slow cores. */
export const PATIENCE_MS = 180_000;

export const until: typeof waitUntil = (what, condition, timeoutMs = PATIENCE_MS) =>
  waitUntil(what, condition, timeoutMs);
