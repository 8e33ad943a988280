/** Runs, for records that flow: many of a partition go to a thread under one ticket, and get no lane. */
export { Runs } from './runs.js';
