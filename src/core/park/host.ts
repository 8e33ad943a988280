import type { PlacedRoute, Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';

/** A key that has admitted records. */
export interface KeyStatus {
  /** Of its first record. `queued`: it could start, and waits for a thread. `busy`: it runs, or waits for another reason. */
  state: 'failing' | 'queued' | 'busy';
  /** How many of its records run, or are in line to. Superseded ones are not. */
  records: number;
  /** It has been seen to hang or crawl. */
  slow: boolean;
}

export function isTroubled(status: KeyStatus | undefined): boolean {
  return status !== undefined && (status.slow || status.state === 'failing');
}

export interface RecordStatus {
  timestampMs: number;
  rateLimited: boolean;
  /** Of its last call, if that failed. */
  failure: { errorClass: string; startedAtMs: number } | undefined;
}

/** All that parking asks of, and does to, the code that fetches and runs a route's records. */
export interface ParkingHost {
  /** When the present tick began. */
  readonly nowMs: number;
  readonly hasFreeSlot: boolean;
  isPaused(partition: Partition): boolean;
  /** The log has more records, and the buffer has no room for them, or none for other partitions. */
  isOutOfRoom(partition: Partition): boolean;
  /** Whether records of the topic with this id are still the partition's. */
  isSameTopic(partition: Partition, topicId: string | undefined): boolean;
  /** Undefined when none of the key's records runs or is in line to. */
  keyStatus(partition: Partition, hash: number): KeyStatus | undefined;
  /** Of a superseded record, it is that of the one which runs in its place. */
  recordStatus(id: number): RecordStatus;
  /**
   * The key has been parked. Returns its records but for the first `keep` and those that have started, and runs none
   * that it returns. If the first has failed, its attempts go into the commit.
   */
  takeBack(partition: Partition, hash: number, keep: number): number[];
  /** When a key's first record is next needed, if it only waits for a retry or for its share of the slots. */
  neededAtMs(id: number): number | undefined;
  /** Forgets such a record. It must be the only one of its key that is in line. */
  letGo(id: number): void;
  /** Puts a parked key's next record in line. */
  run(partition: Partition, id: number): void;
}

/** What the classes of this module share. */
export interface ParkingParts {
  route: PlacedRoute;
  ports: Ports;
  buffer: RecordBuffer;
  host: ParkingHost;
  /** Records that retention has deleted end the member, as KAFKA_AUTO_OFFSET_RESET=error asks. */
  lossIsFatal: boolean;
}
