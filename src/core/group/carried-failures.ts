import { stampOf, type FailureEntry } from './failure-map.js';
import type { CarriedFailure } from './progress.js';

/** What one partition's commits say of its failing records that are not parked. */
export class CarriedFailures {
  /** Changes whenever a commit would. */
  version = 0;
  /** No record above this offset has failed under an earlier owner. */
  lastInherited = -1;

  readonly #byOffset = new Map<number, FailureEntry>();

  get any(): boolean {
    return this.#byOffset.size > 0;
  }

  /** Forgets those that the commit point has passed: a record may have been compacted away. */
  entriesFrom(commitPoint: number): FailureEntry[] {
    for (const offset of this.#byOffset.keys()) if (offset < commitPoint) this.#byOffset.delete(offset);
    return [...this.#byOffset.values()];
  }

  inherit(entries: readonly FailureEntry[]): void {
    for (const entry of entries) this.#byOffset.set(entry.offset, entry);
    this.lastInherited = entries.at(-1)?.offset ?? -1;
  }

  of(offset: number, timestampMs: number): CarriedFailure | undefined {
    const entry = this.#byOffset.get(offset);
    return entry?.stamp === stampOf(timestampMs) ? entry : undefined;
  }

  note(offset: number, timestampMs: number, failure: CarriedFailure): void {
    this.#byOffset.set(offset, { ...failure, offset, stamp: stampOf(timestampMs) });
    this.version++;
  }

  forget(offset: number): void {
    this.#byOffset.delete(offset);
  }
}
