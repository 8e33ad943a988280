import { invariant } from '../common/index.js';
import { parkedBytes } from './gap-map.js';
import type { CarriedFailure, ParkedEntry } from './progress.js';

/**
 * A key that has fallen behind. Its unfinished records are those that it holds, then those from `readFrom` up to
 * `readUntil`, which are only in the log. Only ParkedKeys writes it.
 */
export class ParkedKey {
  readonly hash: number;
  /** When this member parked it, or took it over. */
  readonly sinceMs: number;
  /** What each record that it holds counts for, by id, in offset order. */
  readonly held = new Map<number, number>();
  bytes = 0;
  readFrom: number;
  readUntil: number;
  /** How many of its records this member has left to the log, and not read again. */
  unread = 0;
  /** A record of it that had failed, here or under an earlier owner, has finished since. */
  recovered = false;
  /** How many of its records have finished here. */
  finishes = 0;
  /** Of its first unfinished record, or of the one that has superseded that. */
  failure: (CarriedFailure & { offset: number }) | undefined;

  constructor(hash: number, sinceMs: number, readFrom: number, readUntil: number) {
    this.hash = hash;
    this.sinceMs = sinceMs;
    this.readFrom = readFrom;
    this.readUntil = readUntil;
  }

  /** It may have records that are only in the log. */
  get behind(): boolean {
    return this.readFrom < this.readUntil;
  }

  get oldest(): number | undefined {
    for (const id of this.held.keys()) return id;
    return undefined;
  }
}

/** One partition's parked keys. Their records are no part of the tracker's list, so they hold up no other key. */
export class ParkedKeys {
  /** What all their records in memory count for. */
  bytes = 0;
  /** Changes whenever a commit would. */
  version = 0;
  /** Written by Inquiry: none of their records is read from this offset on. */
  fence = Infinity;

  readonly #byHash = new Map<number, ParkedKey>();
  readonly #byRecord = new Map<number, ParkedKey>();
  readonly #offsetOf: (id: number) => number;

  constructor(offsetOf: (id: number) => number) {
    this.#offsetOf = offsetOf;
  }

  get size(): number {
    return this.#byHash.size;
  }

  get records(): number {
    return this.#byRecord.size;
  }

  get mapBytes(): number {
    return parkedBytes(this.#byHash.size);
  }

  /** Infinity when there is none. */
  get lowestOffset(): number {
    let lowest = Infinity;
    for (const key of this.#byHash.values()) lowest = Math.min(lowest, this.firstOffsetOf(key));
    return lowest;
  }

  all(): ParkedKey[] {
    return [...this.#byHash.values()];
  }

  ids(): Iterable<number> {
    return this.#byRecord.keys();
  }

  get(hash: number): ParkedKey | undefined {
    return this.#byHash.get(hash);
  }

  /** None of its records is unfinished below this. */
  firstOffsetOf({ oldest, readFrom }: ParkedKey): number {
    return oldest === undefined ? readFrom : this.#offsetOf(oldest);
  }

  entries(): ParkedEntry[] {
    return this.all().map((key) => ({ hash: key.hash, offset: this.firstOffsetOf(key), failure: key.failure }));
  }

  /** An earlier owner may have passed over their records anywhere below `top`. */
  inherit(entries: readonly ParkedEntry[], top: number, nowMs: number): void {
    for (const { hash, offset, failure } of entries) {
      const key = new ParkedKey(hash, nowMs, offset, Math.max(offset, top));
      key.failure = failure && { ...failure, offset };
      this.#byHash.set(hash, key);
    }
  }

  /** It must be given a record to hold at once. */
  add(hash: number, nowMs: number): ParkedKey {
    const key = this.#byHash.get(hash) ?? new ParkedKey(hash, nowMs, 0, 0);
    this.#byHash.set(hash, key);
    return key;
  }

  /** Takes the key's next unfinished record. */
  hold(key: ParkedKey, id: number, charge: number): void {
    const offset = this.#offsetOf(id);
    invariant(offset >= key.readFrom, "a parked key's record came twice", id);
    key.held.set(id, charge);
    key.unread = Math.max(0, key.unread - 1);
    key.bytes += charge;
    this.bytes += charge;
    this.#byRecord.set(id, key);
    key.readFrom = offset + 1;
    key.readUntil = Math.max(key.readUntil, key.readFrom);
    this.version++;
  }

  /** Leaves a record to the log. All that its key holds behind it must follow. */
  putBack(key: ParkedKey, id: number): void {
    key.readFrom = Math.min(key.readFrom, this.#offsetOf(id));
    key.unread++;
    this.#remove(key, id);
  }

  /** False for a record that is no parked key's. */
  finish(id: number): boolean {
    const key = this.#byRecord.get(id);
    if (!key) return false;
    if (key.failure && key.failure.offset <= this.#offsetOf(id)) {
      key.failure = undefined;
      key.recovered = true;
    }
    key.finishes++;
    this.#remove(key, id);
    return true;
  }

  /** Whether the first reader is to leave this record to the second. */
  passesOver(hash: number, offset: number): boolean {
    const key = this.#byHash.get(hash);
    if (!key || (!key.behind && offset >= key.readFrom)) return false;
    key.readUntil = Math.max(key.readUntil, offset + 1);
    key.unread++;
    return true;
  }

  /** The log has none of its records from `readFrom` up to this offset. */
  skipTo(key: ParkedKey, offset: number): void {
    const readFrom = Math.min(offset, key.readUntil);
    if (readFrom <= key.readFrom) return;
    key.readFrom = readFrom;
    if (!key.behind) key.unread = 0;
    if (key.held.size > 0) return;
    if (key.failure && key.failure.offset < readFrom) key.failure = undefined;
    this.version++;
  }

  /** False for a record that is no parked key's. */
  noteFailure(id: number, failure: CarriedFailure): boolean {
    const key = this.#byRecord.get(id);
    if (!key) return false;
    key.failure = { ...failure, offset: this.#offsetOf(id) };
    this.version++;
    return true;
  }

  clearAttempts(key: ParkedKey): void {
    key.failure &&= { ...key.failure, attempts: 0 };
    this.version++;
  }

  failureOf(id: number): CarriedFailure | undefined {
    const failure = this.#byRecord.get(id)?.failure;
    return failure?.offset === this.#offsetOf(id) ? failure : undefined;
  }

  /** Forgets the keys that have caught up with the first reader, which has admitted all below `edge`. Returns how many. */
  prune(edge: number): number {
    const before = this.size;
    for (const key of this.#byHash.values()) {
      if (key.held.size === 0 && !key.behind && key.readFrom <= edge) this.#byHash.delete(key.hash);
    }
    this.version += before - this.size;
    return before - this.size;
  }

  audit(): void {
    let bytes = 0;
    let records = 0;
    for (const key of this.#byHash.values()) {
      let last = -1;
      for (const [id, charge] of key.held) {
        invariant(this.#offsetOf(id) > last && this.#byRecord.get(id) === key, 'a parked key is out of order', id);
        last = this.#offsetOf(id);
        bytes += charge;
        records++;
      }
      invariant(last < key.readFrom && key.readFrom <= key.readUntil, 'a parked key would read a record again');
    }
    invariant(bytes === this.bytes && records === this.records, "the parked keys' records are miscounted");
  }

  #remove(key: ParkedKey, id: number): void {
    const charge = key.held.get(id) ?? 0;
    key.held.delete(id);
    key.bytes -= charge;
    this.bytes -= charge;
    this.#byRecord.delete(id);
    this.version++;
  }
}
