import { QUEUED } from '../../protocol/call-table.js';
import { NO_KEY } from '../../protocol/record-columns.js';
import { ENTRY_ATTEMPT, ENTRY_ASSIGNMENT, ENTRY_LANE, ENTRY_RECORD, ENTRY_WORDS, NONE } from '../../protocol/slab.js';
import { grown, IntQueue, invariant, type PlacedRoute, type RouteSettings, type Timers } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer, type RecordTable } from '../records/index.js';
import type { ThreadQueue } from '../threads/index.js';
import { headsOf } from './batch-parts.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { LaneTable } from './lane-table.js';
import { Limits } from './limits.js';
import { SlotShare } from './slot-share.js';

/** A thread whose slots are taken loses no time by such a lane's round trips, and its records would only age there. */
const SHORT_LANE = 8;

/** Moves one route's lanes into threads, and out of them again. Dispatcher chooses which. */
export class Placement {
  readonly lanes: LaneTable;
  readonly limits: Limits | undefined;
  readonly share: SlotShare;
  /** Written by Scheduler: records run alone. */
  halted = false;
  /** Those of the threads that are up. */
  queues: readonly ThreadQueue[] = [];
  /** The time of this tick. */
  nowMs = 0;

  readonly #buffer: RecordBuffer;
  readonly #table: RecordTable;
  readonly #ordering: RouteSettings['ordering'];
  readonly #timers: Timers;
  /** A thread starts what was sent ahead without asking, so nothing is where each start needs a token. */
  readonly #sendsAhead: boolean;
  /** By lane, until when it waits for its key's rate limit. */
  readonly #keyDueAtMs = new Map<number, number>();
  readonly #byThread: (ThreadQueue | undefined)[] = [];
  /** Lanes whose thread may have room for more of their records. */
  readonly #toRefill = new IntQueue();
  /** By record id, while it is InThread. */
  #ticket = new Int32Array(0);
  /** The calls of several records that are in threads, by their first. */
  readonly #together = new Map<number, readonly number[]>();
  /** The ids of the partitions in which nothing may start. */
  #paused: ReadonlySet<number> = new Set();

  constructor(buffer: RecordBuffer, route: PlacedRoute, timers: Timers) {
    this.#buffer = buffer;
    this.#table = buffer.table;
    this.#ordering = route.ordering;
    this.#timers = timers;
    this.#sendsAhead = !route.batch && !route.rateLimit && !route.keyRateLimit;
    this.limits = Limits.of(route);
    this.lanes = new LaneTable(buffer.table);
    this.share = new SlotShare(buffer, this, route.bufferBytes);
  }

  setTime(nowMs: number): void {
    this.nowMs = nowMs;
    this.limits?.tick(nowMs);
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

  /** The records of the call that has this one first. */
  recordsWith(id: number): readonly number[] {
    return this.#together.get(id) ?? [id];
  }

  /** What orders a record within its partition, or NO_KEY. */
  keyOf(id: number): number {
    return this.#ordering === 'key' ? this.#table.hashOf(id) : this.#ordering === 'none' ? NO_KEY : 0;
  }

  /** The lane that a waiting record would join, or NONE. */
  findLane(id: number, partition: Partition): number {
    return this.lanes.find(partition.id, this.keyOf(id));
  }

  /** It waits only for its turn, or its first record has been queued for less than `queuedMs`, or run for less than `runMs`. */
  moves(lane: number, queuedMs: number, runMs: number): boolean {
    const state = this.lanes.stateOf(lane);
    if (state !== LaneState.InThread) return state === LaneState.Ready;
    const queue = this.queueOf(lane);
    const ticket = this.#ticket[this.lanes.headOf(lane)];
    const mostMs = queue.stateOf(ticket) === QUEUED ? queuedMs : runMs;
    return this.nowMs - queue.callTable.sinceMs[ticket] < mostMs;
  }

  /** How many more calls its limits allow now. */
  room(): number {
    return this.limits ? this.limits.room(this.queues) : Infinity;
  }

  /** The thread that should get the next call, if one may start. */
  leastLoaded(): ThreadQueue | undefined {
    const { queues } = this;
    if (this.room() <= 0) return undefined;
    let best: ThreadQueue | undefined;
    for (let i = 0; i < queues.length; i++) {
      const queue = queues[i];
      if (!queue.wantsLanes) continue;
      if (queue.takesOneMore) return queue;
      if (best === undefined || queue.load < best.load) best = queue;
    }
    return best;
  }

  /** Makes a lane that is with no thread wait, until it is resumed, placed or skipped. */
  hold(lane: number, reason: WaitReason): void {
    this.lanes.wait(lane, reason);
  }

  resume(lane: number): void {
    if (!this.#holdForKey(lane)) this.makeReady(lane);
  }

  isPaused(id: number): boolean {
    return this.#paused.size > 0 && this.#paused.has(this.#buffer.ownerOf(id).id);
  }

  pauses({ id }: Partition): boolean {
    return this.#paused.has(id);
  }

  /** From now on nothing starts in `paused`, which are some of `active`. What has started goes on. */
  pause(paused: readonly Partition[], active: readonly Partition[]): void {
    const { lanes } = this;
    const before = this.#paused;
    this.#paused = new Set(paused.map(({ id }) => id));
    const changed = active.filter(({ id }) => before.has(id) !== this.#paused.has(id));
    if (changed.length === 0) return;
    for (const queue of this.queues) this.#recallSome(queue, (id) => this.isPaused(id));
    for (let left = lanes.readyCount; left > 0; left--) this.makeReady(lanes.takeReady());
    for (const { tracker } of changed) {
      for (const id of tracker.ids()) {
        if (id === tracker.waiting) break;
        if (lanes.waitReasonAt(id) === 'paused') this.resume(lanes.laneOf(id));
      }
    }
  }

  /** Takes a record that has run, before it leaves its lane. */
  ran(id: number, startedAtMs: number): void {
    this.limits?.keyRate?.started(this.#buffer.ownerOf(id).id, this.keyOf(id), startedAtMs);
  }

  /** A lane that waits for one of this module's reasons must have somebody who will end the wait. */
  auditWait(lane: number, reason: WaitReason): void {
    if (reason === 'key_rate_limit') invariant(this.#keyDueAtMs.has(lane), 'a lane waits for no timer', lane);
    if (reason === 'slot_share') invariant(this.share.awaits(lane), 'a lane waits for no turn', lane);
    if (reason === 'paused') invariant(this.isPaused(this.lanes.headOf(lane)), 'a lane waits for no pause', lane);
  }

  /** Sends the first record of a lane that is with no thread. It runs alone. */
  place(lane: number, queue: ThreadQueue): void {
    this.limits?.rate?.spend(1);
    this.move(lane, queue);
  }

  /** Places a lane that has just been recalled, and has had its token. */
  move(lane: number, queue: ThreadQueue): void {
    queue.lanes++;
    this.#send(lane, NONE, queue);
  }

  /** Sends a lane's next records to its thread before they can start, so that a hot key pays no round trip. */
  sendAhead(lane: number): void {
    const { lanes } = this;
    if (lanes.stateOf(lane) !== LaneState.InThread || !this.#sendsAhead || this.halted) return;
    if (this.isPaused(lanes.headOf(lane)) || this.share.isTroubled(lanes.headOf(lane))) return;
    const queue = this.queueOf(lane);
    if (queue.lanes > queue.slots && lanes.depthOf(lane) <= SHORT_LANE) return;
    while (lanes.maySendAhead(lane) && queue.takesMoreAhead) {
      this.#send(lane, this.#ticket[lanes.lastSentOf(lane)], queue);
    }
  }

  /** Sends more ahead to the lanes that have finished a record since the last call. */
  refill(): void {
    while (this.#toRefill.length > 0) this.sendAhead(this.#toRefill.shift());
  }

  /** A lane's first record has finished in this thread. */
  finishFirst(id: number, queue: ThreadQueue): void {
    const { lanes } = this;
    const lane = lanes.laneOf(id);
    this.#buffer.ownerOf(id).recordsInThreads--;
    lanes.finishFirst(lane);
    const state = lanes.stateOf(lane);
    if (state !== LaneState.InThread) queue.lanes--;
    else if (this.#sendsAhead && lanes.depthOf(lane) > lanes.sentOf(lane)) this.#toRefill.push(lane);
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
    this.#recallSome(queue, () => true);
  }

  /** Takes all but a lane's first `keep` records out of it, as far as they have not started. Returns them. */
  shorten(lane: number, keep: number): number[] {
    if (this.#sendsAhead && this.lanes.sentOf(lane) > keep && this.recall(lane)) this.resume(lane);
    return this.lanes.shorten(lane, keep);
  }

  /** Takes partitions' records out of their lanes, but for those that have started. */
  withdraw(partitions: readonly Partition[]): void {
    const { lanes } = this;
    const leaves = (id: number): boolean => this.#buffer.ownerOf(id).state !== 'active';
    for (const queue of this.#together.size > 0 ? this.queues : []) {
      for (const ticket of queue.tickets(QUEUED)) this.#recallTogether(queue, ticket, leaves);
    }
    for (const { tracker } of partitions) {
      for (const id of tracker.ids()) {
        if (id === tracker.waiting) break;
        const state = this.#table.stateOf(id);
        if (state !== RecordState.InLane && state !== RecordState.InThread) continue;
        const lane = lanes.laneOf(id);
        if (lanes.stateOf(lane) === LaneState.InThread) this.recall(lane);
        lanes.removeUnsent(lane);
      }
    }
    lanes.pruneReady();
  }

  keyDueAtMs(id: number): number {
    return this.limits?.keyRate?.dueAtMs(this.#buffer.ownerOf(id).id, this.keyOf(id)) ?? -Infinity;
  }

  makeReady(lane: number): void {
    if (this.isPaused(this.lanes.headOf(lane))) this.hold(lane, 'paused');
    else if (!this.share.hold(lane)) this.lanes.makeReady(lane);
  }

  /** Sends these records, each the next of its lane, under one ticket. */
  placeTogether(ids: readonly number[], queue: ThreadQueue): void {
    const entries = new Int32Array(ids.length * ENTRY_WORDS);
    for (let i = 0, at = 0; i < ids.length; i++, at += ENTRY_WORDS) {
      const id = ids[i];
      entries[at + ENTRY_RECORD] = id;
      entries[at + ENTRY_LANE] = this.lanes.laneOf(id);
      entries[at + ENTRY_ATTEMPT] = this.#table.attemptsOf(id) + 1;
      entries[at + ENTRY_ASSIGNMENT] = this.#buffer.ownerOf(id).assignmentId;
    }
    this.#countAsSent(ids, queue, queue.sendBatch(entries, this.nowMs));
    this.limits?.rate?.spend(ids.length);
  }

  /** Gives lanes to a call that a run has started. `ids` are the partition's first waiting records, in the call's order. */
  adopt(partition: Partition, ids: readonly number[], queue: ThreadQueue, ticket: number): void {
    for (let left = ids.length; left > 0; left--) this.append(partition.tracker.admit(), partition);
    this.#countAsSent(ids, queue, ticket);
  }

  /**
   * Takes a call that is over, by its first record, and returns its records if it had several. Each of their lanes then
   * counts, and leaves its thread, as if it had run alone.
   */
  endTogether(id: number, queue: ThreadQueue): readonly number[] | undefined {
    const ids = this.#together.size > 0 ? this.#together.get(id) : undefined;
    if (!ids) return undefined;
    this.#together.delete(id);
    queue.lanes += headsOf(ids, this.lanes).length - 1;
    return ids;
  }

  append(id: number, partition: Partition): number {
    const lane = this.lanes.append(id, partition.id, this.keyOf(id));
    if (this.lanes.stateOf(lane) === LaneState.Loose && !this.#holdForKey(lane)) this.share.hold(lane);
    return lane;
  }

  #recallSome(queue: ThreadQueue, wanted: (id: number) => boolean): void {
    if (queue.reserved === 'quarantine') return;
    for (const ticket of queue.tickets(QUEUED)) {
      const id = queue.recordOf[ticket];
      if (id === NONE || this.#recallTogether(queue, ticket, wanted) || !wanted(id)) continue;
      const lane = this.lanes.laneOf(id);
      if (this.recall(lane)) this.resume(lane);
    }
  }

  /** False for a ticket that has a single record. */
  #recallTogether(queue: ThreadQueue, ticket: number, wanted: (id: number) => boolean): boolean {
    const ids = this.#together.get(queue.recordOf[ticket]);
    if (ids?.some(wanted) && queue.recall(ticket)) {
      this.endTogether(ids[0], queue);
      for (const head of headsOf(ids, this.lanes)) this.resume(this.takeBackAll(head, queue));
    }
    return ids !== undefined;
  }

  #countAsSent(ids: readonly number[], queue: ThreadQueue, ticket: number): void {
    if (this.#ticket.length < this.#table.capacity) this.#ticket = grown(this.#ticket, this.#table.capacity);
    for (const id of ids) {
      this.lanes.sendNext(this.lanes.laneOf(id), queue.thread);
      this.#buffer.ownerOf(id).recordsInThreads++;
      this.#ticket[id] = ticket;
    }
    if (ids.length > 1) this.#together.set(ids[0], ids);
    queue.lanes++;
  }

  /** False when its key may start. */
  #holdForKey(lane: number): boolean {
    if (!this.limits?.keyRate) return false;
    const dueAtMs = this.keyDueAtMs(this.lanes.headOf(lane));
    if (dueAtMs <= this.nowMs) return false;
    this.hold(lane, 'key_rate_limit');
    this.#keyDueAtMs.set(lane, dueAtMs);
    this.#timers.at(dueAtMs, () => {
      if (this.#keyDueAtMs.get(lane) !== dueAtMs) return;
      this.#keyDueAtMs.delete(lane);
      if (this.lanes.waitReasonOf(lane) === 'key_rate_limit') this.makeReady(lane);
    });
    return true;
  }

  /** `after` is the ticket that must finish first, or NONE. */
  #send(lane: number, after: number, queue: ThreadQueue): void {
    const table = this.#table;
    const id = this.lanes.sendNext(lane, queue.thread);
    const owner = this.#buffer.ownerOf(id);
    if (id >= this.#ticket.length) this.#ticket = grown(this.#ticket, table.capacity);
    this.#ticket[id] = queue.send(
      id,
      after,
      table.attemptsOf(id) + 1,
      owner.assignmentId,
      table.chargeOf(id),
      this.nowMs,
    );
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
