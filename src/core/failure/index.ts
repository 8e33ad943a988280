/** What follows a failure: retries, dead letters, outages and blame. */
export { Failures } from './failures.js';
export { OUTAGE_LANES } from './outage-evidence.js';
export { Restarts } from './restarts.js';
export type { FailingRecord } from './retries.js';
