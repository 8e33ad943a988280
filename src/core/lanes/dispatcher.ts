import { NONE } from '../../protocol/slab.js';
import type { KafkaPort, PlacedRoute, Timers } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import type { ThreadQueue } from '../threads/index.js';
import { Admission, TURN_RECORDS } from './admission.js';
import { balance } from './balance.js';
import { Batches } from './batches.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { Placement } from './placement.js';

const MOST_AVOIDED = 1024;
const BALANCE_INTERVAL_MS = 10;

/** Chooses which of a route's lanes each thread gets next: the oldest work first. */
export class Dispatcher {
  readonly placement: Placement;
  /** Only for a route whose handler takes them. */
  readonly batches: Batches | undefined;

  readonly #buffer: RecordBuffer;
  readonly #admission: Admission;
  #newLanesTurn = false;
  #balancedAtMs = 0;

  constructor(buffer: RecordBuffer, route: PlacedRoute, timers: Timers, kafka: KafkaPort) {
    this.#buffer = buffer;
    const placement = (this.placement = new Placement(buffer, route, timers));
    const admission = (this.#admission = new Admission(buffer, placement));
    this.batches = route.batch && new Batches(route, route.batch, { buffer, placement, admission, kafka });
  }

  /** When it next has something to do without news from outside. */
  get dueAtMs(): number {
    return Math.min(this.placement.limits?.dueAtMs ?? Infinity, this.batches?.dueAtMs ?? Infinity);
  }

  /** Some lane waits for nothing but its turn. */
  get anyReady(): boolean {
    return this.placement.lanes.readyCount > 0 || this.batches?.parts.next !== undefined;
  }

  setTime(nowMs: number): void {
    this.placement.setTime(nowMs);
    this.batches?.beginTick();
  }

  /** Why a record cannot start, unless it only waits for a slot or for its lane. */
  waitReasonOf(id: number): WaitReason | undefined {
    const { placement } = this;
    const state = this.#buffer.table.stateOf(id);
    if (state === RecordState.InThread) return undefined;
    if (placement.isPaused(id)) return 'paused';
    if (this.#buffer.offsetOf(id) >= this.#buffer.ownerOf(id).tracker.notDueFrom) return 'delay';
    const filling = this.batches?.filling && state === RecordState.InLane ? 'batch_wait' : undefined;
    return placement.lanes.waitReasonAt(id) ?? (placement.limits?.outOfTokens ? 'rate_limit' : filling);
  }

  /** The record on whose end this one finishes. */
  standInFor(id: number): number {
    return this.batches?.superseded?.survivorOf(id) ?? id;
  }

  /** Fills every thread. `metadataBytes` bounds how far a partition may run ahead of its commit point. */
  dispatch(partitions: readonly Partition[], metadataBytes: number): void {
    const { placement } = this;
    placement.share.releaseOwn();
    this.#fill(partitions, metadataBytes);
    if (placement.share.releaseSpare()) this.#fill(partitions, metadataBytes);
    if (this.batches || placement.nowMs - this.#balancedAtMs < BALANCE_INTERVAL_MS) return;
    this.#balancedAtMs = placement.nowMs;
    balance(placement);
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
    const { placement } = this;
    const { lanes } = placement;
    const queue = placement.leastLoaded();
    if (!queue) return NONE;
    placement.share.releaseAll();
    let lane = preferFresh || lanes.readyCount === 0 ? this.#admission.admitNewLane(partitions, metadataBytes) : NONE;
    if (lane === NONE) placement.share.releaseAll();
    if (lane === NONE && lanes.readyCount > 0) {
      for (let turns = Math.floor(random * lanes.readyCount); turns > 0; turns--) lanes.makeReady(lanes.takeReady());
      let turns = preferFresh ? Math.min(lanes.readyCount, MOST_AVOIDED) : 0;
      for (; turns > 0 && avoid(lanes.headOf(lanes.readyAt(0))); turns--) lanes.makeReady(lanes.takeReady());
      lane = lanes.takeReady();
    }
    if (lane === NONE) return NONE;
    placement.place(lane, queue);
    return lanes.headOf(lane);
  }

  /** Puts a partition's next record in its lane, for the next dispatch. */
  admitNext(partition: Partition): void {
    const lane = this.#admission.admit(partition);
    if (lane !== NONE) this.#goOn(lane);
  }

  /** Puts a parked key's next record in its lane. */
  admitParked(id: number, partition: Partition): void {
    this.#goOn(this.placement.append(id, partition));
  }

  /** Takes the first record off a lane that is with no thread, and lets the rest go on. */
  skip(lane: number): void {
    const { placement } = this;
    if (this.batches?.superseded?.fallBack(lane) || placement.lanes.removeFirst(lane)) placement.resume(lane);
  }

  /** Takes all but a lane's first `keep` records out of it, as far as they have not started. Returns them. */
  shorten(lane: number, keep: number): number[] {
    const removed = this.placement.shorten(lane, keep);
    if (removed.length > 0) this.batches?.parts.retain((id) => this.#buffer.table.stateOf(id) !== RecordState.Retired);
    return removed;
  }

  /** Ends a lane that is with no thread. */
  drop(lane: number): void {
    const { lanes } = this.placement;
    const ready = lanes.stateOf(lane) === LaneState.Ready;
    lanes.removeUnsent(lane);
    if (ready) lanes.pruneReady();
  }

  /** Takes partitions' records out of their lanes, but for those that have started. */
  withdraw(partitions: readonly Partition[]): void {
    this.batches?.parts.retain((id) => this.#buffer.ownerOf(id).state === 'active');
    this.placement.withdraw(partitions);
  }

  #fill(partitions: readonly Partition[], metadataBytes: number): void {
    if (this.batches) return this.batches.dispatch(partitions, metadataBytes);
    this.placement.refill();
    this.#sendReady(partitions, metadataBytes);
    this.#sendNew(partitions, metadataBytes);
  }

  #goOn(lane: number): void {
    const { placement } = this;
    if (placement.lanes.stateOf(lane) === LaneState.Loose) placement.makeReady(lane);
    else placement.sendAhead(lane);
  }

  #sendReady(partitions: readonly Partition[], metadataBytes: number): void {
    const { placement } = this;
    const { lanes } = placement;
    // Under a rate limit, retries could take every token. So new lanes have every other turn, while there are any.
    let inTurns = placement.limits?.rate !== undefined;
    for (let queue = placement.leastLoaded(); queue && lanes.readyCount > 0; queue = placement.leastLoaded()) {
      let lane = NONE;
      if (inTurns && (this.#newLanesTurn = !this.#newLanesTurn)) {
        lane = this.#admission.admitNewLane(partitions, metadataBytes);
        inTurns = lane !== NONE;
      }
      if (lane === NONE) lane = lanes.takeReady();
      placement.place(lane, queue);
      placement.sendAhead(lane);
    }
  }

  #sendNew(partitions: readonly Partition[], metadataBytes: number): void {
    const { placement } = this;
    for (let idle = 0, queue = placement.leastLoaded(); queue && idle < partitions.length;) {
      const partition = this.#admission.nextTurn(partitions);
      let left = partition.tracker.admissible(TURN_RECORDS, metadataBytes);
      idle = left === 0 ? idle + 1 : 0;
      for (; queue && left > 0; queue = placement.leastLoaded()) {
        left -= this.#admitInto(queue, partition, Math.min(left, queue.lanesPerTurn, placement.room()));
      }
    }
  }

  /** Admits up to `most` records, and gives their new lanes to this thread. Returns how many it admitted. */
  #admitInto(queue: ThreadQueue, partition: Partition, most: number): number {
    const { placement } = this;
    let admitted = 0;
    for (; admitted < most && queue.wantsLanes; admitted++) {
      const lane = this.#admission.admit(partition);
      if (lane === NONE) continue;
      if (placement.lanes.stateOf(lane) === LaneState.Loose) placement.place(lane, queue);
      else placement.sendAhead(lane);
    }
    return admitted;
  }
}
