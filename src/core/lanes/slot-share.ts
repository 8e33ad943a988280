import { OVERDUE, RUNNING } from '../../protocol/call-table.js';
import { NO_KEY } from '../../protocol/record-columns.js';
import { Timers } from '../common/index.js';
import { halfOf, type RecordBuffer } from '../records/index.js';
import { LaneState } from './lane-state.js';
import type { WaitReason } from './lane-state.js';
import type { LaneTable } from './lane-table.js';
import type { Limits } from './limits.js';
import type { ThreadQueue } from '../threads/index.js';
import { TroubledKeys } from './troubled-keys.js';

/** Troubled keys always have this share of the slots. While others have work, their calls hold no more of the records' memory. */
const OWN_SHARE = 1 / 4;
/** A call cannot be made to give its slot back, so healthy keys are left twice their recent peak, and this share. */
const SPARE_SHARE = 1 / 8;
const PEAK_MS = 5000;
const HEALTHY_LATELY_MS = 60_000;
const LOOK_INTERVAL_MS = 100;
/** Any odd number that keeps a hash exact, so that partitions' keys seldom meet. */
const PARTITION_STEP = 1_000_003;

/** What it needs of the route's Placement. */
interface Placement {
  readonly lanes: LaneTable;
  readonly limits: Limits | undefined;
  readonly queues: readonly ThreadQueue[];
  readonly nowMs: number;
  keyOf(id: number): number;
  recordsWith(id: number): readonly number[];
  hold(lane: number, reason: WaitReason): void;
  makeReady(lane: number): void;
  recall(lane: number): boolean;
}

/** Bounds the slots of keys that fail, hang or crawl, while healthy keys want them. */
export class SlotShare {
  readonly keys = new TroubledKeys();

  readonly #buffer: RecordBuffer;
  readonly #placement: Placement;
  readonly #ownBytes: number;
  /** The lanes that have had their turn, and are Ready or in a thread. */
  readonly #out = new Set<number>();
  /** The other lanes whose calls were found slow at the last look. */
  readonly #slow = new Set<number>();
  /** By lane, the place of its turn. */
  readonly #waiting = new Map<number, number>();
  /** The line's clock counts slot time, so a key with short calls goes ahead of those that hang. */
  readonly #line = new Timers(() => this.#turn);
  #turn = 0;
  #outBytes = 0;
  #healthyAtMs = -Infinity;
  #peak = { now: 0, before: 0, sinceMs: 0 };
  #lookedAtMs = 0;

  constructor(buffer: RecordBuffer, placement: Placement, bufferBytes: number) {
    this.#ownBytes = OWN_SHARE * halfOf(bufferBytes);
    this.#buffer = buffer;
    this.#placement = placement;
  }

  get waiting(): number {
    const { lanes } = this.#placement;
    return [...this.#waiting.keys()].filter((lane) => lanes.waitReasonOf(lane) === 'slot_share').length;
  }

  isTroubled(id: number): boolean {
    return this.keys.any && this.keys.lastCallMs(this.#keyOf(id)) !== undefined;
  }

  /** It is troubled, or its present or last call is slow. */
  isSlow(id: number): boolean {
    return this.keys.any && this.keys.has(this.#keyOf(id));
  }

  /** It is troubled, and its calls take long. */
  hangs(id: number): boolean {
    return this.keys.any && (this.keys.lastCallMs(this.#keyOf(id)) ?? 0) >= this.keys.slowMs;
  }

  awaits(lane: number): boolean {
    return this.#waiting.has(lane);
  }

  /** Makes a lane wait for its turn. False when it need not. */
  hold(lane: number): boolean {
    if (!this.keys.any || this.#out.has(lane)) return false;
    const lastCallMs = this.keys.lastCallMs(this.#keyOf(this.#placement.lanes.headOf(lane)));
    if (lastCallMs === undefined) return false;
    const turn = this.#turn + 1 + lastCallMs;
    this.#placement.hold(lane, 'slot_share');
    this.#waiting.set(lane, turn);
    this.#line.at(turn, () => this.#release(lane, turn));
    return true;
  }

  noteHealthy(): void {
    this.#healthyAtMs = this.#placement.nowMs;
  }

  /** Both come before the records leave their lanes. `batch` is given for a call of several, which blames none of them. */
  succeeded(id: number, durationMs: number, batch?: readonly number[]): void {
    const { keys } = this;
    const slow = keys.noteSuccess(durationMs);
    if (!slow) this.noteHealthy();
    else if (!batch) keys.add(this.#keyOf(id), durationMs, 1, this.#placement.nowMs);
    if (!keys.any && this.#out.size === 0) return;
    for (const each of batch ?? [id]) {
      if (!slow) keys.remove(this.#keyOf(each));
      this.#leave(each);
    }
  }

  failed(id: number, durationMs: number, again: boolean): void {
    this.keys.noteFailure(this.#keyOf(id), durationMs, again, this.#placement.nowMs);
    this.#leave(id);
  }

  /** A batch has returned, and named these as failed. If it was slow, it has likely waited for them. */
  reported(failed: readonly number[], durationMs: number): void {
    if (durationMs < this.keys.slowMs) return this.noteHealthy();
    for (const id of failed) this.failed(id, durationMs, true);
  }

  /** Finds the calls that have turned out slow. The rings must have been read just before. */
  look(): void {
    const placement = this.#placement;
    const { lanes, nowMs } = placement;
    if (nowMs - this.#lookedAtMs < LOOK_INTERVAL_MS) return;
    this.#lookedAtMs = nowMs;
    this.keys.expire(nowMs);
    this.#slow.clear();
    for (const queue of placement.queues) {
      for (const ticket of queue.tickets(RUNNING, OVERDUE)) {
        const id = queue.recordOf[ticket];
        const durationMs = nowMs - queue.callTable.sinceMs[ticket];
        if (durationMs < this.keys.slowMs || placement.recordsWith(id).length > 1) continue;
        const lane = lanes.laneOf(id);
        this.keys.add(this.#keyOf(id), durationMs, 0, nowMs);
        if (!this.#out.has(lane)) this.#slow.add(lane);
        if (lanes.sentOf(lane) > 1) placement.recall(lane);
      }
    }
  }

  /** Comes before healthy keys are served. */
  releaseOwn(): void {
    if (this.#waiting.size === 0 && this.#out.size === 0) return;
    const { lanes } = this.#placement;
    for (const lane of this.#out) {
      const state = lanes.stateOf(lane);
      if (state !== LaneState.Ready && state !== LaneState.InThread) this.#out.delete(lane);
    }
    this.#releaseUpTo(OWN_SHARE * this.#slots, this.#ownBytes);
  }

  /** Comes after. Returns whether it has released any. */
  releaseSpare(): boolean {
    if (!this.keys.any && this.#waiting.size === 0) return false;
    const { lanes, queues, nowMs } = this.#placement;
    let healthy = queues.reduce((sum, queue) => sum + queue.work, 0) - this.#slow.size;
    for (const lane of this.#out) healthy -= Number(lanes.stateOf(lane) === LaneState.InThread);
    const ageMs = nowMs - this.#peak.sinceMs;
    if (ageMs >= PEAK_MS) this.#peak = { now: 0, before: ageMs < 2 * PEAK_MS ? this.#peak.now : 0, sinceMs: nowMs };
    const peak = Math.max(this.#peak.before, (this.#peak.now = Math.max(this.#peak.now, healthy)));
    const slots = this.#slots;
    const left = slots - this.#slow.size;
    if (nowMs - this.#healthyAtMs >= HEALTHY_LATELY_MS) return this.#releaseUpTo(left - healthy, Infinity);
    return this.#releaseUpTo(Math.floor(left - SPARE_SHARE * slots - 2 * peak), this.#ownBytes);
  }

  releaseAll(): void {
    this.#releaseUpTo(Infinity, Infinity);
  }

  /** Puts the released lanes that no thread has back in line. */
  recall(): void {
    const placement = this.#placement;
    const { lanes } = placement;
    for (const lane of this.#out) if (lanes.stateOf(lane) === LaneState.Ready) this.#out.delete(lane);
    for (let left = lanes.readyCount; left > 0; left--) placement.makeReady(lanes.takeReady());
  }

  get #slots(): number {
    const { limits, queues } = this.#placement;
    return limits?.auto?.limit ?? queues.reduce((sum, queue) => sum + queue.slots, 0);
  }

  #releaseUpTo(most: number, mostBytes: number): boolean {
    const before = this.#out.size;
    if (before >= most || this.#line.nextDueMs === Infinity) return false;
    this.#outBytes = 0;
    for (const lane of this.#out) this.#outBytes += this.#chargeOf(lane);
    while (this.#out.size < most && this.#outBytes < mostBytes && this.#line.nextDueMs < Infinity) {
      this.#turn = this.#line.nextDueMs;
      this.#line.runFirst();
    }
    return this.#out.size > before;
  }

  #leave(id: number): void {
    const lane = this.#placement.lanes.laneOf(id);
    if (this.#out.size > 0) this.#out.delete(lane);
    if (this.#slow.size > 0) this.#slow.delete(lane);
  }

  #chargeOf(lane: number): number {
    const { lanes } = this.#placement;
    return lanes.stateOf(lane) === LaneState.Free ? 0 : this.#buffer.table.chargeOf(lanes.headOf(lane));
  }

  #release(lane: number, turn: number): void {
    if (this.#waiting.get(lane) !== turn) return;
    this.#waiting.delete(lane);
    if (this.#placement.lanes.waitReasonOf(lane) !== 'slot_share') return;
    this.#out.add(lane);
    this.#outBytes += this.#chargeOf(lane);
    this.#placement.makeReady(lane);
  }

  /** A record with no key stands for itself. */
  #keyOf(id: number): number {
    const key = this.#placement.keyOf(id);
    const place = PARTITION_STEP * this.#buffer.ownerOf(id).id;
    return key === NO_KEY ? -1 - place - this.#buffer.offsetOf(id) : key + place;
  }
}
