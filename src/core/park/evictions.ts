import type { ParkedKey, Partition } from '../group/index.js';
import { halfOf } from '../records/index.js';
import type { ParkingParts } from './host.js';

/** Of the memory for dequeued records: what parked keys' failing records may keep between attempts, and during them. */
const RESTING_SHARE = 1 / 8;
const RETRYING_SHARE = 1 / 4;
const PIN_MS = 5000;

/** A failing record that has been left to the log. */
interface Absence {
  partition: Partition;
  bytes: number;
  dueAtMs: number;
  /** The second reader is to bring it. */
  recalled: boolean;
}

/** Takes failing records out of memory between their attempts, the largest first, when together they hold too much. */
export class Evictions {
  readonly #parts: ParkingParts;
  readonly #limitBytes: number;
  readonly #absent = new Map<ParkedKey, Absence>();
  /** Until when a command needs the key's record. */
  readonly #pins = new WeakMap<ParkedKey, number>();

  constructor(parts: ParkingParts) {
    this.#parts = parts;
    this.#limitBytes = halfOf(parts.route.bufferBytes);
  }

  /** It wants no records yet. */
  isWaiting(key: ParkedKey): boolean {
    return this.#absent.size > 0 && this.#absent.get(key)?.recalled === false;
  }

  /** Keeps the failing record at this offset in memory for a while. True if it has yet to come back. */
  pin({ tracker }: Partition, offset: number): boolean {
    const key = tracker.parked.all().find(({ failure }) => failure?.offset === offset);
    if (!key) return false;
    this.#pins.set(key, this.#parts.host.nowMs + PIN_MS);
    const absence = this.#absent.get(key);
    if (absence) absence.recalled = true;
    return key.held.size === 0;
  }

  retryAll(): void {
    for (const absence of this.#absent.values()) absence.dueAtMs = 0;
  }

  /** `partitions` are those with parked keys. */
  look(partitions: Iterable<Partition>): void {
    const { host } = this.#parts;
    for (const [key, { partition }] of this.#absent) {
      if (partition.state !== 'active' || key.held.size > 0 || !key.failure) this.#absent.delete(key);
    }
    let bytes = this.#evict(partitions);
    const own = [...this.#absent.values()].filter(({ partition }) => !host.isPaused(partition));
    for (const absence of own) if (absence.recalled) bytes += absence.bytes;
    const due = own.filter(({ recalled, dueAtMs }) => !recalled && dueAtMs <= host.nowMs);
    for (const absence of due.sort((a, b) => a.dueAtMs - b.dueAtMs)) {
      if (bytes >= RETRYING_SHARE * this.#limitBytes) return;
      absence.recalled = true;
      bytes += absence.bytes;
    }
  }

  /** Returns what the failing records that stay count for. */
  #evict(partitions: Iterable<Partition>): number {
    const { host, buffer } = this.#parts;
    const failing = [...partitions]
      .filter(({ state }) => state === 'active')
      .flatMap((partition) => partition.tracker.parked.all().map((key) => ({ partition, key })))
      .filter(({ key }) => key.failure && key.held.size === 1);
    const mostBytes = RESTING_SHARE * this.#limitBytes;
    let left = failing.reduce((sum, { key }) => sum + key.bytes, 0);
    for (const { partition, key } of left > mostBytes ? failing.sort((a, b) => b.key.bytes - a.key.bytes) : []) {
      const { oldest, bytes } = key;
      if (left <= mostBytes) break;
      if (oldest === undefined || (this.#pins.get(key) ?? 0) > host.nowMs) continue;
      const dueAtMs = host.letGo(oldest);
      if (dueAtMs === undefined) continue;
      partition.tracker.parked.putBack(key, oldest);
      buffer.release(oldest);
      this.#absent.set(key, { partition, bytes, dueAtMs, recalled: false });
      left -= bytes;
    }
    return left;
  }
}
