import { NONE } from '../../protocol/slab.js';
import type { RouteSettings, Timers } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { Placement } from './placement.js';
import type { ThreadQueue } from './thread-queue.js';

/** How many records a partition admits before the next has its turn. */
export const TURN_RECORDS = 64;
const MOST_AVOIDED = 1024;

/** Admits one route's records to lanes, and chooses what each thread gets next: the oldest work first. */
export class Dispatcher extends Placement {
  readonly #buffer: RecordBuffer;
  #turn = 0;
  #newLanesTurn = false;

  constructor(buffer: RecordBuffer, route: RouteSettings, timers: Timers) {
    super(buffer, route, timers);
    this.#buffer = buffer;
  }

  /** When it next has something to do without news from outside. */
  get dueAtMs(): number {
    return this.limits?.dueAtMs ?? Infinity;
  }

  /** Some lane waits for nothing but its turn. */
  get anyReady(): boolean {
    return this.lanes.readyCount > 0;
  }

  /** Why a record cannot start, unless it only waits for a slot or for its lane. */
  waitReasonOf(id: number): WaitReason | undefined {
    if (this.isPaused(id) && this.#buffer.table.stateOf(id) !== RecordState.InThread) return 'paused';
    const limited = this.limits?.outOfTokens && this.#buffer.table.stateOf(id) !== RecordState.InThread;
    return this.lanes.waitReasonAt(id) ?? (limited ? 'rate_limit' : undefined);
  }

  /** The record on whose end this one finishes. */
  standInFor(id: number): number {
    return id;
  }

  /** The records of the call that has this one first. */
  recordsWith(id: number): readonly number[] {
    return [id];
  }

  /** Fills every thread. `metadataBytes` bounds how far a partition may run ahead of its commit point. */
  dispatch(partitions: readonly Partition[], metadataBytes: number): void {
    const { lanes } = this;
    this.refill();
    let queue = this.leastLoaded();
    // Under a rate limit, retries could take every token. So new lanes have every other turn, while there are any.
    for (let inTurns = this.limits?.rate !== undefined; queue && lanes.readyCount > 0; queue = this.leastLoaded()) {
      let lane = NONE;
      if (inTurns && (this.#newLanesTurn = !this.#newLanesTurn)) {
        lane = this.#admitNewLane(partitions, metadataBytes);
        inTurns = lane !== NONE;
      }
      if (lane === NONE) lane = lanes.takeReady();
      this.place(lane, queue);
      this.sendAhead(lane);
    }
    for (let idle = 0; queue && idle < partitions.length;) {
      const partition = this.nextTurn(partitions);
      let left = partition.tracker.admissible(TURN_RECORDS, metadataBytes);
      idle = left === 0 ? idle + 1 : 0;
      for (; queue && left > 0; queue = this.leastLoaded()) {
        left -= this.#admitInto(queue, partition, Math.min(left, queue.lanesPerTurn, this.#room()));
      }
    }
  }

  /**
   * Sends a single record, and returns it or NONE. If `preferFresh`, its key has not failed, or else it is none to
   * `avoid`, as far as there is a choice. `random` picks among the ready lanes, because bad records bunch together.
   */
  dispatchOne(
    partitions: readonly Partition[],
    metadataBytes: number,
    preferFresh: boolean,
    random: number,
    avoid: (id: number) => boolean,
  ): number {
    const queue = this.leastLoaded();
    if (!queue) return NONE;
    const { lanes } = this;
    let lane = preferFresh || lanes.readyCount === 0 ? this.#admitNewLane(partitions, metadataBytes) : NONE;
    if (lane === NONE && lanes.readyCount > 0) {
      for (let turns = Math.floor(random * lanes.readyCount); turns > 0; turns--) this.resume(lanes.takeReady());
      let turns = preferFresh ? Math.min(lanes.readyCount, MOST_AVOIDED) : 0;
      for (; turns > 0 && avoid(lanes.headOf(lanes.readyAt(0))); turns--) this.resume(lanes.takeReady());
      lane = lanes.takeReady();
    }
    if (lane === NONE) return NONE;
    this.place(lane, queue);
    return lanes.headOf(lane);
  }

  /** Puts a parked key's next record in its lane. */
  admitParked(id: number, partition: Partition): void {
    const lane = this.append(id, partition);
    if (this.lanes.stateOf(lane) === LaneState.Loose) this.makeReady(lane);
    else this.sendAhead(lane);
  }

  /** The thread that should get the next call, if one may start. */
  protected leastLoaded(): ThreadQueue | undefined {
    const { queues } = this;
    if (this.#room() <= 0) return undefined;
    let best: ThreadQueue | undefined;
    for (let i = 0; i < queues.length; i++) {
      const queue = queues[i];
      if (!queue.wantsLanes) continue;
      if (queue.takesOneMore) return queue;
      if (best === undefined || queue.load < best.load) best = queue;
    }
    return best;
  }

  protected nextTurn(partitions: readonly Partition[]): Partition {
    this.#turn = (this.#turn + 1) % partitions.length;
    return partitions[this.#turn];
  }

  /**
   * Puts a partition's next record in its lane, and returns the lane. A new one is Loose, unless it has to wait. It
   * returns NONE for a record that its parked key will read again.
   */
  protected admit(partition: Partition): number {
    const { tracker } = partition;
    const id = tracker.admit();
    return tracker.parked.size > 0 && this.#buffer.passOver(id) ? NONE : this.append(id, partition);
  }

  #room(): number {
    return this.limits ? this.limits.room(this.queues) : Infinity;
  }

  /** Admits up to `most` records, and gives their new lanes to this thread. Returns how many it admitted. */
  #admitInto(queue: ThreadQueue, partition: Partition, most: number): number {
    let admitted = 0;
    for (; admitted < most && queue.wantsLanes; admitted++) {
      const lane = this.admit(partition);
      if (lane === NONE) continue;
      if (this.lanes.stateOf(lane) === LaneState.Loose) this.place(lane, queue);
      else this.sendAhead(lane);
    }
    return admitted;
  }

  #admitNewLane(partitions: readonly Partition[], metadataBytes: number): number {
    for (let tried = 0; tried < partitions.length; tried++) {
      const partition = this.nextTurn(partitions);
      while (partition.tracker.admissible(1, metadataBytes) > 0) {
        const lane = this.admit(partition);
        if (lane !== NONE && this.lanes.stateOf(lane) === LaneState.Loose) return lane;
      }
    }
    return NONE;
  }
}
