import { NO_KEY } from '../../src/protocol/batch.js';
import type { Plan } from './plan.js';
import type { Random } from './random.js';

export const TOPIC = 't';
export const OUTSIZED_BYTES = 20_000;

export interface Entry {
  partition: number;
  offset: number;
  appendedAtMs: number;
  /** A transaction's marker or aborted record, which moves the position and is never delivered. */
  hidden: boolean;
  hash: number;
  bytes: number;
  /** What it does to every handler that takes it. */
  poison: 'error' | 'permanent' | 'exit' | 'spin' | undefined;
}

/** One partition, with all that will ever be appended to it. */
export class Log {
  start: number;
  trimmed = false;
  readonly entries: Entry[] = [];

  constructor(partition: number, plan: Plan, random: Random, nowMs: number) {
    const { rates } = plan;
    const count = random.int(0, Math.ceil((2 * plan.records) / plan.partitions));
    const backlog = random.pick([0, count / 2, count]);
    let offset = (this.start = random.pick([0, 0, 17, 2 ** 40]));
    let appendedAtMs = nowMs;
    for (let i = 0; i < count; i++) {
      if (random.chance(rates.hole)) offset += random.pick([1, 5, 100_000]);
      if (i >= backlog && random.chance(0.25)) appendedAtMs += random.between(0, (8 * plan.troubleMs) / count);
      this.entries.push({
        partition,
        offset: offset++,
        appendedAtMs,
        hidden: random.chance(rates.hole / (i === count - 1 ? 0.5 : 2)),
        hash: random.chance(0.05) ? NO_KEY : random.int(1, plan.keys) * 1_000_000_007,
        bytes: random.chance(rates.outsized) ? OUTSIZED_BYTES : random.int(32, plan.recordBytes),
        poison: random.chance(rates.poison) ? random.pick(['error', 'permanent', 'exit', 'spin'] as const) : undefined,
      });
    }
  }

  endAt(nowMs: number): number {
    return (this.entries.findLast(({ appendedAtMs }) => appendedAtMs <= nowMs)?.offset ?? this.start - 1) + 1;
  }

  /** Retention deletes what lies before one of the records that are there. */
  trim(random: Random, nowMs: number): void {
    const present = this.entries.filter(({ offset, appendedAtMs }) => offset > this.start && appendedAtMs <= nowMs);
    if (present.length === 0) return;
    this.start = random.pick(present).offset;
    this.trimmed = true;
  }

  /** Where a fetch from this offset begins in `entries`. */
  indexOf(offset: number): number {
    const index = this.entries.findIndex((entry) => entry.offset >= offset);
    return index < 0 ? this.entries.length : index;
  }
}
