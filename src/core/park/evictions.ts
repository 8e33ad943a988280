import type { ParkedKey, Partition } from '../group/index.js';
import { halfOf, RecordState } from '../records/index.js';
import { isTroubled, type ParkingParts } from './host.js';
import { admittedByKey, setAside, type Admitted } from './set-aside.js';

/** Of the memory for dequeued records: what troubled keys' first records may keep while they wait, and with those that run. */
const RESTING_SHARE = 1 / 8;
const RETRYING_SHARE = 1 / 4;
/** Reading them again takes the healthy keys' CPU and network. So this share of it may go back and forth in a second. */
const CHURN_SHARE = 1 / 16;
const CHURN_MS = 2000;
const PIN_MS = 5000;
/** A record that has not come back by then holds up no other. */
const RECALL_MS = 10_000;

/** A key's first record that has been left to the log. */
interface Absence {
  partition: Partition;
  bytes: number;
  dueAtMs: number;
  /** Since when the second reader is to bring it. */
  recalledAtMs?: number;
}

/** Takes failing and slow keys' first records out of memory while they wait, the largest first, when together they hold too much. */
export class Evictions {
  readonly #parts: ParkingParts;
  readonly #limitBytes: number;
  readonly #absent = new Map<ParkedKey, Absence>();
  /** Until when a command needs the key's record. */
  readonly #pins = new WeakMap<ParkedKey, number>();

  /** By then, what has been evicted so far is paid for. A record that recovers is not evicted again, so it costs nothing. */
  #paidAtMs = 0;

  constructor(parts: ParkingParts) {
    this.#parts = parts;
    this.#limitBytes = halfOf(parts.route.bufferBytes);
  }

  /** It wants no records yet. */
  isWaiting(key: ParkedKey): boolean {
    const absence = this.#absent.get(key);
    return absence !== undefined && absence.recalledAtMs === undefined;
  }

  /** A command needs one of its records, so it is read even while it is paused. */
  isWanted({ tracker }: Partition): boolean {
    const { nowMs } = this.#parts.host;
    return tracker.parked.all().some((key) => key.held.size === 0 && (this.#pins.get(key) ?? 0) > nowMs);
  }

  /** Keeps the failing record at this offset in memory for a while. True if it has yet to come back. */
  pin({ tracker }: Partition, offset: number): boolean {
    const key = tracker.parked.all().find(({ failure }) => failure?.offset === offset);
    if (!key) return false;
    this.#pins.set(key, this.#parts.host.nowMs + PIN_MS);
    const absence = this.#absent.get(key);
    if (absence) absence.recalledAtMs ??= this.#parts.host.nowMs;
    return key.held.size === 0;
  }

  retryAll(): void {
    for (const absence of this.#absent.values()) absence.dueAtMs = 0;
  }

  /** `partitions` are those with parked keys. */
  look(partitions: Iterable<Partition>): void {
    const { host } = this.#parts;
    for (const [key, { partition }] of this.#absent) {
      if (partition.state !== 'active' || key.held.size > 0 || !key.behind) this.#absent.delete(key);
    }
    let bytes = this.#evict(partitions);
    if (this.#paidAtMs > host.nowMs) return;
    const own = [...this.#absent.values()].filter(({ partition }) => !host.isPaused(partition));
    const coming = own.filter(({ recalledAtMs = -Infinity }) => host.nowMs - recalledAtMs < RECALL_MS);
    for (const absence of coming) bytes += absence.bytes;
    const due = own.filter(({ recalledAtMs, dueAtMs }) => recalledAtMs === undefined && dueAtMs <= host.nowMs);
    for (const absence of due.sort((a, b) => a.dueAtMs - b.dueAtMs)) {
      // Records that cannot leave may hold the whole share.
      if (coming.length > 0 && bytes >= RETRYING_SHARE * this.#limitBytes) return;
      absence.recalledAtMs = host.nowMs;
      coming.push(absence);
      bytes += absence.bytes;
    }
  }

  /** Returns what the first records that stay count for. */
  #evict(partitions: Iterable<Partition>): number {
    const { host, buffer } = this.#parts;
    const firsts = [...partitions].flatMap((partition) => this.#firstsOf(partition));
    const mostBytes = RESTING_SHARE * this.#limitBytes;
    const admitted = new Map<Partition, Admitted>();
    let left = firsts.reduce((sum, { bytes }) => sum + bytes, 0);
    for (const { partition, key, id, bytes } of left > mostBytes ? firsts.sort((a, b) => b.bytes - a.bytes) : []) {
      if (left <= mostBytes) break;
      const dueAtMs = host.neededAtMs(id);
      if (dueAtMs === undefined || (this.#pins.get(key) ?? 0) > host.nowMs) continue;
      if (!admitted.has(partition)) admitted.set(partition, admittedByKey(partition, buffer.table));
      setAside(this.#parts, partition, key.hash, admitted.get(partition)?.get(key.hash) ?? [], 1);
      host.letGo(id);
      partition.tracker.parked.putBack(key, id);
      buffer.release(id);
      this.#absent.set(key, { partition, bytes, dueAtMs });
      left -= bytes;
      const costMs = (1000 * bytes) / (CHURN_SHARE * this.#limitBytes);
      const paidAtMs = Math.max(this.#paidAtMs, host.nowMs - CHURN_MS) + costMs;
      this.#paidAtMs = Math.min(paidAtMs, host.nowMs + 2 * CHURN_MS);
    }
    return left;
  }

  /** A superseded record stays: its survivor's attempts would be lost with it. */
  #firstsOf(partition: Partition): { partition: Partition; key: ParkedKey; id: number; bytes: number }[] {
    const { host, buffer } = this.#parts;
    return (partition.state === 'active' ? partition.tracker.parked.all() : []).flatMap((key) => {
      const id = key.oldest;
      if (id === undefined || buffer.table.stateOf(id) === RecordState.Superseded) return [];
      return isTroubled(host.keyStatus(partition, key.hash))
        ? { partition, key, id, bytes: buffer.table.chargeOf(id) }
        : [];
    });
  }
}
