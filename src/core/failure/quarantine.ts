import type { Dispatcher } from '../schedule/dispatcher.js';
import type { RecordTable } from '../records/record-table.js';
import type { Seat } from '../schedule/thread-queue.js';

/** An empty thread that has not started its suspect after this long is not listening. */
const START_PATIENCE_MS = 1000;

/** It heads a closed lane. `death` tells which of them were in one thread. */
interface Suspect {
  readonly id: number;
  readonly death: number;
}

/**
 * Finds the record that killed a thread, by running those that were in it one at a time, alone in a thread. A record
 * that is found guilty keeps running alone, so that its retries take no other with them. Only this class takes a
 * suspect back from its thread: by any other way it would land among ordinary work.
 */
export class Quarantine {
  readonly #dispatcher: Dispatcher;
  readonly #table: RecordTable;
  #waiting: Suspect[] = [];
  /** It is over once its thread has no lane. */
  #trial: { suspect: Suspect; seat: Seat; sentAtMs: number } | undefined;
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
    const tried = this.#trial?.suspect;
    if (tried?.id !== id) return;
    const cleared = this.#waiting.filter(({ death }) => death === tried.death);
    this.#waiting = this.#waiting.filter(({ death }) => death !== tried.death);
    for (const suspect of cleared) this.#dispatcher.reopen(this.#table.lane[suspect.id]);
  }

  isGuilty(id: number): boolean {
    return this.#guilty.has(id);
  }

  /** Hears of a record that came back without having started. True if it is the suspect, which then goes next again. */
  returned(id: number): boolean {
    if (this.#trial?.suspect.id !== id) return false;
    this.#waiting.unshift(this.#trial.suspect);
    this.#trial = undefined;
    return true;
  }

  /** Takes the suspect back if this thread has it and has not started it. True when it did. */
  recall(seat: Seat): boolean {
    if (this.#trial?.seat !== seat || seat.lanes === 0) return false;
    const { id } = this.#trial.suspect;
    return this.#dispatcher.recall(this.#table.lane[id]) && this.returned(id);
  }

  forget(id: number): void {
    if (this.#guilty.size > 0) this.#guilty.delete(id);
  }

  retain(keep: (id: number) => boolean): void {
    this.#waiting = this.#waiting.filter(({ id }) => keep(id));
  }

  /** Empties one thread, and gives it the next suspect when it is empty. */
  step(): void {
    const { living, nowMs } = this.#dispatcher;
    const trial = this.#trial;
    if (trial && trial.seat.lanes > 0) {
      const overdue = nowMs - trial.sentAtMs >= START_PATIENCE_MS;
      if (!overdue || !living.some(isFree) || !this.recall(trial.seat)) return;
      // The next thread in turn, so that two which do not listen cannot pass it back and forth.
      this.#reserve(living.find((seat) => isFree(seat) && seat.thread > trial.seat.thread) ?? living.find(isFree));
      trial.seat.reserved = undefined;
    }
    this.#trial = undefined;
    let seat = living.find(({ reserved }) => reserved === 'quarantine');
    if (this.#waiting.length === 0) {
      if (seat) seat.reserved = undefined;
      return;
    }
    seat ??= this.#reserve(living.filter(isFree).sort((a, b) => a.lanes - b.lanes)[0]);
    if (!seat || seat.lanes > 0 || seat.ticketsOut === seat.recordOf.length) return;
    const [suspect] = this.#waiting.splice(0, 1);
    this.#trial = { suspect, seat, sentAtMs: nowMs };
    this.#dispatcher.place(this.#table.lane[suspect.id], seat);
  }

  #reserve(seat: Seat | undefined): Seat | undefined {
    if (!seat) return undefined;
    this.#dispatcher.recallAll(seat);
    seat.reserved = 'quarantine';
    return seat;
  }
}

function isFree({ reserved, slots }: Seat): boolean {
  return reserved === undefined && slots > 0;
}
