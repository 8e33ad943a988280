/** Shares a route's records between runs and lanes, and hears what became of each call. */
export type { FailurePolicy } from './failure-policy.js';
export { Scheduler } from './scheduler.js';
