import { NONE } from '../../protocol/slab.js';
import { invariant } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';
import { LaneState } from './lane-state.js';
import type { Placement } from './placement.js';

/** How many records a partition admits before the next has its turn. */
export const TURN_RECORDS = 64;

/** Puts waiting records in their lanes. The partitions take turns. */
export class Admission {
  readonly #buffer: RecordBuffer;
  readonly #placement: Placement;
  #turn = 0;

  constructor(buffer: RecordBuffer, placement: Placement) {
    this.#buffer = buffer;
    this.#placement = placement;
  }

  nextTurn(partitions: readonly Partition[]): Partition {
    this.#turn = (this.#turn + 1) % partitions.length;
    return partitions[this.#turn];
  }

  /**
   * Puts a partition's next record in its lane, and returns the lane. A new one is Loose, unless it has to wait. It
   * returns NONE for a record that its parked key will read again.
   */
  admit(partition: Partition): number {
    const { tracker } = partition;
    invariant(partition.recordsInRuns === 0, 'a record that is in a run was admitted', partition.id);
    const id = tracker.admit();
    return tracker.parked.size > 0 && this.#buffer.passOver(id) ? NONE : this.#placement.append(id, partition);
  }

  /** Admits records until one begins a lane that could start, and returns that lane or NONE. */
  admitNewLane(partitions: readonly Partition[], metadataBytes: number): number {
    for (let tried = 0; tried < partitions.length; tried++) {
      const partition = this.nextTurn(partitions);
      while (partition.tracker.admissible(1, metadataBytes) > 0) {
        const lane = this.admit(partition);
        if (lane !== NONE && this.#placement.lanes.stateOf(lane) === LaneState.Loose) return lane;
      }
    }
    return NONE;
  }
}
