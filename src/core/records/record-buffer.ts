import { MOST_ROUTES } from '../../protocol/messages.js';
import type { RecordColumns } from '../../protocol/record-columns.js';
import { grown, invariant, type KafkaPort } from '../common/index.js';
import type { CarriedFailure, ParkedKey, Partition } from '../group/index.js';
import { BOOKKEEPING_BYTES, chargeFor, RecordState, RecordTable } from './record-table.js';

/** The fetched, unfinished records: whose they are, and what they cost. */
export class RecordBuffer {
  readonly table = new RecordTable();
  bytes = 0;
  records = 0;
  /** What each route's records count for. */
  readonly routeBytes = new Float64Array(MOST_ROUTES);
  /** By record id. An entry outlives its record, until the id is used again. */
  readonly #owners: Partition[] = [];
  #released = new Int32Array(64);
  #releasedCount = 0;

  ownerOf(id: number): Partition {
    return this.#owners[id];
  }

  offsetOf(id: number): number {
    return this.#owners[id].tracker.offsetOf(id);
  }

  /** As it is stored: its key, value and headers, and a few words. */
  bytesOf(id: number): number {
    return (this.table.chargeOf(id) - BOOKKEEPING_BYTES) / 2;
  }

  /** What the partition's commits say of the record's failures. */
  failureOf(id: number): CarriedFailure | undefined {
    const { parked, failures } = this.#owners[id].tracker;
    return parked.failureOf(id) ?? failures.of(this.offsetOf(id), this.table.timestampOf(id));
  }

  noteFailure(id: number, failure: CarriedFailure): void {
    const { parked, failures } = this.#owners[id].tracker;
    if (parked.noteFailure(id, failure)) failures.forget(this.offsetOf(id));
    else failures.note(this.offsetOf(id), this.table.timestampOf(id), failure);
  }

  /**
   * Takes dequeued records, but for those seen before in this assignment or finished by an earlier owner. Returns how many,
   * which are then the first of the columns.
   */
  take(partition: Partition, columns: RecordColumns, dequeued: number): number {
    const { ids } = columns;
    const count = this.#dropKnown(partition, columns, dequeued);
    partition.tracker.add(ids, columns.offsets, count);
    this.#count(partition, count, this.table.addAll(columns, count));
    const owners = this.#owners;
    while (owners.length < this.table.capacity) owners.push(partition);
    for (let i = 0; i < count; i++) owners[ids[i]] = partition;
    const { lastInherited } = partition.tracker.failures;
    for (let i = 0; i < count && columns.offsets[i] <= lastInherited; i++) this.#inheritAttempts(ids[i]);
    return count;
  }

  /** Takes the record at this place of the second reader's columns. */
  takeParked(partition: Partition, key: ParkedKey, columns: RecordColumns, place: number): number {
    const id = columns.ids[place];
    const charge = chargeFor(columns.sizes[place]);
    while (this.#owners.length <= id) this.#owners.push(partition);
    this.#owners[id] = partition;
    partition.tracker.addParked(key, id, columns.offsets[place], charge);
    this.table.add(id, columns.timestamps[place], key.hash, charge);
    this.#inheritAttempts(id);
    this.#count(partition, 1, charge);
    return id;
  }

  /** Frees a record that has just been admitted, if its key is parked and will read it again. */
  passOver(id: number): boolean {
    const { tracker } = this.#owners[id];
    if (!tracker.parked.passesOver(this.table.hashOf(id), tracker.offsetOf(id))) return false;
    tracker.unlink(id);
    this.release(id);
    return true;
  }

  /** Lets the commit point pass the record, and frees it. */
  finish(id: number): void {
    this.#owners[id].tracker.finish(id);
    this.release(id);
  }

  /** The same for a partition's first waiting records, which a run has finished. */
  finishWaiting(partition: Partition, count: number): void {
    const first = this.#releasedCount;
    const end = (this.#releasedCount += count);
    if (end > this.#released.length) this.#released = grown(this.#released, 2 * end);
    const ids = this.#released.subarray(first, end);
    partition.tracker.finishWaiting(ids);
    this.#count(partition, -count, -this.table.freeBuffered(ids));
  }

  release(id: number): void {
    this.table.moveTo(id, RecordState.Free);
    this.#count(this.#owners[id], -1, -this.table.chargeOf(id));
    this.#free(id);
  }

  /** A partition that is gone has left its tracker behind, and may still have records in threads. */
  audit(owned: readonly Partition[]): void {
    const { table } = this;
    let records = 0;
    let bytes = 0;
    for (let id = 0; id < table.capacity; id++) {
      const state = table.stateOf(id);
      if (state === RecordState.Free) continue;
      const owner = this.#owners[id];
      records++;
      bytes += table.chargeOf(id);
      if (state === RecordState.InLane)
        invariant(owner.state === 'active', 'a record could start that is not ours', id);
      if (state === RecordState.Retired) invariant(owner.state === 'draining', 'a record is in no lane', id);
      if (owner.state === 'gone') invariant(state === RecordState.InThread, 'a record has outlived its partition', id);
    }
    invariant(records === this.records && bytes === this.bytes, 'the buffer is miscounted');
    for (const partition of owned) if (partition.state !== 'gone') this.#auditPartition(partition);
  }

  /** Frees what was released. No slab that names one of those records may still be unsent. */
  flush(kafka: KafkaPort): void {
    if (this.#releasedCount > 0) kafka.release(this.#released.subarray(0, this.#releasedCount));
    this.#releasedCount = 0;
  }

  /** Moves the records that are new to the front of the columns, and returns how many they are. */
  #dropKnown({ tracker, stats }: Partition, columns: RecordColumns, count: number): number {
    const { ids, sizes, offsets, timestamps, hashes, leaderEpochs } = columns;
    for (let i = 0; i < count && tracker.checksEpochs; i++) tracker.sawEpoch(offsets[i], leaderEpochs[i]);
    let kept = tracker.deliverNew(offsets, count);
    for (let i = kept; i < count; i++) {
      const repeated = offsets[i] < tracker.next;
      if (repeated || !tracker.deliver(offsets[i])) {
        if (!repeated) stats.finishedEarlier++;
        this.#free(ids[i]);
        continue;
      }
      ids[kept] = ids[i];
      sizes[kept] = sizes[i];
      offsets[kept] = offsets[i];
      timestamps[kept] = timestamps[i];
      hashes[kept++] = hashes[i];
    }
    return kept;
  }

  #inheritAttempts(id: number): void {
    this.table.setAttempts(id, this.failureOf(id)?.attempts ?? 0);
  }

  #count(partition: Partition, records: number, bytes: number): void {
    partition.bytes += bytes;
    this.routeBytes[partition.route] += bytes;
    this.bytes += bytes;
    this.records += records;
  }

  #auditPartition(partition: Partition): void {
    const { table } = this;
    let bytes = 0;
    let inThreads = 0;
    partition.tracker.audit((id, admitted) => {
      const state = table.stateOf(id);
      invariant(state !== RecordState.Free && this.#owners[id] === partition, 'an unfinished record was freed', id);
      invariant(admitted === (state !== RecordState.Buffered), 'a record runs that was not admitted', id);
      bytes += table.chargeOf(id);
      if (state === RecordState.InThread) inThreads++;
    });
    const { parked } = partition.tracker;
    for (const id of parked.size > 0 ? partition.tracker.admittedIds() : []) {
      invariant(parked.get(table.hashOf(id))?.behind !== true, 'a record has overtaken its parked key', id);
    }
    const counted = bytes === partition.bytes && inThreads === partition.recordsInThreads;
    invariant(counted, "a partition's records are miscounted", partition.id);
  }

  #free(id: number): void {
    if (this.#releasedCount === this.#released.length) this.#released = grown(this.#released, 2 * this.#releasedCount);
    this.#released[this.#releasedCount++] = id;
  }
}
