import { DUPLICATE, FAILED, OUTCOME_BITS, RETURNED, type Board } from '../../protocol/board.js';
import type { AbortReason, Failure } from '../../protocol/messages.js';
import { NONE } from '../../protocol/slab.js';
import { invariant, type CoreSettings, type Ports } from '../common/index.js';
import type { Partition, RunningRecords } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import { balance } from './balance.js';
import type { Dispatcher } from './dispatcher.js';
import type { FailurePolicy } from './failure-policy.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { slotsOf, ThreadQueue } from './thread-queue.js';

const BALANCE_INTERVAL_MS = 10;

/** Takes buffered records to their end. It fills the threads, hears what became of each record, and passes that on. */
export class Scheduler implements RunningRecords {
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #dispatcher: Dispatcher;
  readonly #failures: FailurePolicy;
  #balancedAtMs = 0;

  constructor(
    settings: CoreSettings,
    ports: Ports,
    buffer: RecordBuffer,
    dispatcher: Dispatcher,
    failures: FailurePolicy,
  ) {
    this.#settings = settings;
    this.#ports = ports;
    this.#buffer = buffer;
    this.#dispatcher = dispatcher;
    this.#failures = failures;
  }

  get busy(): boolean {
    return this.#dispatcher.queues.some((queue) => queue.lanes > 0);
  }

  threadUp(thread: number, board: Board): void {
    const slots = slotsOf(thread, this.#settings.threads, this.#settings.concurrency);
    const slabCharge = this.#settings.bufferBytes / this.#settings.concurrency;
    this.#dispatcher.setQueue(thread, new ThreadQueue(thread, slots, board, this.#ports.threads, slabCharge));
  }

  /** The thread must have stopped, not just been told to. */
  threadDown(thread: number, failure: Failure): void {
    const queue = this.#dispatcher.queueOfThread(thread);
    if (!queue) return;
    this.#readRing(queue);
    this.#failures.threadDied(queue, failure, (ticket) => this.#takeUnfinished(queue.freeTicket(ticket), queue));
    this.#dispatcher.setQueue(thread, undefined);
  }

  /** Begins a tick. */
  collect(nowMs: number): void {
    this.#dispatcher.setTime(nowMs);
    for (const queue of this.#dispatcher.queues) {
      this.#readRing(queue);
      queue.measure(nowMs);
    }
    this.#failures.collected(nowMs);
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

  stop(partitions: readonly Partition[]): void {
    this.#dispatcher.withdraw(partitions);
    this.#failures.withdrawn();
  }

  seal(partitions: readonly Partition[], reason: AbortReason): number {
    const dispatcher = this.#dispatcher;
    let running = 0;
    for (const partition of partitions) {
      if (partition.sealed) continue;
      partition.sealed = true;
      for (const id of partition.recordsInThreads > 0 ? partition.tracker.ids() : []) {
        if (this.#buffer.table.stateOf(id) !== RecordState.InThread) continue;
        const { thread } = dispatcher.queueOf(dispatcher.lanes.laneOf(id));
        this.#ports.threads.abort(thread, dispatcher.ticketOf(id), reason);
        running++;
      }
    }
    return running;
  }

  discard(partition: Partition): void {
    for (const id of partition.tracker.ids()) {
      this.#failures.abandoned(id);
      if (this.#buffer.table.stateOf(id) !== RecordState.InThread) this.#release(id);
    }
    this.#failures.partitionGone();
  }

  /** `checkWait` is given each waiting lane's first record, so that the room which holds it can say that it knows. */
  audit(checkWait: (id: number, reason: WaitReason) => void): void {
    const dispatcher = this.#dispatcher;
    const { lanes, queues } = dispatcher;
    const tallies = queues.map(() => ({ lanes: 0, records: 0 }));
    lanes.audit((lane) => {
      const reason = lanes.waitReasonOf(lane);
      if (reason) checkWait(lanes.headOf(lane), reason);
      this.#auditOrder(lane);
      if (lanes.stateOf(lane) !== LaneState.InThread) return;
      const queue = dispatcher.queueOf(lane);
      const tally = tallies[queues.indexOf(queue)];
      tally.lanes++;
      tally.records += lanes.sentOf(lane);
      for (let id = lanes.headOf(lane), left = lanes.sentOf(lane); left > 0; left--, id = lanes.nextOf(id)) {
        invariant(queue.recordOf[dispatcher.ticketOf(id)] === id, "a record's ticket is another's", id);
      }
    });
    queues.forEach((queue, i) => {
      invariant(queue.lanes === tallies[i].lanes, "a thread's lanes are miscounted", queue.thread);
      queue.audit(tallies[i].records);
    });
  }

  #auditOrder(lane: number): void {
    const buffer = this.#buffer;
    const { lanes } = this.#dispatcher;
    for (let id = lanes.headOf(lane), next = lanes.nextOf(id); next !== NONE; id = next, next = lanes.nextOf(id)) {
      const epochs = buffer.ownerOf(next).epoch - buffer.ownerOf(id).epoch;
      invariant(
        epochs > 0 || (epochs === 0 && buffer.offsetOf(id) < buffer.offsetOf(next)),
        'a lane is out of order',
        lane,
      );
    }
  }

  #send(active: readonly Partition[], leaseUntilMs: number, metadataBytes: number): void {
    const dispatcher = this.#dispatcher;
    const { nowMs } = dispatcher;
    if (nowMs >= leaseUntilMs || !this.#failures.dispatch(active, metadataBytes)) return;
    dispatcher.dispatch(active, metadataBytes);
    if (nowMs - this.#balancedAtMs < BALANCE_INTERVAL_MS) return;
    this.#balancedAtMs = nowMs;
    balance(dispatcher);
  }

  #readRing(queue: ThreadQueue): void {
    const buffer = this.#buffer;
    const failures = this.#failures;
    const { sinceMs, durationsMs } = queue.board;
    for (let left = queue.unread(); left > 0; left--) {
      const entry = queue.read();
      const ticket = entry >> OUTCOME_BITS;
      const outcome = entry & ((1 << OUTCOME_BITS) - 1);
      const id = queue.freeTicket(ticket);
      if (id === NONE) continue;
      if (outcome === RETURNED) {
        if (this.#takeUnfinished(id, queue) !== NONE) failures.returned(id);
        continue;
      }
      const owner = buffer.ownerOf(id);
      owner.stats.observe(durationsMs[ticket]);
      if (outcome === FAILED) {
        const failure = this.#ports.threads.takeFailure(queue.thread, ticket);
        if (this.#takeUnfinished(id, queue) !== NONE) failures.failed(id, failure, sinceMs[ticket]);
        continue;
      }
      this.#dispatcher.finishFirst(id, queue);
      if (owner.sealed) {
        if (owner.state === 'gone') this.#release(id);
        continue;
      }
      if (outcome === DUPLICATE) owner.stats.duplicate++;
      else owner.stats.processed++;
      failures.forget(id);
      buffer.finish(id);
      failures.succeeded(id, sinceMs[ticket]);
    }
  }

  /** Takes a record's lane out of its thread. Returns the record, or NONE if it is no longer ours to run. */
  #takeUnfinished(id: number, queue: ThreadQueue): number {
    const lane = this.#dispatcher.takeBackAll(id, queue);
    const owner = this.#buffer.ownerOf(id);
    this.#failures.leftThread(id);
    if (owner.state === 'active') return id;
    this.#dispatcher.skip(lane);
    if (owner.state === 'gone') this.#release(id);
    return NONE;
  }

  #release(id: number): void {
    this.#failures.forget(id);
    this.#buffer.release(id);
  }
}
