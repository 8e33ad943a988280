import { QUEUED } from '../protocol/call-table.js';
import { NONE } from '../protocol/slab.js';
import type { Failures } from './failure/index.js';
import type { Intake, IntakeListener } from './fetch/index.js';
import type { Partition } from './group/index.js';
import { LaneState, type Dispatcher, type Placement } from './lanes/index.js';
import type { KeyStatus, ParkingHost, RecordStatus } from './park/index.js';
import type { RecordBuffer } from './records/index.js';

/** Translates parking's keys and records into one route's lanes and calls. */
export class ParkingAdapter implements ParkingHost {
  readonly #buffer: RecordBuffer;
  readonly #intake: Intake;
  readonly #listener: IntakeListener;
  readonly #dispatcher: Dispatcher;
  readonly #placement: Placement;
  readonly #failures: Failures;

  constructor(
    buffer: RecordBuffer,
    intake: Intake,
    listener: IntakeListener,
    dispatcher: Dispatcher,
    failures: Failures,
  ) {
    this.#buffer = buffer;
    this.#intake = intake;
    this.#listener = listener;
    this.#dispatcher = dispatcher;
    this.#placement = dispatcher.placement;
    this.#failures = failures;
  }

  get nowMs(): number {
    return this.#placement.nowMs;
  }

  get hasFreeSlot(): boolean {
    return this.#placement.queues.some(({ lanes, slots }) => lanes < slots);
  }

  isPaused(partition: Partition): boolean {
    return this.#placement.pauses(partition);
  }

  isOutOfRoom(partition: Partition): boolean {
    return this.#intake.isOutOfRoom(partition);
  }

  isSameTopic(partition: Partition, topicId: string | undefined): boolean {
    return this.#listener.isSameTopic(partition, topicId);
  }

  keyStatus(partition: Partition, hash: number): KeyStatus | undefined {
    const { lanes } = this.#placement;
    const lane = lanes.find(partition.id, hash);
    if (lane === NONE) return undefined;
    const failing = this.#failures.hasFailed(lanes.headOf(lane));
    return {
      state: failing ? 'failing' : this.#waitsForThread(lane) ? 'queued' : 'busy',
      records: lanes.depthOf(lane),
      slow: this.#placement.share.isSlow(lanes.headOf(lane)),
    };
  }

  recordStatus(id: number): RecordStatus {
    const standIn = this.#dispatcher.standInFor(id);
    const reason = this.#dispatcher.waitReasonOf(standIn);
    const failed = this.#failures.failureOf(standIn);
    return {
      timestampMs: this.#buffer.table.timestampOf(standIn),
      rateLimited: reason === 'key_rate_limit' || reason === 'rate_limit',
      failure: failed && { errorClass: failed.failure.name, startedAtMs: failed.startedAtMs },
    };
  }

  takeBack(partition: Partition, hash: number, keep: number): number[] {
    const { lanes } = this.#placement;
    const lane = lanes.find(partition.id, hash);
    const ids = this.#dispatcher.shorten(lane, keep);
    this.#failures.carry(lanes.headOf(lane));
    return ids;
  }

  neededAtMs(id: number): number | undefined {
    if (this.#failures.hasFailed(id)) return this.#failures.neededAtMs(id);
    const { lanes } = this.#placement;
    return lanes.waitReasonAt(id) === 'slot_share' && lanes.headOf(lanes.laneOf(id)) === id ? this.nowMs : undefined;
  }

  letGo(id: number): void {
    this.#dispatcher.drop(this.#placement.lanes.laneOf(id));
    this.#failures.letGo(id);
  }

  run(partition: Partition, id: number): void {
    this.#dispatcher.admitParked(id, partition);
  }

  #waitsForThread(lane: number): boolean {
    const placement = this.#placement;
    const { lanes } = placement;
    if (lanes.stateOf(lane) !== LaneState.InThread) return lanes.stateOf(lane) === LaneState.Ready;
    const { states, sinceMs } = placement.queueOf(lane).callTable;
    const ticket = placement.ticketOf(lanes.headOf(lane));
    // A quick call that has started during this tick shows as running until the ring is read again.
    return states[ticket] === QUEUED || sinceMs[ticket] > placement.nowMs;
  }
}
