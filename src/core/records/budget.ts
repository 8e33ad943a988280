import type { Partition } from '../group/index.js';
import { chargeFor } from './record-table.js';

/** Parked keys and outsized records can use up the whole, so the reserved parts may pass it by this share. */
const OVERDRAFT_SHARE = 1 / 4;

/** What librdkafka spends on a prefetched batch beyond its records, and so on a record at most. */
export const PREFETCH_OVERHEAD_BYTES = 600;

/** Half of the buffer is for librdkafka's prefetch, half for dequeued records. */
export function halfOf(bufferBytes: number): number {
  return bufferBytes / 2;
}

/** How much of a partition to ask for in one fetch. Compressed or tiny batches take several times this in memory. */
export function partitionFetchBytes(bufferBytes: number): number {
  return Math.min(1024 * 1024, Math.max(4 * 1024, Math.floor(bufferBytes / 512)));
}

/**
 * Shares out the memory for dequeued records. Half of it is reserved in equal parts, so that stuck partitions cannot
 * starve the others. The rest is common, so that a whole fetch fits even when the parts are small.
 */
export class Budget {
  readonly #limitBytes: number;
  readonly #delayed: boolean;
  #reservedBytes = 0;
  #mostBytes = 0;
  #commonLeftBytes = 0;
  #leftBytes = 0;

  /** Records that are `delayed` stay for long, so they get none of the common part, which parked keys need. */
  constructor(bufferBytes: number, delayed = false) {
    this.#delayed = delayed;
    this.#limitBytes = halfOf(bufferBytes);
  }

  /** `usedBytes` includes what partitions that are leaving still hold. */
  recount(partitions: readonly Partition[], usedBytes: number): void {
    this.#reservedBytes = this.#limitBytes / 2 / partitions.length;
    this.#mostBytes = this.#delayed ? this.#reservedBytes : Math.max(2 * this.#reservedBytes, this.#limitBytes / 8);
    this.#leftBytes = this.#limitBytes - usedBytes;
    this.#commonLeftBytes = this.#limitBytes / 2;
    for (const partition of partitions) {
      this.#commonLeftBytes -= partition.bytes - Math.min(ownBytes(partition), this.#reservedBytes);
    }
  }

  /**
   * What a partition may dequeue now: 0 until it is worth a call. A dequeue takes at least one record, so that one larger
   * than the whole buffer passes too.
   */
  room(partition: Partition, recordBytes: number): number {
    const bytes = ownBytes(partition);
    const reserved = Math.min(this.#reservedBytes - bytes, this.#leftBytes + OVERDRAFT_SHARE * this.#limitBytes);
    const room = Math.max(reserved, Math.min(this.#mostBytes - bytes, this.#commonLeftBytes, this.#leftBytes));
    // A record that does not fit would come out of the others' parts.
    const least = Math.max(this.#reservedBytes / 4, Math.min(chargeFor(recordBytes), this.#mostBytes / 2));
    return room >= least || (bytes === 0 && room > 0) ? room : 0;
  }

  /** It holds more than its part, and nothing is left for the others. */
  isCrowding(partition: Partition): boolean {
    return this.#leftBytes <= 0 && ownBytes(partition) > this.#reservedBytes;
  }

  /** The partition has just grown by `addedBytes`. */
  spend(partition: Partition, addedBytes: number): void {
    this.#leftBytes -= addedBytes;
    this.#commonLeftBytes -= Math.min(addedBytes, Math.max(0, ownBytes(partition) - this.#reservedBytes));
  }
}

/** Parked keys' records come out of the common part, so that they never hold their own partition. */
function ownBytes({ bytes, tracker }: Partition): number {
  return bytes - tracker.parked.bytes;
}
