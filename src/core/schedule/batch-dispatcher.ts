import { QUEUED } from '../../protocol/call-table.js';
import { NONE } from '../../protocol/slab.js';
import { invariant, type BatchSettings, type KafkaPort, type PlacedRoute, type Timers } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import { BatchParts, headsOf } from './batch-parts.js';
import { Dispatcher, TURN_RECORDS } from './dispatcher.js';
import { LaneState, type WaitReason } from './lane-state.js';
import { Superseded } from './superseded.js';
import type { ThreadQueue } from './thread-queue.js';

/**
 * With a backlog, lanes are made for this many batches before the first is sent. A key's later records then join its
 * earlier ones, so a sink can fold them. More would keep a quiet partition waiting behind a busy one for longer.
 */
const BATCHES_AHEAD = 32;

/** What the next batch would hold. */
interface Tally {
  records: number;
  bytes: number;
}

/**
 * Sends a route's records in batches. A lane is in one batch at a time, with its records side by side. A batch of one
 * record is an ordinary call, so retries, probes and suspects need nothing of their own.
 */
export class BatchDispatcher extends Dispatcher {
  readonly superseded: Superseded | undefined;

  readonly #settings: BatchSettings;
  readonly #buffer: RecordBuffer;
  readonly #parts = new BatchParts(this.lanes);
  /** How many records of a lane a batch takes. */
  readonly #mostOfLane: number;
  /** The calls of several records that are in threads, by their first. */
  readonly #sent = new Map<number, readonly number[]>();
  /** The unfinished records that have failed, and whether each must run alone: a call of its own has thrown. */
  readonly #failed = new Map<number, boolean>();
  /** Since when a record could have started, but for its batch not being full. */
  #openedAtMs: number | undefined;
  #dueAtMs = Infinity;

  constructor(buffer: RecordBuffer, route: PlacedRoute, settings: BatchSettings, timers: Timers, kafka: KafkaPort) {
    super(buffer, route, timers);
    this.#settings = settings;
    this.#buffer = buffer;
    this.superseded =
      settings.keep === 'last' ? new Superseded(buffer, this.lanes, kafka, route.bufferBytes) : undefined;
    this.#mostOfLane = this.superseded || route.keyRateLimit ? 1 : Infinity;
  }

  override get dueAtMs(): number {
    return Math.min(super.dueAtMs, this.#dueAtMs);
  }

  override get anyReady(): boolean {
    return super.anyReady || this.#parts.next !== undefined;
  }

  override setTime(nowMs: number): void {
    super.setTime(nowMs);
    this.#dueAtMs = Infinity;
  }

  override waitReasonOf(id: number): WaitReason | undefined {
    const filling = this.#openedAtMs !== undefined && this.#buffer.table.stateOf(id) === RecordState.InLane;
    return super.waitReasonOf(id) ?? (filling ? 'batch_wait' : undefined);
  }

  override standInFor(id: number): number {
    return this.superseded?.survivorOf(id) ?? id;
  }

  override recordsWith(id: number): readonly number[] {
    return this.#sent.get(id) ?? [id];
  }

  override dispatch(partitions: readonly Partition[], metadataBytes: number): void {
    for (let queue = this.leastLoaded(); queue; queue = this.leastLoaded()) {
      this.#admitAhead(partitions, metadataBytes);
      const part = this.#parts.next;
      if (part?.some((id) => this.isPaused(id))) {
        this.stopSplitting();
      } else if (part && this.#keysAreDue(part)) {
        if (this.limits?.hasTokens(part.length) === false) return;
        this.#parts.takeNext();
        this.#send(part, queue);
      } else if (this.#closes(this.#tally())) {
        this.#send(this.#take(), queue);
      } else {
        return;
      }
    }
  }

  /** The first record has gone to the dead-letter topic. */
  override skip(lane: number): void {
    if (this.superseded?.fallBack(lane)) this.resume(lane);
    else super.skip(lane);
  }

  override recallAll(queue: ThreadQueue): void {
    this.#recallBatches(queue, () => true);
    super.recallAll(queue);
  }

  override shorten(lane: number, keep: number): number[] {
    const removed = super.shorten(lane, keep);
    if (removed.length > 0) this.#parts.retain((id) => this.#buffer.table.stateOf(id) !== RecordState.Retired);
    return removed;
  }

  override withdraw(partitions: readonly Partition[]): void {
    const stays = (id: number): boolean => this.#buffer.ownerOf(id).state === 'active';
    for (const queue of this.queues) this.#recallBatches(queue, (ids) => !ids.every(stays));
    this.#parts.retain(stays);
    super.withdraw(partitions);
  }

  override auditWait(lane: number, reason: WaitReason): void {
    if (reason === 'batch_split') invariant(this.#parts.has(this.lanes.headOf(lane)), 'a lane is in no part', lane);
    super.auditWait(lane, reason);
  }

  /** Takes a call that is over, by its first record. Returns its records if it had several: each is then on its own. */
  end(id: number, queue: ThreadQueue): readonly number[] | undefined {
    const ids = this.#sent.get(id);
    if (!ids) return undefined;
    this.#sent.delete(id);
    this.countApart(queue, headsOf(ids, this.lanes).length);
    return ids;
  }

  /** Takes the records of a batch that has failed. Their lanes are Loose. */
  split(ids: readonly number[]): void {
    this.#parts.split(ids);
  }

  /** In an outage every part would fail. */
  stopSplitting(): void {
    for (const head of this.#parts.clear()) this.resume(this.lanes.laneOf(head));
  }

  noteFailure(id: number, alone: boolean): void {
    this.#failed.set(id, alone);
  }

  /** The record's id is about to be free. */
  forget(id: number): void {
    this.#parts.forget(id);
    if (this.#failed.size > 0) this.#failed.delete(id);
  }

  protected override recallPaused(): void {
    for (const queue of this.queues) this.#recallBatches(queue, (ids) => ids.some((id) => this.isPaused(id)));
    super.recallPaused();
  }

  #admitAhead(partitions: readonly Partition[], metadataBytes: number): void {
    const { lanes } = this;
    const mostLanes = BATCHES_AHEAD * this.#mostRecords;
    for (let idle = 0; idle < partitions.length && lanes.readyCount < mostLanes;) {
      const partition = this.nextTurn(partitions);
      let left = partition.tracker.admissible(Math.min(TURN_RECORDS, this.#mostRecords), metadataBytes);
      idle = left === 0 ? idle + 1 : 0;
      for (; left > 0; left--) {
        const lane = this.admit(partition);
        if (lane !== NONE && lanes.stateOf(lane) === LaneState.Loose) lanes.makeReady(lane);
      }
    }
  }

  /** Counts no further than a full batch. */
  #tally(): Tally {
    const { lanes } = this;
    const tally = { records: 0, bytes: 0 };
    for (let i = 0; i < lanes.readyCount && !this.#isFull(tally); i++) {
      let id = lanes.headOf(lanes.readyAt(i));
      // It has had its wait.
      if (this.#partAt(id)) return { records: Infinity, bytes: 0 };
      for (
        let left = this.#mostOfLane;
        left > 0 && id !== NONE && !this.#isFull(tally);
        left--, id = lanes.nextOf(id)
      ) {
        tally.records++;
        tally.bytes += this.#buffer.bytesOf(id);
      }
    }
    return tally;
  }

  #closes(tally: Tally): boolean {
    this.#openedAtMs = tally.records > 0 ? (this.#openedAtMs ?? this.nowMs) : undefined;
    if (this.#openedAtMs === undefined) return false;
    const closesAtMs = this.#openedAtMs + this.#settings.waitMs;
    const wanted = Math.min(tally.records, this.#settings.records);
    if (this.nowMs >= closesAtMs || (this.#isFull(tally) && this.limits?.hasTokens(wanted) !== false)) return true;
    this.#dueAtMs = Math.min(this.#dueAtMs, closesAtMs);
    return false;
  }

  /** Takes a batch off the oldest Ready lanes. Those that must run apart become parts, so it may be empty. */
  #take(): number[] {
    const { lanes } = this;
    const most = Math.min(this.#settings.records, this.limits?.rate?.tokens ?? Infinity);
    const ids: number[] = [];
    let bytesLeft = this.#settings.bytes;
    // A record that is larger than a batch goes alone.
    const fits = (id: number): boolean =>
      ids.length === 0 || (ids.length < most && this.#buffer.bytesOf(id) <= bytesLeft);
    this.#openedAtMs = undefined;
    while (lanes.readyCount > 0 && ids.length < most) {
      const lane = lanes.readyAt(0);
      const part = this.#partAt(lanes.headOf(lane));
      if (part) {
        lanes.takeReady();
        this.#parts.add(part);
        continue;
      }
      // A record that has failed keeps its attempts, and its claim to a dead letter.
      if (!this.#failed.has(lanes.headOf(lane))) this.superseded?.skipToNewest(lane);
      let id = lanes.headOf(lane);
      if (!fits(id)) break;
      lanes.takeReady();
      for (let left = this.#mostOfLane; left > 0 && id !== NONE && fits(id); left--, id = lanes.nextOf(id)) {
        ids.push(id);
        bytesLeft -= this.#buffer.bytesOf(id);
      }
    }
    return ids;
  }

  #send(ids: readonly number[], queue: ThreadQueue): void {
    if (ids.length === 0) return;
    if (ids.length > 1) this.#sent.set(ids[0], ids);
    this.#parts.sent(ids);
    this.placeTogether(ids, queue);
  }

  /** What a lane must run apart from the others, if anything. An outage gives attempts back, which clears a record. */
  #partAt(head: number): readonly number[] | undefined {
    const alone = this.#failed.size > 0 && this.#failed.get(head) && this.#buffer.table.attemptsOf(head) > 0;
    return alone ? [head] : this.#parts.following(head);
  }

  #keysAreDue(ids: readonly number[]): boolean {
    if (!this.limits?.keyRate) return true;
    const dueAtMs = ids.reduce((latestMs, id) => Math.max(latestMs, this.keyDueAtMs(id)), 0);
    if (dueAtMs > this.nowMs) this.#dueAtMs = Math.min(this.#dueAtMs, dueAtMs);
    return dueAtMs <= this.nowMs;
  }

  #recallBatches(queue: ThreadQueue, wanted: (ids: readonly number[]) => boolean): void {
    for (const ticket of queue.tickets(QUEUED)) {
      const first = queue.recordOf[ticket];
      const ids = this.#sent.get(first);
      if (!ids || !wanted(ids) || !queue.recall(ticket)) continue;
      this.end(first, queue);
      for (const head of headsOf(ids, this.lanes)) this.resume(this.takeBackAll(head, queue));
    }
  }

  get #mostRecords(): number {
    return Math.min(this.#settings.records, this.limits?.rate?.burst ?? Infinity);
  }

  #isFull({ records, bytes }: Tally): boolean {
    return records >= this.#mostRecords || bytes >= this.#settings.bytes;
  }
}
