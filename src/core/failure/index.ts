/** What follows a failure: retries, dead letters, outages and blame. */
export { Failures, type FailingRecord } from './failures.js';
export { OUTAGE_LANES } from './outage-evidence.js';
export { Restarts } from './restarts.js';
