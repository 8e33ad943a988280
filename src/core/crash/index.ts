/** Finds the record that ends the whole process. */
export { CrashWatch } from './crash-watch.js';
export type { CrashHost, CrashRoute, Standing } from './host.js';
export type { SuspectSnapshot } from './inquiry.js';
