/** Which keys have fallen so far behind that their records are left in the log, and how they catch up. */
export { Parking } from './parking.js';
