import { QUEUED } from '../../protocol/board.js';
import { NO_KEY } from '../../protocol/record-columns.js';
import { NONE } from '../../protocol/slab.js';
import { grown, IntQueue, invariant, type CoreSettings } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer, type RecordTable } from '../records/index.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { LaneTable } from './lane-table.js';
import type { ThreadQueue } from './thread-queue.js';

/** How many records a partition admits before the next has its turn. */
const TURN_RECORDS = 64;
const MOST_AVOIDED = 1024;

/** Moves lanes into threads, oldest work first, and out of them again. */
export class Dispatcher {
  readonly lanes: LaneTable;
  /** Those of the threads that are up. */
  queues: readonly ThreadQueue[] = [];
  /** The time of this tick. */
  nowMs = 0;

  readonly #buffer: RecordBuffer;
  readonly #table: RecordTable;
  readonly #ordering: CoreSettings['ordering'];
  readonly #byThread: (ThreadQueue | undefined)[] = [];
  /** Lanes whose thread may have room for more of their records. */
  readonly #toRefill = new IntQueue();
  /** By record id, while it is InThread. */
  #ticket = new Int32Array(0);
  #turn = 0;

  constructor(buffer: RecordBuffer, ordering: CoreSettings['ordering']) {
    this.#buffer = buffer;
    this.#table = buffer.table;
    this.#ordering = ordering;
    this.lanes = new LaneTable(buffer.table);
  }

  setTime(nowMs: number): void {
    this.nowMs = nowMs;
  }

  /** A thread that is being replaced has none. */
  queueOfThread(thread: number): ThreadQueue | undefined {
    return this.#byThread[thread];
  }

  setQueue(thread: number, queue: ThreadQueue | undefined): void {
    this.#byThread[thread] = queue;
    this.queues = this.#byThread.filter((each) => each !== undefined);
  }

  queueOf(lane: number): ThreadQueue {
    const queue = this.#byThread[this.lanes.threadOf(lane)];
    invariant(queue !== undefined && this.lanes.stateOf(lane) === LaneState.InThread, 'a lane is with no thread', lane);
    return queue;
  }

  ticketOf(id: number): number {
    return this.#ticket[id];
  }

  /** Makes a lane that is with no thread wait, until `resume`, `place` or `skip`. */
  hold(lane: number, reason: WaitReason): void {
    this.lanes.wait(lane, reason);
  }

  resume(lane: number): void {
    this.lanes.makeReady(lane);
  }

  /** Takes the first record off a lane that is with no thread, and lets the rest go on. */
  skip(lane: number): void {
    if (this.lanes.removeFirst(lane)) this.resume(lane);
  }

  /** Fills every thread. `metadataBytes` bounds how far a partition may run ahead of its commit point. */
  dispatch(partitions: readonly Partition[], metadataBytes: number): void {
    const { lanes } = this;
    while (this.#toRefill.length > 0) this.sendAhead(this.#toRefill.shift());
    let queue = this.#leastLoaded();
    for (; queue && lanes.readyCount > 0; queue = this.#leastLoaded()) {
      const lane = lanes.takeReady();
      this.place(lane, queue);
      this.sendAhead(lane);
    }
    for (let idle = 0; queue && idle < partitions.length;) {
      const partition = this.#nextTurn(partitions);
      let left = partition.tracker.admissible(TURN_RECORDS, metadataBytes);
      idle = left === 0 ? idle + 1 : 0;
      for (; queue && left > 0; queue = this.#leastLoaded()) {
        left -= this.#admitInto(queue, partition, Math.min(left, queue.lanesPerTurn));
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
    const queue = this.#leastLoaded();
    if (!queue) return NONE;
    const { lanes } = this;
    let lane = preferFresh || lanes.readyCount === 0 ? this.#admitNewLane(partitions, metadataBytes) : NONE;
    if (lane === NONE && lanes.readyCount > 0) {
      for (let turns = Math.floor(random * lanes.readyCount); turns > 0; turns--) this.resume(lanes.takeReady());
      let turns = preferFresh ? Math.min(lanes.readyCount, MOST_AVOIDED) : 0;
      for (; turns > 0 && avoid(lanes.headOf(lanes.peekReady())); turns--) this.resume(lanes.takeReady());
      lane = lanes.takeReady();
    }
    if (lane === NONE) return NONE;
    this.place(lane, queue);
    return lanes.headOf(lane);
  }

  /** Sends the first record of a lane that is with no thread. Every lane enters a thread here. */
  place(lane: number, queue: ThreadQueue): void {
    queue.lanes++;
    this.#send(lane, NONE, queue);
  }

  /** Sends a lane's next records to its thread before they can start, so that a hot key pays no round trip. */
  sendAhead(lane: number): void {
    const { lanes } = this;
    if (lanes.stateOf(lane) !== LaneState.InThread) return;
    const queue = this.queueOf(lane);
    while (lanes.maySendAhead(lane) && queue.takesMoreAhead) {
      this.#send(lane, this.#ticket[lanes.lastSentOf(lane)], queue);
    }
  }

  /** A lane's first record has finished in this thread. */
  finishFirst(id: number, queue: ThreadQueue): void {
    const { lanes } = this;
    const lane = lanes.laneOf(id);
    this.#buffer.ownerOf(id).recordsInThreads--;
    lanes.finishFirst(lane);
    const state = lanes.stateOf(lane);
    if (state !== LaneState.InThread) queue.lanes--;
    else if (lanes.depthOf(lane) > lanes.sentOf(lane)) this.#toRefill.push(lane);
    if (state === LaneState.Loose) this.resume(lane);
  }

  /** A lane's first record came back unfinished, so nothing behind it will start. Returns the lane, which is Loose. */
  takeBackAll(id: number, queue: ThreadQueue): number {
    const lane = this.lanes.laneOf(id);
    this.#takeBack(lane, id, 0, NONE, queue);
    return lane;
  }

  /** Takes back what has not started of a lane that is in a thread. True when that was all: the lane is then Loose. */
  recall(lane: number): boolean {
    const { lanes } = this;
    const queue = this.queueOf(lane);
    let id = lanes.headOf(lane);
    for (let kept = 0, last = NONE; kept < lanes.sentOf(lane); kept++, last = id, id = lanes.nextOf(id)) {
      if (!queue.recall(this.#ticket[id])) continue;
      this.#takeBack(lane, id, kept, last, queue);
      return kept === 0;
    }
    return false;
  }

  /** Takes back all that has not started in a thread, for others to run. In quarantine that is only a suspect, which stays. */
  recallAll(queue: ThreadQueue): void {
    if (queue.reserved === 'quarantine') return;
    for (const ticket of queue.tickets(QUEUED)) {
      const id = queue.recordOf[ticket];
      if (id === NONE) continue;
      const lane = this.lanes.laneOf(id);
      if (this.recall(lane)) this.resume(lane);
    }
  }

  /** Takes partitions' records out of their lanes, but for those that have started. */
  withdraw(partitions: readonly Partition[]): void {
    const { lanes } = this;
    for (const { tracker } of partitions) {
      for (const id of tracker.ids()) {
        if (id === tracker.waiting) break;
        if (this.#table.stateOf(id) === RecordState.Retired) continue;
        const lane = lanes.laneOf(id);
        if (lanes.stateOf(lane) === LaneState.InThread) this.recall(lane);
        lanes.removeUnsent(lane);
      }
    }
    lanes.pruneReady();
  }

  #leastLoaded(): ThreadQueue | undefined {
    const { queues } = this;
    let best: ThreadQueue | undefined;
    for (let i = 0; i < queues.length; i++) {
      if (queues[i].wantsLanes && (best === undefined || queues[i].load < best.load)) best = queues[i];
    }
    return best;
  }

  #nextTurn(partitions: readonly Partition[]): Partition {
    this.#turn = (this.#turn + 1) % partitions.length;
    return partitions[this.#turn];
  }

  /** Admits up to `most` records, and gives their new lanes to this thread. Returns how many it admitted. */
  #admitInto(queue: ThreadQueue, partition: Partition, most: number): number {
    let admitted = 0;
    for (; admitted < most && queue.wantsLanes; admitted++) {
      const lane = this.#admit(partition);
      if (this.lanes.stateOf(lane) === LaneState.Loose) this.place(lane, queue);
      else this.sendAhead(lane);
    }
    return admitted;
  }

  #admit(partition: Partition): number {
    const id = partition.tracker.admit();
    const key = this.#ordering === 'key' ? this.#table.hashOf(id) : this.#ordering === 'none' ? NO_KEY : 0;
    return this.lanes.append(id, partition.id, key);
  }

  #admitNewLane(partitions: readonly Partition[], metadataBytes: number): number {
    for (let tried = 0; tried < partitions.length; tried++) {
      const partition = this.#nextTurn(partitions);
      while (partition.tracker.admissible(1, metadataBytes) > 0) {
        const lane = this.#admit(partition);
        if (this.lanes.stateOf(lane) === LaneState.Loose) return lane;
      }
    }
    return NONE;
  }

  /** `after` is the ticket that must finish first, or NONE. */
  #send(lane: number, after: number, queue: ThreadQueue): void {
    const table = this.#table;
    const id = this.lanes.sendNext(lane, queue.thread);
    const owner = this.#buffer.ownerOf(id);
    if (id >= this.#ticket.length) this.#ticket = grown(this.#ticket, table.capacity);
    this.#ticket[id] = queue.send(id, after, table.attemptsOf(id) + 1, owner.epoch, table.chargeOf(id), this.nowMs);
    owner.recordsInThreads++;
  }

  /** Leaves the thread with the lane's first `kept` records: `last` is the last of those, and `first` the next. */
  #takeBack(lane: number, first: number, kept: number, last: number, queue: ThreadQueue): void {
    const { lanes } = this;
    for (let id = first, left = lanes.sentOf(lane) - kept; left > 0; left--, id = lanes.nextOf(id)) {
      // One that came back through the ring has had its ticket freed.
      if (queue.recordOf[this.#ticket[id]] === id) queue.takeBack(this.#ticket[id]);
      this.#buffer.ownerOf(id).recordsInThreads--;
    }
    lanes.takeBack(lane, kept, last);
    if (kept === 0) queue.lanes--;
  }
}
