import { NONE } from '../../protocol/slab.js';

/** Fewer failing lanes than this are never an outage. */
export const OUTAGE_LANES = 8;
/** With half of the records bad, so many in a row fail once in 10^12 records. */
const CERTAIN_RUN = 40;
/** Fewer must be this unlikely, at the share of records that has been failing. */
const UNLIKELY = 1e-9;
/** They must also have stood for this long, because the next record to arrive may refute them. */
const CONFIRM_MS = 250;
const LEAST_HISTORY = 1024;
/** The widest window holds fewer successes than there are starts to count them by. */
const WIDEST_WINDOW = 64;
const SUCCESSES_PER_FAILURE = 3;
const STARTS = 256;

/** The records whose outcome would be news. */
export interface Untried {
  /** Some wait for a slot. */
  waiting: boolean;
  /** When each of those that run started. */
  startsMs: number[];
}

/** One record's failure. It outlives the record. */
interface Sign {
  /** The record's serial number, or NONE once it has gone. */
  id: number;
  readonly startedAtMs: number;
  readonly firstFailedAtMs: number;
  failedAtMs: number;
  readonly successesBefore: number;
  /** Nobody had tried the record before. Those that have failed once are mostly bad, and come in crowds. */
  readonly fresh: boolean;
}

/**
 * Tells a dependency that is down from records that are bad. It orders records by their start, which does not depend on
 * their outcome. By their end, failures that are faster or slower than successes would seem to come in runs.
 */
export class OutageEvidence {
  /** Records that have finished since the start. */
  successes = 0;

  /** Successes take the entries in turn, and each entry keeps the latest start that it was given. */
  readonly #startsMs = new Float64Array(STARTS).fill(-Infinity);
  /** How many successes, and how many failures, it looks back over. */
  readonly #history: number;
  #signs: Sign[] = [];
  readonly #unfinished = new Map<number, Sign>();

  constructor(concurrency: number) {
    // Records that start together can end together, all the failures before all the successes.
    this.#history = LEAST_HISTORY + 2 * concurrency;
  }

  /** The latest start of a record that has finished: until then the dependency worked. */
  get workedAtMs(): number {
    let latestMs = -Infinity;
    for (let i = 0; i < STARTS; i++) latestMs = Math.max(latestMs, this.#startsMs[i]);
    return latestMs;
  }

  /** When a record last joined the evidence. */
  get grewAtMs(): number {
    return this.#signs.at(-1)?.firstFailedAtMs ?? -Infinity;
  }

  succeeded(startedAtMs: number): void {
    const at = this.successes++ & (STARTS - 1);
    if (startedAtMs > this.#startsMs[at]) this.#startsMs[at] = startedAtMs;
  }

  /** Calls of so many records each. `timesMs` has the start and the duration of each, and only the latest starts matter. */
  succeededInRun(timesMs: Float64Array, records: number): void {
    const all = (records * timesMs.length) / 2;
    const first = Math.max(0, all - STARTS);
    this.successes += first;
    for (let i = first; i < all; i++) this.succeeded(timesMs[2 * ((i / records) | 0)]);
  }

  /** How many records have finished that started then or later. It counts no further than STARTS. */
  successesSince(sinceMs: number): number {
    let count = 0;
    for (let i = 0; i < STARTS; i++) if (this.#startsMs[i] >= sinceMs) count++;
    return count;
  }

  /** Takes a failure that may be the dependency's. A record counts once, however often it fails. */
  failed(id: number, startedAtMs: number, nowMs: number, fresh: boolean): void {
    const known = this.#unfinished.get(id);
    if (known) known.failedAtMs = nowMs;
    else this.#add({ id, startedAtMs, firstFailedAtMs: nowMs, failedAtMs: nowMs, fresh });
  }

  /** Takes a record that is bad in itself. If an outage had explained its failure, it now counts as history. */
  provedBad(id: number, nowMs: number): void {
    if (this.has(id)) return;
    this.#add({ id, startedAtMs: -Infinity, firstFailedAtMs: nowMs, failedAtMs: -Infinity, fresh: false });
  }

  has(id: number): boolean {
    return this.#unfinished.has(id);
  }

  forget(id: number): void {
    const sign = this.#unfinished.get(id);
    if (sign) sign.id = NONE;
    this.#unfinished.delete(id);
  }

  /** An outage explains the open failures, so they say nothing of the next one, nor of how many records are bad. */
  explained(): void {
    const { workedAtMs } = this;
    for (const { id } of this.#open()) this.#unfinished.delete(id);
    this.#signs = this.#signs.filter(({ failedAtMs }) => failedAtMs <= workedAtMs);
  }

  /** `untried` is only asked when the answer depends on it. */
  showsOutage(nowMs: number, untried: () => Untried): boolean {
    const open = this.#open();
    if (lanesOf(open) < OUTAGE_LANES) return false;
    open.sort((a, b) => b.startedAtMs - a.startedAtMs);
    const { waiting, startsMs } = untried();
    if (this.#hasCertainRun(open, startsMs)) return true;
    // With few lanes no such run can come, since each lane stops at its first failure.
    const nothingLeft = !waiting && this.#stillRunning(startsMs) <= open.length / OUTAGE_LANES;
    return nothingLeft && lanesOf(open, nowMs - CONFIRM_MS) >= OUTAGE_LANES && this.#isUnlikely(open, startsMs);
  }

  /** Whether the records that are under way could still show an outage. */
  mayShowOutage(nowMs: number, { waiting, startsMs }: Untried): boolean {
    const open = this.#open();
    const running = this.#stillRunning(startsMs);
    const unconfirmed = lanesOf(open, nowMs - CONFIRM_MS) < OUTAGE_LANES;
    return waiting || (lanesOf(open) + running >= OUTAGE_LANES && (running > 0 || unconfirmed));
  }

  #add(fields: Omit<Sign, 'successesBefore'>): void {
    const sign = { ...fields, successesBefore: this.successes };
    this.#unfinished.set(sign.id, sign);
    if (this.#signs.push(sign) < 2 * this.#history) return;
    for (const oldest of this.#signs.splice(0, this.#history)) this.#unfinished.delete(oldest.id);
  }

  /** The failures after which no record has started and finished. */
  #open(): Sign[] {
    const { workedAtMs } = this;
    return this.#signs.filter(({ failedAtMs }) => failedAtMs > workedAtMs);
  }

  /** How many of these started after the dependency last worked. */
  #stillRunning(startsMs: readonly number[]): number {
    const { workedAtMs } = this;
    return startsMs.filter((startMs) => startMs > workedAtMs).length;
  }

  /** A record that still runs may yet finish, so it breaks a run. `open` is latest first. */
  #hasCertainRun(open: readonly Sign[], runningMs: readonly number[]): boolean {
    if (open.length < CERTAIN_RUN) return false;
    const { workedAtMs } = this;
    const breaksMs = Float64Array.from(runningMs).sort();
    let next = breaksMs.length - 1;
    let run = 0;
    for (const { startedAtMs, fresh } of open) {
      if (startedAtMs <= workedAtMs) break;
      for (; next >= 0 && breaksMs[next] > startedAtMs; next--) run = 0;
      if (fresh && breaksMs[next] !== startedAtMs && ++run === CERTAIN_RUN) return true;
    }
    return false;
  }

  /** Whether the latest starts, in a window of any width, hold more failures than the earlier ones can explain. */
  #isUnlikely(open: readonly Sign[], runningMs: readonly number[]): boolean {
    const recent = this.#signs.filter((sign) => this.successes - sign.successesBefore < this.#history).length;
    for (let failures = OUTAGE_LANES; failures <= Math.min(open.length, WIDEST_WINDOW); failures++) {
      const sinceMs = open[failures - 1].startedAtMs;
      const successes = this.successesSince(sinceMs);
      const others = successes + runningMs.filter((startMs) => startMs >= sinceMs).length;
      if (others > SUCCESSES_PER_FAILURE * failures) continue;
      const before = {
        failures: Math.max(0, recent - failures),
        successes: Math.min(this.successes, this.#history) - successes,
      };
      // A worker that starts during an outage has no history to go by.
      if (before.failures === 0 && others <= failures / OUTAGE_LANES - 1) return true;
      if (chanceOf(failures, others, before) <= UNLIKELY) return true;
    }
    return false;
  }
}

/** Each unfinished record heads a lane of its own. */
function lanesOf(signs: readonly Sign[], failedByMs = Infinity): number {
  return signs.filter(({ id, firstFailedAtMs }) => id !== NONE && firstFailedAtMs <= failedByMs).length;
}

/** At most the chance of so many failures among so many others, by the rule of succession, if at most half are bad. */
function chanceOf(failures: number, others: number, before: { failures: number; successes: number }): number {
  let chance = 1;
  for (let i = 1; i <= failures; i++) {
    const share = (before.failures + i) / (before.failures + before.successes + i + 1);
    chance *= (Math.min(0.5, share) * (others + i)) / i;
  }
  return chance;
}
