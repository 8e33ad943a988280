import type { RecordColumns } from '../../protocol/record-columns.js';
import type { ParkedKey, Partition } from '../group/index.js';
import type { Evictions } from './evictions.js';
import type { ParkingParts } from './host.js';
import { lowest, Pass } from './pass.js';
import { admittedByKey, setAside } from './set-aside.js';

/** So many offsets are soon read, so they are worth neither a seek nor a wait for other keys. */
const SHORT_OFFSETS = 20_000;
const SHORT_BYTES = 4 * 1024 * 1024;
/** How often it is judged whether some keys hold up the others. */
const TURN_MS = 2000;
/** A pass that will end within this time is waited for, rather than reading its stretch once more. */
const PATIENCE_MS = 30_000;
/** A key starves when it has no record for this share of a turn. */
const STARVING_SHARE = 0.9;

/** What is known of a key beyond what a commit holds. */
interface Need {
  /** While it wants no records: how many of its records had finished when that began, and whether it was failing. */
  rest?: { finishes: number; failing: boolean };
  /** When it got past a failing record, until a pass serves it. */
  recoveredAtMs?: number;
  /** These three are of the present turn. */
  emptyMs: number;
  served: boolean;
  finishesBefore: number;
}

/**
 * Brings one partition's parked keys their records. Keys that can go at about the same pace share one pass. Those that
 * would hold up the others are left behind, with enough to do until their own turn.
 */
export class CatchUp {
  readonly pass: Pass;

  readonly #parts: ParkingParts;
  readonly #partition: Partition;
  readonly #evictions: Evictions;
  readonly #needs = new WeakMap<ParkedKey, Need>();
  /** The keys that could use records now. */
  #wanting: ParkedKey[] = [];
  #lookedAtMs: number;
  #turn: { sinceMs: number; position: number | undefined };
  /** When a pass last went back for a key that had recovered. */
  #wentBackAtMs = -Infinity;
  /** For how long some key has starved, with nothing done about it. */
  #starvedMs = 0;

  constructor(parts: ParkingParts, partition: Partition, columns: RecordColumns, evictions: Evictions) {
    this.#evictions = evictions;
    this.pass = new Pass(parts, partition, columns);
    this.#parts = parts;
    this.#partition = partition;
    this.#lookedAtMs = parts.host.nowMs;
    this.#turn = { sinceMs: this.#lookedAtMs, position: undefined };
  }

  get wanted(): boolean {
    return this.#wanting.length > 0;
  }

  /** It gets no records until one of those that it has finishes, and few are left. */
  rest(key: ParkedKey): void {
    this.#needOf(key).rest = { finishes: key.finishes, failing: key.failure !== undefined };
  }

  /** `shareBytes` is what the keys that run may hold together. */
  look(shareBytes: number): void {
    const { nowMs } = this.#parts.host;
    const { parked } = this.#partition.tracker;
    const keys = parked.all().filter((key) => {
      const waiting = this.#evictions.isWaiting(key);
      if (waiting) this.#needs.delete(key);
      return !waiting;
    });
    const keyBytes = shareBytes / keys.length;
    for (const key of keys) {
      const need = this.#needOf(key);
      if (key.held.size === 0) need.emptyMs += nowMs - this.#lookedAtMs;
      if (!need.rest) continue;
      need.rest.failing ||= key.failure !== undefined;
      if (key.held.size > 0 && (key.finishes === need.rest.finishes || key.bytes > keyBytes / 4)) continue;
      if (need.rest.failing) need.recoveredAtMs = nowMs;
      need.rest = undefined;
    }
    this.#lookedAtMs = nowMs;
    if (nowMs - this.#turn.sinceMs >= TURN_MS) this.#endTurn(keys, keyBytes, nowMs);
    this.#wanting = keys.filter((key) => key.behind && key.readFrom < parked.fence && !this.#needOf(key).rest);
  }

  /** What the keys that do not rest have left of their share. It is 0 until it is worth a call. */
  roomBytes(shareBytes: number): number {
    const keys = this.#partition.tracker.parked.all();
    const room = keys.reduce((left, key) => left - (this.#needOf(key).rest ? 0 : key.bytes), shareBytes);
    return room >= shareBytes / 8 ? room : 0;
  }

  /** Returns whether more records are ready. */
  read(roomBytes: number): boolean {
    const { pass } = this;
    const { parked } = this.#partition.tracker;
    const served = this.#keysToServe();
    if (served.length === 0 || roomBytes <= 0) {
      if (pass.position !== undefined || !this.wanted) pass.rest();
      return false;
    }
    return pass.read(new Map(served.map((key) => [key.hash, key])), roomBytes, (key, id) => {
      this.#needOf(key).served = true;
      // It was failing under the last owner, and likely still is.
      if (!parked.failureOf(id)) return true;
      this.rest(key);
      return false;
    });
  }

  /** Starts, moves or ends the pass, and returns the keys that it serves. */
  #keysToServe(): ParkedKey[] {
    const { pass } = this;
    const { nowMs } = this.#parts.host;
    const { position = Infinity } = pass;
    let served = this.#wanting.filter(({ readFrom }) => readFrom >= position);
    if (served.length === 0) {
      pass.stop();
      if (!this.wanted || nowMs < pass.notBeforeMs || this.#gathering(nowMs)) return [];
      served = this.#wanting;
      if (served.some((key) => this.#needOf(key).recoveredAtMs !== undefined)) this.#wentBackAtMs = nowMs;
      pass.start(lowest(served));
    } else if (lowest(served) > position + Math.min(SHORT_OFFSETS, SHORT_BYTES / pass.recordBytes)) {
      pass.start(lowest(served));
    }
    for (const key of served) this.#needOf(key).recoveredAtMs = undefined;
    return served;
  }

  /**
   * When a dependency is back, its keys recover one by one as their backoffs end. The first is served at once. The
   * others wait until all have had their retry, so that the log is read twice, and not once for each.
   */
  #gathering(nowMs: number): boolean {
    const { route, host } = this.#parts;
    const times = this.#wanting.map((key) => this.#needOf(key).recoveredAtMs);
    // The last retry also needs time to run.
    if (times.includes(undefined) || nowMs - this.#wentBackAtMs > route.retryBackoffMaxMs + TURN_MS) return false;
    if (this.#wanting.every(({ readFrom, readUntil }) => readUntil - readFrom < SHORT_OFFSETS)) return false;
    return this.#partition.tracker.parked.all().some((key) => {
      const { oldest } = key;
      const failed = oldest === undefined ? undefined : host.recordStatus(oldest).failure;
      // A call that was under way by then may have met the dependency still down.
      return key.behind && failed !== undefined && failed.startedAtMs <= this.#wentBackAtMs;
    });
  }

  #endTurn(keys: readonly ParkedKey[], keyBytes: number, nowMs: number): void {
    const turnMs = nowMs - this.#turn.sinceMs;
    const awake = keys.filter((key) => !this.#needOf(key).rest);
    const starving = awake.filter((key) => {
      const { emptyMs, served } = this.#needOf(key);
      return key.behind && (emptyMs >= STARVING_SHARE * turnMs || (!served && key.bytes <= keyBytes / 4));
    });
    // A pass can stay close to its end for ever, since the log grows too.
    this.#starvedMs = starving.length > 0 ? this.#starvedMs + turnMs : 0;
    const crowded = starving.length > 0 && Math.max(this.#starvedMs, this.#timeLeftMs(awake, turnMs)) > PATIENCE_MS;
    if (crowded) this.#starvedMs = 0;
    const keeps = new Map<ParkedKey, number>();
    for (const key of keys) {
      const need = this.#needOf(key);
      const stuck = key.finishes === need.finishesBefore && need.emptyMs === 0;
      if (stuck && key.held.size > 1 && (key.failure || crowded)) keeps.set(key, 1);
      else if (crowded && !need.rest && key.held.size > 0 && !starving.includes(key))
        keeps.set(key, Math.floor((key.held.size * keyBytes) / 2 / key.bytes));
      Object.assign(need, { emptyMs: 0, served: false, finishesBefore: key.finishes });
    }
    if (keeps.size > 0) this.#leaveBehind(keeps);
    // Those that starve may be behind it.
    if (crowded && starving.some(({ readFrom }) => readFrom < (this.pass.position ?? 0))) this.pass.stop();
    this.#turn = { sinceMs: nowMs, position: this.pass.position };
  }

  /** Until the pass ends, at its pace in this turn. */
  #timeLeftMs(awake: readonly ParkedKey[], turnMs: number): number {
    const { position } = this.pass;
    if (position === undefined) return Infinity;
    const before = this.#turn.position;
    if (before === undefined || before > position) return 0;
    const end = Math.max(position + 1, ...awake.map(({ readUntil }) => readUntil));
    return (turnMs * (end - position)) / (position - before);
  }

  #leaveBehind(keeps: ReadonlyMap<ParkedKey, number>): void {
    const { buffer, host } = this.#parts;
    const admitted = admittedByKey(this.#partition, buffer.table);
    for (const [key, keep] of keeps) {
      if (!host.keyStatus(this.#partition, key.hash)) continue;
      setAside(this.#parts, this.#partition, key.hash, admitted.get(key.hash) ?? [], Math.max(1, keep));
      this.rest(key);
    }
  }

  #needOf(key: ParkedKey): Need {
    let need = this.#needs.get(key);
    if (!need) this.#needs.set(key, (need = { emptyMs: 0, served: false, finishesBefore: -1 }));
    return need;
  }
}
