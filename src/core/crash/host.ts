import type { Partition } from '../group/index.js';

/**
 * Where an admitted record stands. `free`: it is its lane's first, and could start. `held`: by this module. `stuck`: it
 * has failed, or waits behind one that has. `other`: it waits for something else.
 */
export type Standing = 'free' | 'held' | 'sent' | 'stuck' | 'other';

/** What this module asks of, and does to, one route. */
export interface CrashRoute {
  /** Undefined without a dead-letter topic. */
  readonly maxAttempts: number | undefined;
  standingOf(id: number): Standing;
  /** How often it has failed here. */
  failuresOf(id: number): number;
  /** Puts the partition's next record in its lane. False when it has none, or no room in its gap map. */
  admitNext(partition: Partition): boolean;
  hold(id: number): void;
  release(id: number): void;
  /** Sends a held record to a thread. False when none can take it now. */
  start(id: number): boolean;
  /** From now on it counts as failing, so the status names it and `skip` takes it. */
  accuse(id: number, crashes: number): void;
  deadLetter(id: number, attempts: number): void;
}

export interface CrashHost {
  /** Some thread has work, of any route. */
  readonly busy: boolean;
  routeOf(partition: Partition): CrashRoute;
  isPaused(partition: Partition): boolean;
  /** It has no record in memory, and gets none until other partitions' records have run. */
  isStarved(partition: Partition): boolean;
  /** Its route's memory is used up, so a parked key may get no record. */
  isFull(partition: Partition): boolean;
  /** Undefined once the id is no longer that of one of the partition's records. */
  offsetOf(partition: Partition, id: number): number | undefined;
  failedEarlier(id: number): boolean;
  commitSoon(): void;
}
