import type { Dispatcher } from './dispatcher.js';
import type { RecordTable } from './record-table.js';

/**
 * Finds the record that killed a thread, by running those that were in it one at a time, alone in a thread. A record
 * that is found guilty keeps running alone, so that its retries take no other with them.
 */
export class Quarantine {
  readonly #dispatcher: Dispatcher;
  readonly #table: RecordTable;
  /** Each heads a closed lane. `death` tells which of them were in one thread. */
  #waiting: { id: number; death: number }[] = [];
  #onTrial: { id: number; death: number } | undefined;
  readonly #guilty = new Set<number>();
  #deaths = 0;

  constructor(dispatcher: Dispatcher, table: RecordTable) {
    this.#dispatcher = dispatcher;
    this.#table = table;
  }

  /** The likeliest first. */
  suspect(ids: readonly number[]): void {
    const death = ++this.#deaths;
    for (const id of ids) this.#waiting.push({ id, death });
  }

  /** Lets the others from the same death go back to ordinary work. */
  convict(id: number): void {
    this.#guilty.add(id);
    const trial = this.#onTrial;
    if (trial?.id !== id) return;
    const cleared = this.#waiting.filter(({ death }) => death === trial.death);
    this.#waiting = this.#waiting.filter(({ death }) => death !== trial.death);
    for (const suspect of cleared) this.#dispatcher.reopen(this.#table.lane[suspect.id]);
  }

  isGuilty(id: number): boolean {
    return this.#guilty.has(id);
  }

  forget(id: number): void {
    if (this.#guilty.size > 0) this.#guilty.delete(id);
  }

  retain(keep: (id: number) => boolean): void {
    this.#waiting = this.#waiting.filter(({ id }) => keep(id));
  }

  /** Empties one thread, and gives it the next suspect when it is empty. */
  step(): void {
    const { living } = this.#dispatcher;
    let seat = living.find(({ reserved }) => reserved === 'quarantine');
    if (seat?.lanes === 0) this.#onTrial = undefined;
    if (this.#waiting.length === 0) {
      if (seat && !this.#onTrial) seat.reserved = undefined;
      return;
    }
    if (!seat) {
      seat = living
        .filter(({ reserved, slots }) => reserved === undefined && slots > 0)
        .sort((a, b) => a.lanes - b.lanes)
        .at(0);
      if (!seat) return;
      seat.reserved = 'quarantine';
      this.#dispatcher.recallAll(seat);
    }
    if (seat.lanes > 0 || seat.ticketsOut === seat.recordOf.length) return;
    [this.#onTrial] = this.#waiting.splice(0, 1);
    this.#dispatcher.place(this.#table.lane[this.#onTrial.id], seat);
  }
}
