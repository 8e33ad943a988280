/** Which partitions are fetched, held or paused. */
export { Intake, type IntakeListener } from './intake.js';
export { LogWatch } from './log-watch.js';
