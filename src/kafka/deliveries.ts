import { SLAB_RECORDS, topicsOf, type OutgoingSlab } from '../protocol/outgoing-slab.js';
import type { DeliveryError } from './errors.js';

/** Hears once of each record of a slab, by its place there. With no error, Kafka has it at that partition and offset. */
export type SlabListener = (place: number, error: DeliveryError | undefined, partition: number, offset: number) => void;

interface Load {
  topicOf: (place: number) => string;
  listener: SlabListener;
  /** By place: 1 once it has been reported. */
  reported: Uint8Array;
  left: number;
}

/** The records that a producer has taken, and not yet reported on. */
export class Deliveries {
  readonly #loads = new Map<number, Load>();
  #lastId = 0;

  /** Returns the number of its first record. */
  expect(slab: OutgoingSlab, listener: SlabListener): number {
    const { topics, count } = slab;
    const [first] = topics;
    const each = topics.length > 1 ? topicsOf(slab) : undefined;
    const topicOf = (place: number): string => each?.[place] ?? first;
    this.#loads.set(++this.#lastId, { topicOf, listener, reported: new Uint8Array(count), left: count });
    return this.#lastId * SLAB_RECORDS;
  }

  /** Their numbers, oldest first. */
  unreported(): number[] {
    return [...this.#loads].flatMap(([id, { reported }]) =>
      [...reported.keys()].filter((place) => !reported[place]).map((place) => id * SLAB_RECORDS + place),
    );
  }

  topicOf(number: number): string {
    return this.#loads.get(Math.floor(number / SLAB_RECORDS))?.topicOf(number % SLAB_RECORDS) ?? '';
  }

  /** Only the first report of a record counts. */
  report(number: number, error: DeliveryError | undefined, partition = -1, offset = -1): void {
    const id = Math.floor(number / SLAB_RECORDS);
    const place = number - id * SLAB_RECORDS;
    const load = this.#loads.get(id);
    if (!load || load.reported[place]) return;
    load.reported[place] = 1;
    if (--load.left === 0) this.#loads.delete(id);
    load.listener(place, error, partition, offset);
  }
}
