/** A lane for each key whose records wait: for a slow call, a limit, a batch or a retry. */
export { auditLanes } from './audit.js';
export { headsOf } from './batch-parts.js';
export { Dispatcher } from './dispatcher.js';
export { LaneState, WAIT_REASONS, type WaitReason } from './lane-state.js';
export type { Placement } from './placement.js';
export type { RateLimit } from './rate-limit.js';
