import { NO_KEY } from '../../protocol/record-columns.js';
import type { ParkedKey, Partition } from '../group/index.js';
import type { RecordTable } from '../records/index.js';
import type { ParkingParts } from './host.js';

/** By hash, the admitted records that no parked key holds, oldest first. */
export type Admitted = Map<number, number[]>;

export function admittedByKey({ tracker }: Partition, table: RecordTable): Admitted {
  const byKey: Admitted = new Map();
  for (const id of tracker.admittedIds()) {
    const hash = table.hashOf(id);
    if (hash !== NO_KEY && byKey.get(hash)?.push(id) === undefined) byKey.set(hash, [id]);
  }
  return byKey;
}

/**
 * Parks a key that has records in line, and leaves all but the first `keep` of them to the log. `admitted` are its records
 * in the tracker's list.
 */
export function setAside(
  { buffer, host }: ParkingParts,
  partition: Partition,
  hash: number,
  admitted: readonly number[],
  keep: number,
): ParkedKey {
  const { tracker } = partition;
  const key = tracker.parked.add(hash, host.nowMs);
  for (const id of admitted) {
    tracker.unlink(id);
    tracker.parked.hold(key, id, buffer.table.chargeOf(id));
  }
  for (const id of host.takeBack(partition, hash, keep)) {
    tracker.parked.putBack(key, id);
    buffer.release(id);
  }
  return key;
}
