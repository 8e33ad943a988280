import { NONE } from '../../protocol/slab.js';
import { plain } from '../common/index.js';
import { mostParkedKeys, type ParkedKey, type Partition } from '../group/index.js';
import { RecordState } from '../records/index.js';
import { isTroubled, type ParkingParts } from './host.js';
import { admittedByKey, setAside, type Admitted } from './set-aside.js';

/** A key that is not known to fail or be slow is parked when it has held up its partition for this long. */
const PATIENCE_MS = 500;
/** One that more often waits for a thread is not slow in itself, and parking it would only read its records twice. */
const MOST_QUEUED_SHARE = 0.2;
/** With fewer records, a key takes more of the gap map when it is parked. That is worth it only if it fails or is slow. */
const LEAST_RECORDS = { window: 6, buffer: 2 };

/** Several times as long as it takes to try again. */
const FULL_MS = 4 * PATIENCE_MS;

type Hold = keyof typeof LEAST_RECORDS;

/** A partition that has been found held up. */
interface Watch {
  sinceMs: number;
  /** Its records below this were admitted by then. */
  edge: number;
  /** The keys with many records, and how often each has been seen to wait for a thread. */
  suspects: Map<number, number>;
  looks: number;
  /** How many suspects were failing or known to be slow at the last try. */
  failing: number;
  /** How many records of the route had finished. */
  finishes: number;
}

/** Finds the keys that hold up their partition, and parks them. */
export class Laggards {
  readonly #parts: ParkingParts;
  readonly #watches = new WeakMap<Partition, Watch>();
  /** Those that are held up by more keys than the gap map can list, and when that was last seen. */
  readonly #fullAtMs = new WeakMap<Partition, number>();

  constructor(parts: ParkingParts) {
    this.#parts = parts;
  }

  isFull(partition: Partition): boolean {
    return this.#parts.host.nowMs - (this.#fullAtMs.get(partition) ?? -Infinity) < FULL_MS;
  }

  /** `spareBytes` is how much more the parked keys may hold. Returns those that it has parked. */
  look(partition: Partition, metadataBytes: number, finishes: number, spareBytes: number): ParkedKey[] {
    const { host, buffer } = this.#parts;
    const hold = this.#holdOf(partition, metadataBytes);
    const watch = this.#watches.get(partition) ?? (hold && this.#watch(partition, hold, finishes));
    if (!watch) return [];
    watch.looks++;
    const failing: number[] = [];
    for (const [hash, queued] of watch.suspects) {
      const status = host.keyStatus(partition, hash);
      if (!status) watch.suspects.delete(hash);
      else if (isTroubled(status)) failing.push(hash);
      else if (status.state === 'queued') watch.suspects.set(hash, queued + 1);
    }

    const due = host.nowMs - watch.sinceMs >= PATIENCE_MS;
    if (due) this.#watches.delete(partition);
    if (!hold || watch.suspects.size === 0 || (!due && failing.length <= watch.failing)) return [];
    watch.failing = failing.length;
    const admitted = admittedByKey(partition, buffer.table);
    // While every slot is taken and nothing finishes, no other key could run either.
    const othersCouldRun = finishes !== watch.finishes || host.hasFreeSlot;
    const slow = due && othersCouldRun ? this.#slowKeys(watch, admitted) : [];
    const hashes = [...new Set([...failing, ...slow])];
    const parked = this.#park(partition, hashes, admitted, metadataBytes, spareBytes);
    if (parked.length > 0) this.#watches.delete(partition);
    return parked;
  }

  #holdOf(partition: Partition, metadataBytes: number): Hold | undefined {
    const { tracker } = partition;
    if (tracker.head === tracker.waiting || partition.recordsInRuns > 0 || tracker.edge >= tracker.barrier)
      return undefined;
    if (tracker.waiting !== NONE && tracker.admissible(1, metadataBytes) === 0) return 'window';
    const allAdmitted = tracker.waiting === NONE;
    return allAdmitted && this.#parts.host.isOutOfRoom(partition) ? 'buffer' : undefined;
  }

  #watch(partition: Partition, hold: Hold, finishes: number): Watch {
    const { buffer, host } = this.#parts;
    const { edge, parked } = partition.tracker;
    const suspects = new Map<number, number>();
    for (const [hash, ids] of admittedByKey(partition, buffer.table)) {
      if (ids.length >= LEAST_RECORDS[hold] || parked.get(hash) || isTroubled(host.keyStatus(partition, hash)))
        suspects.set(hash, 0);
    }
    const watch = { sinceMs: host.nowMs, edge, suspects, looks: 0, failing: 0, finishes };
    this.#watches.set(partition, watch);
    return watch;
  }

  #slowKeys({ suspects, looks, edge }: Watch, admitted: Admitted): number[] {
    const isLate = (hash: number): boolean => {
      const oldest = admitted.get(hash)?.[0];
      return oldest !== undefined && this.#parts.buffer.offsetOf(oldest) < edge;
    };
    return [...suspects].flatMap(([hash, queued]) => (queued <= MOST_QUEUED_SHARE * looks && isLate(hash) ? hash : []));
  }

  /** Parks as many as the gap map has room for, those with most records first. */
  #park(
    partition: Partition,
    hashes: readonly number[],
    admitted: Admitted,
    metadataBytes: number,
    spareBytes: number,
  ): ParkedKey[] {
    const { buffer, host, ports } = this.#parts;
    const { table } = buffer;
    const { tracker } = partition;
    const candidates = hashes
      .map((hash) => ({ hash, ids: admitted.get(hash) ?? [] }))
      .sort((a, b) => b.ids.length - a.ids.length);
    const chosen = new Map<number, number[]>();
    let keys = tracker.parked.size;
    let full = false;
    for (const { hash, ids } of candidates) {
      const isNew = !tracker.parked.get(hash);
      const staying = ids.filter((id, i) => i === 0 || table.stateOf(id) === RecordState.Superseded);
      const bytes = staying.reduce((sum, id) => sum + table.chargeOf(id), 0);
      if (ids.length === 0) continue;
      if (bytes > spareBytes && !(staying.length === 1 && host.neededAtMs(ids[0]) !== undefined)) continue;
      if (isNew && (full ||= keys >= mostParkedKeys(metadataBytes))) continue;
      chosen.set(hash, ids);
      keys += Number(isNew);
      spareBytes -= bytes;
    }
    const added = keys - tracker.parked.size;
    const fits = added === 0 || tracker.fitsWith(keys, (id) => chosen.has(table.hashOf(id)), metadataBytes);
    if (full && (added === 0 || !fits)) this.#fullAtMs.set(partition, host.nowMs);
    else if (added > 0 && fits) this.#fullAtMs.delete(partition);
    if (!fits) return [];

    const parked = [...chosen].map(([hash, ids]) => {
      const inLine = ids.filter((id) => table.stateOf(id) !== RecordState.Superseded).length;
      // What the second reader has brought stays.
      const keep = (host.keyStatus(partition, hash)?.records ?? 0) - inLine;
      return setAside(this.#parts, partition, hash, ids, Math.max(1, keep));
    });
    const offset = Math.min(...parked.map((key) => tracker.parked.firstOffsetOf(key)));
    if (added > 0) ports.emit({ type: 'keys-parked', ...plain([partition])[0], keys: added, offset });
    return parked;
  }
}
