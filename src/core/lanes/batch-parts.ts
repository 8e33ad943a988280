import type { LaneTable } from './lane-table.js';

/** Quarters find a bad record in as many calls as halves would, and run a third fewer records again. */
const PIECES = 4;

/** The first record of each lane, in a list that has a lane's records side by side. */
export function headsOf(ids: readonly number[], lanes: LaneTable): number[] {
  return ids.filter((id, i) => i === 0 || lanes.laneOf(id) !== lanes.laneOf(ids[i - 1]));
}

/** The smaller batches that the records of a failed one run in, until a bad record fails alone. */
export class BatchParts {
  readonly #lanes: LaneTable;
  /** Their lanes wait. The last goes first, so that a search gets down to single records before it widens. */
  #waiting: (readonly number[])[] = [];
  /** By its first record, the second half of a single lane. Its turn comes when that record heads the lane. */
  readonly #following = new Map<number, readonly number[]>();

  constructor(lanes: LaneTable) {
    this.#lanes = lanes;
  }

  get next(): readonly number[] | undefined {
    return this.#waiting.at(-1);
  }

  takeNext(): void {
    this.#waiting.pop();
  }

  /** Its lanes must be with no thread. */
  add(ids: readonly number[]): void {
    for (const head of headsOf(ids, this.#lanes)) this.#lanes.wait(this.#lanes.laneOf(head), 'batch_split');
    this.#waiting.push(ids);
  }

  /** Parts that share no lane can run at once, and keep every key's order. */
  split(ids: readonly number[]): void {
    const heads = headsOf(ids, this.#lanes);
    if (heads.length === 1) {
      const half = Math.ceil(ids.length / 2);
      if (half < ids.length) this.#following.set(ids[half], ids.slice(half));
      return this.add(ids.slice(0, half));
    }
    const pieces = Math.min(PIECES, heads.length);
    for (let piece = pieces - 1, end = ids.length; piece >= 0; piece--) {
      const start = ids.indexOf(heads[Math.floor((piece * heads.length) / pieces)]);
      this.add(ids.slice(start, end));
      end = start;
    }
  }

  /** The half that this record begins, if it begins one. */
  following(id: number): readonly number[] | undefined {
    return this.#following.size > 0 ? this.#following.get(id) : undefined;
  }

  /** These records are being sent, so none of them begins a half any more. */
  sent(ids: readonly number[]): void {
    if (this.#following.size > 0) for (const id of ids) this.#following.delete(id);
  }

  forget(id: number): void {
    if (this.#following.size > 0) this.#following.delete(id);
  }

  retain(keep: (id: number) => boolean): void {
    this.#waiting = this.#waiting.map((ids) => ids.filter(keep)).filter((ids) => ids.length > 0);
    for (const [id, ids] of this.#following) {
      if (keep(id)) this.#following.set(id, ids.filter(keep));
      else this.#following.delete(id);
    }
  }

  /** Gives up the search, and returns the first record of each lane that waited. */
  clear(): number[] {
    this.#following.clear();
    return this.#waiting.splice(0).flatMap((ids) => headsOf(ids, this.#lanes));
  }

  has(id: number): boolean {
    return this.#waiting.some((ids) => ids.includes(id));
  }
}
