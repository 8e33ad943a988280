import { createRecordColumns, type RecordColumns } from '../../protocol/record-columns.js';
import { NONE } from '../../protocol/slab.js';
import { nameOf } from '../common/index.js';
import { callsForSearch, type Partition } from '../group/index.js';
import { halfOf } from '../records/index.js';
import { CatchUp } from './catch-up.js';
import { Evictions } from './evictions.js';
import { Laggards } from './laggards.js';
import type { ParkingParts } from './host.js';
import { describeParked, type ParkingSnapshot } from './snapshot.js';

const LOOK_INTERVAL_MS = 50;
/** A look visits every partition, so with many it comes less often. */
const MOST_LOOK_INTERVAL_MS = 250;
const PARTITIONS_PER_MS = 4;
const READ_RECORDS = 4096;
/** Each pass has a prefetch of its own. */
const MOST_PASSES = 4;
/** Of the memory for dequeued records: what keys that catch up may hold, and what keys may hold when they are parked. */
const CATCH_UP_SHARE = 1 / 4;
const PARKED_SHARE = 1 / 2;
/** Nothing frees memory during a search for a crashing record, so its keys may go beyond all that fetching can take. */
const SEARCH_SHARE = 3 / 2;

/** Parks one route's keys that hold up their partitions, and has them catch up from the log. */
export class Parking {
  /** When it next has something to do without news from outside. */
  dueAtMs = Infinity;
  /** Some partition waits because its gap map can list no more keys. */
  anyFull = false;
  readonly evictions: Evictions;

  readonly #parts: ParkingParts;
  readonly #laggards: Laggards;
  readonly #limitBytes: number;
  /** The partitions that have parked keys. Those whose turn is next come first. */
  readonly #catchUps = new Map<Partition, CatchUp>();
  #columns: RecordColumns | undefined;
  #met: readonly Partition[] = [];
  #lookAtMs = 0;
  /** How many partitions had keys that wanted records. */
  #sharers = 1;

  constructor(parts: ParkingParts) {
    this.#parts = parts;
    this.#laggards = new Laggards(parts);
    this.evictions = new Evictions(parts);
    this.#limitBytes = halfOf(parts.route.bufferBytes);
  }

  get anyParked(): boolean {
    return this.#catchUps.size > 0;
  }

  describe(partition: Partition, nowMs: number): ParkingSnapshot {
    return { ...describeParked(partition, this.#parts.host, nowMs), parkingFull: this.#laggards.isFull(partition) };
  }

  /** For how long the partition's parked keys have waited for records and got none, and why. */
  holdupOf(partition: Partition, nowMs: number): { forMs: number; detail: string } | undefined {
    const pass = this.#catchUps.get(partition)?.pass;
    if (partition.state !== 'active' || pass?.silentSinceMs === undefined) return undefined;
    const detail = `its parked keys' records cannot be read again (${pass.problem ?? 'the leader sends none'})`;
    return { forMs: nowMs - pass.silentSinceMs, detail };
  }

  /** Comes between the last finish and a commit: a key that has caught up may have gone on among the others. */
  prune(): void {
    for (const [owner, { pass }] of this.#catchUps) {
      const { topic, partition, tracker, state } = owner;
      const keys = state === 'gone' ? 0 : tracker.parked.prune(tracker.edge);
      if (keys > 0) this.#parts.ports.emit({ type: 'keys-caught-up', topic, partition, keys });
      const paused = this.#rests(owner);
      if (paused) pass.rest();
      if (state !== 'active' || paused || tracker.parked.size === 0) pass.stop();
      if (state === 'gone' || tracker.parked.size === 0) this.#catchUps.delete(owner);
    }
  }

  /** Follows a dispatch. Returns whether it has changed what could run. */
  tick(active: readonly Partition[], metadataBytes: number, nowMs: number): boolean {
    this.dueAtMs = Infinity;
    if (this.#parts.route.ordering !== 'key') return false;
    if (active !== this.#met) {
      this.#met = active;
      for (const partition of active) if (partition.tracker.parked.size > 0) this.#catchUpOf(partition);
    }
    const before = this.#parts.buffer.records;
    const parked = nowMs >= this.#lookAtMs && this.#look(active, metadataBytes, nowMs);
    if (this.#catchUps.size === 0) return false;

    const own = [...this.#catchUps].filter(([each]) => each.state === 'active' && !this.#rests(each));
    for (const [partition] of own) this.#passOverWaiting(partition, metadataBytes);
    if (this.#catchUp(own) || parked) this.dueAtMs = nowMs;
    return parked || this.#parts.buffer.records !== before;
  }

  #look(active: readonly Partition[], metadataBytes: number, nowMs: number): boolean {
    const intervalMs = Math.max(LOOK_INTERVAL_MS, active.length / PARTITIONS_PER_MS);
    this.#lookAtMs = nowMs + Math.min(MOST_LOOK_INTERVAL_MS, intervalMs);
    const finishes = active.reduce((sum, { tracker }) => sum + tracker.finishes, 0);
    let any = false;
    for (const partition of active) {
      if (partition.state !== 'active') continue;
      this.#checkRetention(partition);
      if (this.#parts.host.isPaused(partition)) continue;
      const keys = this.#laggards.look(partition, metadataBytes, finishes, this.#spareBytes);
      for (const key of keys) this.#catchUpOf(partition).rest(key);
      any ||= keys.length > 0;
    }
    this.anyFull = active.some((partition) => this.#laggards.isFull(partition));
    this.evictions.look(this.#catchUps.keys());
    return any;
  }

  #rests(partition: Partition): boolean {
    return this.#parts.host.isPaused(partition) && !this.evictions.isWanted(partition);
  }

  get #spareBytes(): number {
    let bytes = PARKED_SHARE * this.#limitBytes;
    for (const { tracker } of this.#catchUps.keys()) bytes -= tracker.parked.bytes;
    return bytes;
  }

  #checkRetention(owner: Partition): void {
    const { topic, partition, tracker, logStart = 0 } = owner;
    if (tracker.parked.size === 0) return;
    const lost = tracker.parked.all().filter((key) => key.behind && key.readFrom < logStart);
    if (lost.length === 0) return;
    const { ports, lossIsFatal } = this.#parts;
    const from = Math.min(...lost.map(({ readFrom }) => readFrom));
    if (lossIsFatal) {
      const message = `${nameOf(owner)} has a parked key at offset ${from}, and its log now starts at ${logStart}`;
      return ports.emit({ type: 'fatal', cause: 'parked_deleted', message });
    }
    for (const key of lost) tracker.parked.skipTo(key, logStart);
    ports.emit({ type: 'parked-records-deleted', topic, partition, keys: lost.length, from, to: logStart });
  }

  /** Records are otherwise admitted only for a free thread, and in an outage hardly any. */
  #passOverWaiting({ tracker }: Partition, metadataBytes: number): void {
    const { buffer } = this.#parts;
    while (
      tracker.waiting !== NONE &&
      tracker.parked.get(buffer.table.hashOf(tracker.waiting))?.behind &&
      tracker.admissible(1, metadataBytes) > 0
    ) {
      buffer.passOver(tracker.admit());
    }
  }

  /** Returns whether more records are ready. */
  #catchUp(own: readonly [Partition, CatchUp][]): boolean {
    const { buffer, route } = this.#parts;
    const shareBytes = (CATCH_UP_SHARE * this.#limitBytes) / this.#sharers;
    for (const [, catchUp] of own) catchUp.look(shareBytes);
    this.#sharers = Math.max(1, own.filter(([, { wanted }]) => wanted).length);

    let passes = own.filter(([, { pass }]) => pass.position !== undefined).length;
    let more = false;
    // Keys that were inherited bring their first records without having been given room.
    const allowedBytes = buffer.routeBytes[route.index] + this.#spareBytes + CATCH_UP_SHARE * this.#limitBytes;
    for (const [partition, catchUp] of own) {
      const { pass } = catchUp;
      const searched = partition.deaths !== undefined && callsForSearch(partition.deaths);
      const mostBytes = Math.min(allowedBytes, (searched ? SEARCH_SHARE : 1) * this.#limitBytes);
      const roomBytes = Math.min(catchUp.roomBytes(shareBytes), mostBytes - buffer.routeBytes[route.index]);
      const reading = pass.position !== undefined;
      if (!reading && catchUp.wanted && (passes >= MOST_PASSES || roomBytes <= 0)) continue;
      if (reading && roomBytes <= 0 && this.#sharers > MOST_PASSES) {
        pass.stop();
        this.#catchUps.delete(partition);
        this.#catchUps.set(partition, catchUp);
      } else if (partition.state === 'active') {
        more = catchUp.read(roomBytes) || more;
      }
      passes += Number(pass.position !== undefined) - Number(reading);
    }
    return more;
  }

  #catchUpOf(partition: Partition): CatchUp {
    let catchUp = this.#catchUps.get(partition);
    if (!catchUp) {
      this.#columns ??= createRecordColumns(READ_RECORDS);
      catchUp = new CatchUp(this.#parts, partition, this.#columns, this.evictions);
      this.#catchUps.set(partition, catchUp);
    }
    return catchUp;
  }
}
