/** Which keys have fallen so far behind that their records are left in the log, and how they catch up. */
export { Parking } from './parking.js';
export type { KeyStatus, ParkingHost, RecordStatus } from './host.js';
export type { ParkedKeySnapshot, ParkingSnapshot } from './snapshot.js';
