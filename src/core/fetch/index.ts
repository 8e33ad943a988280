/** Which partitions are fetched, held or paused. */
export { Intake } from './intake.js';
export { LogWatch } from './log-watch.js';
