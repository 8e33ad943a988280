import type { Placement } from '../lanes/index.js';
import type { ThreadQueue } from '../threads/index.js';

/** An empty thread that has not started its suspect after this long is not listening. */
const START_PATIENCE_MS = 1000;

/** It heads a waiting lane. `death` tells which of them were in one thread. */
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
  readonly #placement: Placement;
  #waiting: Suspect[] = [];
  /** It is over once its thread has no lane. */
  #trial: { suspect: Suspect; queue: ThreadQueue; sentAtMs: number } | undefined;
  readonly #guilty = new Set<number>();
  #deaths = 0;

  constructor(placement: Placement) {
    this.#placement = placement;
  }

  /** The likeliest first. */
  suspect(ids: readonly number[]): void {
    const death = ++this.#deaths;
    for (const id of ids) {
      this.#waiting.push({ id, death });
      this.#hold(id);
    }
  }

  /** Lets the others from the same death go back to ordinary work. */
  convict(id: number): void {
    this.#guilty.add(id);
    const tried = this.#trial?.suspect;
    if (tried?.id !== id) return;
    const cleared = this.#waiting.filter(({ death }) => death === tried.death);
    this.#waiting = this.#waiting.filter(({ death }) => death !== tried.death);
    for (const suspect of cleared) this.#placement.resume(this.#laneOf(suspect.id));
  }

  isGuilty(id: number): boolean {
    return this.#guilty.has(id);
  }

  /** Hears of a record that came back without having started. True if it is the suspect, which then goes next again. */
  returned(id: number): boolean {
    if (this.#trial?.suspect.id !== id) return false;
    this.#waiting.unshift(this.#trial.suspect);
    this.#trial = undefined;
    this.#hold(id);
    return true;
  }

  /** Takes the suspect back if this thread has it and has not started it. True when it did. */
  recall(queue: ThreadQueue): boolean {
    if (this.#trial?.queue !== queue || queue.lanes === 0) return false;
    const { id } = this.#trial.suspect;
    return this.#placement.recall(this.#laneOf(id)) && this.returned(id);
  }

  recallPaused(): void {
    if (this.#trial && this.#placement.isPaused(this.#trial.suspect.id)) this.recall(this.#trial.queue);
  }

  awaits(id: number): boolean {
    return this.#waiting.some((suspect) => suspect.id === id);
  }

  forget(id: number): void {
    if (this.#guilty.size > 0) this.#guilty.delete(id);
  }

  retain(keep: (id: number) => boolean): void {
    this.#waiting = this.#waiting.filter(({ id }) => keep(id));
  }

  /** Gives its thread back, once that has no suspect. */
  rest(): void {
    if (this.#trial && this.#trial.queue.lanes > 0 && !this.recall(this.#trial.queue)) return;
    this.#trial = undefined;
    this.#placement.queues.find(({ reserved }) => reserved === 'quarantine')?.reserve(undefined);
  }

  /** Empties one thread, and gives it the next suspect when it is empty. */
  step(): void {
    const { queues, nowMs } = this.#placement;
    const trial = this.#trial;
    if (trial && trial.queue.lanes > 0) {
      const overdue = nowMs - trial.sentAtMs >= START_PATIENCE_MS;
      if (!overdue || !queues.some(isFree) || !this.recall(trial.queue)) return;
      // The next thread in turn, so that two which do not listen cannot pass it back and forth.
      this.#reserve(queues.find((queue) => isFree(queue) && queue.thread > trial.queue.thread) ?? queues.find(isFree));
      trial.queue.reserve(undefined);
    }
    this.#trial = undefined;
    let queue = queues.find(({ reserved }) => reserved === 'quarantine');
    const next = this.#waiting.findIndex(({ id }) => !this.#placement.isPaused(id));
    if (next < 0) {
      if (queue) queue.reserve(undefined);
      return;
    }
    queue ??= this.#reserve(queues.filter(isFree).sort((a, b) => a.shared.work - b.shared.work)[0]);
    if (!queue || queue.shared.work > 0 || queue.ticketsOut === queue.recordOf.length) return;
    if (this.#placement.limits?.hasTokens(1) === false) return;
    const [suspect] = this.#waiting.splice(next, 1);
    this.#trial = { suspect, queue, sentAtMs: nowMs };
    this.#placement.place(this.#laneOf(suspect.id), queue);
  }

  #hold(id: number): void {
    this.#placement.hold(this.#laneOf(id), 'quarantine');
  }

  #laneOf(id: number): number {
    return this.#placement.lanes.laneOf(id);
  }

  #reserve(queue: ThreadQueue | undefined): ThreadQueue | undefined {
    if (!queue) return undefined;
    this.#placement.recallAll(queue);
    queue.reserve('quarantine');
    return queue;
  }
}

function isFree({ shared, slots }: ThreadQueue): boolean {
  return shared.reservations === 0 && slots > 0;
}
