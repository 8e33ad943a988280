/** Lanes, why they wait, and which thread runs what. */
export { BatchDispatcher } from './batch-dispatcher.js';
export { Dispatcher } from './dispatcher.js';
export type { FailurePolicy } from './failure-policy.js';
export { LaneRunner, type RunnerHost } from './lane-runner.js';
export { LaneState, WAIT_REASONS, type WaitReason } from './lane-state.js';
export { Scheduler } from './scheduler.js';
export { SharedThread, slotsOf, ticketsFor, type ThreadQueue } from './thread-queue.js';
