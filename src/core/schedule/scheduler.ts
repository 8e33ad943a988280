import type { CallTable } from '../../protocol/call-table.js';
import type { AbortReason, Failure } from '../../protocol/messages.js';
import { NONE } from '../../protocol/slab.js';
import { invariant, type PlacedRoute, type Ports } from '../common/index.js';
import type { Partition, RunningRecords } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import { balance } from './balance.js';
import { BatchDispatcher } from './batch-dispatcher.js';
import type { Dispatcher } from './dispatcher.js';
import type { FailurePolicy } from './failure-policy.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { Outcomes } from './outcomes.js';
import { SharedThread, slotsOf, ThreadQueue } from './thread-queue.js';

const BALANCE_INTERVAL_MS = 10;

/** Takes one route's buffered records to their end. It fills the threads, and hears what became of each call. */
export class Scheduler implements RunningRecords {
  readonly #route: PlacedRoute;
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #dispatcher: Dispatcher;
  readonly #batches: BatchDispatcher | undefined;
  readonly #failures: FailurePolicy;
  readonly #outcomes: Outcomes;
  #balancedAtMs = 0;

  constructor(route: PlacedRoute, ports: Ports, buffer: RecordBuffer, dispatcher: Dispatcher, failures: FailurePolicy) {
    this.#route = route;
    this.#ports = ports;
    this.#buffer = buffer;
    this.#dispatcher = dispatcher;
    this.#batches = dispatcher instanceof BatchDispatcher ? dispatcher : undefined;
    this.#failures = failures;
    this.#outcomes = new Outcomes(route, ports, buffer, dispatcher, failures);
  }

  get busy(): boolean {
    return this.#dispatcher.queues.some((queue) => queue.lanes > 0);
  }

  /** How many calls its threads have, started or not. */
  get calls(): number {
    return this.#dispatcher.queues.reduce((sum, queue) => sum + queue.ticketsOut - queue.takenBack, 0);
  }

  threadUp(thread: number, callTable: CallTable, shared = new SharedThread()): void {
    const { index, threads, concurrency, bufferBytes } = this.#route;
    const slots = slotsOf(thread, threads, concurrency, index);
    const place = { thread, route: index, shared };
    this.#dispatcher.setQueue(
      thread,
      new ThreadQueue(place, slots, callTable, this.#ports.threads, bufferBytes / concurrency),
    );
  }

  /** Reads what a thread finished before it died. Every route does that before any calls `threadDown`. */
  readLastOutcomes(thread: number): void {
    const queue = this.#dispatcher.queueOfThread(thread);
    if (queue) this.#outcomes.readRing(queue);
  }

  /** The thread must have stopped, not just been told to. */
  threadDown(thread: number, failure: Failure): void {
    const queue = this.#dispatcher.queueOfThread(thread);
    if (!queue) return;
    this.#outcomes.readRing(queue);
    this.#outcomes.threadDied(queue, failure);
    this.#dispatcher.setQueue(thread, undefined);
  }

  /** It gets no more work, and gives back what it has not started. */
  retireThread(thread: number): void {
    this.#dispatcher.queueOfThread(thread)?.retire();
  }

  pause(paused: readonly Partition[], active: readonly Partition[]): void {
    this.#dispatcher.pause(paused, active);
    this.#failures.paused();
  }

  /** Begins a tick. Returns whether any call has ended. */
  collect(nowMs: number): boolean {
    const dispatcher = this.#dispatcher;
    let any = false;
    dispatcher.setTime(nowMs);
    for (const queue of dispatcher.queues) {
      any ||= queue.unread() > 0;
      this.#outcomes.readRing(queue);
      // A batch that waited in a thread would be smaller than it could be, and a token would be spent before its start.
      if (!this.#batches && !dispatcher.limits?.rate) queue.measure(nowMs);
      // Another route needs this thread empty.
      if (queue.shared.reservations > 0 && !queue.reserved) dispatcher.recallAll(queue);
    }
    this.#failures.collected(nowMs);
    return any;
  }

  dispatch(active: readonly Partition[], leaseUntilMs: number, metadataBytes: number): void {
    this.setLease(leaseUntilMs);
    this.#failures.meet(active);
    this.#send(active, leaseUntilMs, metadataBytes);
    // Only after that is it known whether any record waits for a slot.
    if (this.#failures.review(active, metadataBytes)) this.#send(active, leaseUntilMs, metadataBytes);
    for (const queue of this.#dispatcher.queues) queue.flush();
  }

  setLease(untilMs: number): void {
    for (const queue of this.#dispatcher.queues) queue.setLease(untilMs);
  }

  /** True when its rings are to be read again at once. */
  setAllSent(allSent: boolean): boolean {
    return this.#dispatcher.queues.reduce((any, queue) => queue.setAllSent(allSent) || any, false);
  }

  stop(partitions: readonly Partition[]): void {
    this.#dispatcher.withdraw(partitions);
    this.#failures.withdrawn();
  }

  seal(partitions: readonly Partition[], reason: AbortReason): number {
    const dispatcher = this.#dispatcher;
    // A batch has one signal for all its records.
    const tickets = new Map(dispatcher.queues.map((queue) => [queue, new Set<number>()]));
    let running = 0;
    for (const partition of partitions) {
      if (partition.sealed) continue;
      partition.sealed = true;
      for (const id of partition.recordsInThreads > 0 ? partition.tracker.ids() : []) {
        if (this.#buffer.table.stateOf(id) !== RecordState.InThread) continue;
        tickets.get(dispatcher.queueOf(dispatcher.lanes.laneOf(id)))?.add(dispatcher.ticketOf(id));
        running++;
      }
    }
    for (const [queue, ofQueue] of tickets) for (const ticket of ofQueue) queue.abort(ticket, reason);
    return running;
  }

  discard(partition: Partition): void {
    for (const id of partition.tracker.ids()) {
      this.#failures.abandoned(id);
      if (this.#buffer.table.stateOf(id) !== RecordState.InThread) this.#outcomes.release(id);
    }
    this.#failures.partitionGone();
  }

  /** `checkWait` is given each waiting lane's first record, so that the module which holds it can say that it knows. */
  audit(active: readonly Partition[], checkWait: (id: number, reason: WaitReason) => void): void {
    const dispatcher = this.#dispatcher;
    const { lanes, queues } = dispatcher;
    const tallies = queues.map(() => ({ lanes: 0, calls: 0, records: 0 }));
    lanes.audit((lane) => {
      const reason = lanes.waitReasonOf(lane);
      if (reason) dispatcher.auditWait(lane, reason);
      if (reason) checkWait(lanes.headOf(lane), reason);
      this.#auditOrder(lane);
      if (lanes.stateOf(lane) !== LaneState.InThread) return;
      const queue = dispatcher.queueOf(lane);
      const tally = tallies[queues.indexOf(queue)];
      tally.lanes++;
      tally.records += lanes.sentOf(lane);
      for (let id = lanes.headOf(lane), left = lanes.sentOf(lane); left > 0; left--, id = lanes.nextOf(id)) {
        if (queue.recordOf[dispatcher.ticketOf(id)] !== id) continue;
        tally.calls++;
        tally.records -= dispatcher.recordsWith(id).length;
      }
    });
    queues.forEach((queue, i) => {
      const { lanes: inThread, calls, records } = tallies[i];
      invariant(records === 0, "a thread's records are not those of its calls", queue.thread);
      invariant(queue.lanes === (this.#batches ? calls : inThread), "a thread's lanes are miscounted", queue.thread);
      queue.audit(calls);
    });
    for (const partition of active) this.#batches?.superseded?.audit(partition);
  }

  #auditOrder(lane: number): void {
    const buffer = this.#buffer;
    const { lanes } = this.#dispatcher;
    for (let id = lanes.headOf(lane), next = lanes.nextOf(id); next !== NONE; id = next, next = lanes.nextOf(id)) {
      const later = buffer.ownerOf(next).assignmentId - buffer.ownerOf(id).assignmentId;
      invariant(
        later > 0 || (later === 0 && buffer.offsetOf(id) < buffer.offsetOf(next)),
        'a lane is out of order',
        lane,
      );
    }
  }

  #send(active: readonly Partition[], leaseUntilMs: number, metadataBytes: number): void {
    const dispatcher = this.#dispatcher;
    const { nowMs } = dispatcher;
    if (nowMs >= leaseUntilMs) return;
    if (!this.#failures.dispatch(active, metadataBytes)) return this.#batches?.stopSplitting();
    dispatcher.dispatch(active, metadataBytes);
    if (this.#batches || nowMs - this.#balancedAtMs < BALANCE_INTERVAL_MS) return;
    this.#balancedAtMs = nowMs;
    balance(dispatcher);
  }
}
