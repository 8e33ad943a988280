import { NO_KEY } from '../../src/protocol/record-columns.js';
import type { Plan } from './plan.js';
import type { Random } from './random.js';

export const WALL_ORIGIN_MS = 1_800_000_000_000;
export const OUTSIZED_BYTES = 20_000;
/** The hash of the first key, and the distance to the next. */
export const HASH_STEP = 1_000_000_007;

export interface Entry {
  partition: number;
  offset: number;
  /** What the history calls it. It is the offset, until the log is written again and offsets repeat. */
  serial: number;
  appendedAtMs: number;
  /** By the wall clock, as its producer gave it. */
  timestampMs: number;
  /** A transaction's marker or aborted record, which moves the position and is never delivered. */
  hidden: boolean;
  /** It is hidden by its route's filter. */
  filtered: boolean;
  hash: number;
  /** Tells apart two keys that have the same hash. */
  twin: boolean;
  bytes: number;
  /** What it does to every handler that takes it. */
  poison: 'error' | 'permanent' | 'exit' | 'spin' | 'fatal' | undefined;
}

/** A rewritten log's serials begin this far above those of the one before. */
const SERIALS_PER_REWRITE = 2 ** 42;

/** One partition, with all that will be appended to it unless it is truncated or its topic deleted. */
export class Log {
  start: number;
  entries: Entry[] = [];
  trimmed = false;
  /** How often it was truncated or made anew. */
  rewrites = 0;
  /** Its leader answers nothing until then. */
  awayUntilMs = 0;
  /** Where each leader began, oldest first. */
  #leaders: { epoch: number; from: number }[] = [{ epoch: 0, from: 0 }];
  readonly #partition: number;
  readonly #plan: Plan;
  readonly #random: Random;

  constructor(partition: number, plan: Plan, random: Random, nowMs: number) {
    this.#partition = partition;
    this.#plan = plan;
    this.#random = random;
    this.start = random.pick([0, 0, 17, 2 ** 40]);
    this.#fill(this.start, nowMs);
  }

  get epoch(): number {
    return this.#leaders.at(-1)!.epoch;
  }

  endAt(nowMs: number): number {
    const last = this.entries.findLast(({ appendedAtMs }) => appendedAtMs <= nowMs);
    return Math.max(this.start, (last?.offset ?? -1) + 1);
  }

  epochOf(offset: number): number {
    return this.#leaders.findLast(({ from }) => from <= offset)?.epoch ?? 0;
  }

  /** Where the records of this leader and all before it end, as OffsetForLeaderEpoch answers. */
  endOfEpoch(epoch: number, nowMs: number): number {
    return Math.max(this.start, this.#leaders.find((leader) => leader.epoch > epoch)?.from ?? this.endAt(nowMs));
  }

  /** Retention deletes what lies before one of the records that are there. */
  trim(nowMs: number): void {
    const present = this.#present(nowMs).filter(({ offset }) => offset > this.start);
    if (present.length === 0) return;
    this.start = this.#random.pick(present).offset;
    this.trimmed = true;
  }

  elect(nowMs: number): void {
    const from = this.endAt(nowMs);
    this.#leaders = [...this.#leaders.filter((leader) => leader.from < from), { epoch: this.epoch + 1, from }];
  }

  /** A replica that had fallen behind is elected, and other records take the place of those that it lacks. */
  truncate(nowMs: number): void {
    const present = this.#present(nowMs);
    this.entries = present.slice(0, this.#random.int(0, present.length));
    this.rewrites++;
    this.elect(nowMs);
    this.#fill(this.endAt(nowMs), nowMs);
  }

  recreate(nowMs: number): void {
    this.entries = [];
    this.start = 0;
    this.#leaders = [{ epoch: 0, from: 0 }];
    this.rewrites++;
    this.#fill(0, nowMs);
  }

  /** Where a fetch from this offset begins in `entries`. */
  indexOf(offset: number): number {
    const index = this.entries.findIndex((entry) => entry.offset >= offset);
    return index < 0 ? this.entries.length : index;
  }

  #present(nowMs: number): Entry[] {
    return this.entries.filter(({ offset, appendedAtMs }) => offset >= this.start && appendedAtMs <= nowMs);
  }

  #fill(from: number, nowMs: number): void {
    const plan = this.#plan;
    const random = this.#random;
    const { rates } = plan;
    const share = plan.records / plan.partitions;
    const count = plan.steady ? share : random.int(0, Math.ceil(2 * share));
    const backlog = random.pick([0, count / 2, count]);
    let appendedAtMs = nowMs;
    for (let i = 0, offset = from; i < count; i++, offset++) {
      if (random.chance(rates.hole)) offset += random.pick([1, 5, 100_000]);
      const key = random.int(1, plan.keys);
      const usualBytes = plan.spells.find((spell) => spell.key === key)?.bytes ?? random.int(32, plan.recordBytes);
      const poison = random.chance(rates.poison)
        ? random.pick(['error', 'permanent', 'exit', 'spin'] as const)
        : undefined;
      if (plan.steady) appendedAtMs += plan.faultsMs / count;
      else if (i >= backlog && random.chance(0.25)) appendedAtMs += random.between(0, (8 * plan.faultsMs) / count);
      const filtered = random.chance(plan.routes[this.#partition % plan.routes.length].filters ?? 0);
      const skewMs = random.chance(rates.oddStamp) ? random.pick([-Infinity, -5000, 20, 1e9]) : 0;
      this.entries.push({
        partition: this.#partition,
        offset,
        serial: offset + this.rewrites * SERIALS_PER_REWRITE,
        appendedAtMs,
        timestampMs: Math.max(-1, Math.floor(WALL_ORIGIN_MS + appendedAtMs + skewMs)),
        filtered,
        hidden: filtered || random.chance(rates.hole / (i === count - 1 ? 0.5 : 2)),
        hash: random.chance(0.05) ? NO_KEY : key * HASH_STEP,
        twin: random.chance(0.1),
        bytes: random.chance(rates.outsized) ? OUTSIZED_BYTES : usualBytes,
        poison: random.chance(rates.fatal) ? 'fatal' : poison,
      });
    }
  }
}
