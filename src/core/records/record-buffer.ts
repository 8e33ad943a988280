import type { RecordColumns } from '../../protocol/record-columns.js';
import { NONE } from '../../protocol/slab.js';
import { grown } from '../common/grow.js';
import type { Partition } from '../group/partition.js';
import type { KafkaPort } from '../common/ports.js';
import { RecordTable } from './record-table.js';

/** A record's row in the tables, here and in the addon. */
const BOOKKEEPING_BYTES = 96;

/** A record is stored once, and copied once more while a thread has it. */
export function chargeFor(storedBytes: number): number {
  return 2 * storedBytes + BOOKKEEPING_BYTES;
}

/** The fetched, unfinished records: whose they are, and what they cost. */
export class RecordBuffer {
  readonly table = new RecordTable();
  /** By record id. An entry outlives its record, until the id is used again. */
  readonly owners: Partition[] = [];
  bytes = 0;
  records = 0;
  #released = new Int32Array(64);
  #releasedCount = 0;

  /** Takes a dequeued batch, but for what was seen before in this epoch or finished by an earlier owner. */
  take(partition: Partition, batch: RecordColumns, count: number): void {
    const { table, owners } = this;
    const { tracker } = partition;
    let bytes = 0;
    for (let i = 0; i < count && tracker.checksEpochs; i++) tracker.sawEpoch(batch.offsets[i], batch.leaderEpochs[i]);
    for (let i = 0; i < count; i++) {
      const id = batch.ids[i];
      table.reserve(id);
      if (batch.offsets[i] < tracker.next) {
        this.#free(id);
      } else if (!tracker.add(id, batch.offsets[i])) {
        partition.stats.finishedEarlier++;
        this.#free(id);
      } else {
        while (owners.length <= id) owners.push(partition);
        owners[id] = partition;
        table.timestamp[id] = batch.timestamps[i];
        table.hash[id] = batch.hashes[i];
        table.lane[id] = NONE;
        table.ticket[id] = NONE;
        table.attempts[id] = 0;
        bytes += table.charge[id] = chargeFor(batch.sizes[i]);
        this.records++;
      }
    }
    partition.bytes += bytes;
    this.bytes += bytes;
  }

  release(id: number): void {
    const charge = this.table.charge[id];
    this.owners[id].bytes -= charge;
    this.bytes -= charge;
    this.records--;
    this.#free(id);
  }

  /** Frees what was released. No slab that names one of those records may still be unsent. */
  flush(kafka: KafkaPort): void {
    if (this.#releasedCount > 0) kafka.release(this.#released.subarray(0, this.#releasedCount));
    this.#releasedCount = 0;
  }

  #free(id: number): void {
    if (this.#releasedCount === this.#released.length) this.#released = grown(this.#released, 2 * this.#releasedCount);
    this.#released[this.#releasedCount++] = id;
  }
}
