import type { KafkaRecord } from './types.js';

/** Keeps account of the records that a batch gives to `fail`. */
export class BatchFailures {
  /** By place in the batch, the first error that each was given. */
  readonly errors = new Map<number, unknown>();
  readonly #records: readonly KafkaRecord[];
  #places: Map<KafkaRecord, number> | undefined;

  /** `records` must be a list that the handler cannot reorder. */
  constructor(records: readonly KafkaRecord[]) {
    this.#records = records;
  }

  /** Throws for a record that is not of the batch. */
  placeOf(record: KafkaRecord): number {
    const place = (this.#places ??= new Map(this.#records.map((each, index) => [each, index]))).get(record);
    if (place === undefined) throw new TypeError('fail() needs one of the records of this batch, not a copy');
    return place;
  }

  add(record: KafkaRecord, error: unknown): void {
    const place = this.placeOf(record);
    if (!this.errors.has(place)) this.errors.set(place, error);
  }
}
