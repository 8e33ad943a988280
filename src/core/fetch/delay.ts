import { NONE } from '../../protocol/slab.js';
import { grown, type Ports } from '../common/index.js';
import type { Partition, Sighting } from '../group/index.js';
import type { RecordTable } from '../records/index.js';

/** Records that fall due within this time are let go together. */
const STEP_MS = 5;
/** About so many sightings of a growing log are kept. */
const SIGHTINGS = 1024;

interface Hold {
  /** The first record that is not due, or NONE. */
  id: number;
  /** Oldest first. */
  sightings: Sighting[];
}

/**
 * Holds each of a route's partitions at its first record that is not due. The records behind it wait too, so those that
 * the buffer has no room for stay in Kafka. All times are by the wall clock.
 */
export class Delay {
  readonly #delayMs: number;
  readonly #ports: Ports;
  readonly #table: RecordTable;
  readonly #holds = new Map<Partition, Hold>();
  /** By record id: what its delay counts from. */
  #fromMs = new Float64Array(0);
  #lookedAtMs = -Infinity;
  #firstDueMs = Infinity;

  constructor(delayMs: number, ports: Ports, table: RecordTable) {
    this.#delayMs = delayMs;
    this.#ports = ports;
    this.#table = table;
  }

  /** Until the next record is due. */
  get waitMs(): number {
    const wallMs = this.#ports.wallMs();
    // The clock may have been put back since the last look.
    return Math.max(this.#firstDueMs - wallMs, STEP_MS - Math.abs(wallMs - this.#lookedAtMs));
  }

  /** Undefined unless the partition is held. */
  waitMsOf(partition: Partition): number | undefined {
    const id = partition.state === 'active' ? (this.#holds.get(partition)?.id ?? NONE) : NONE;
    return id === NONE ? undefined : Math.max(0, this.#fromMs[id] + this.#delayMs - this.#ports.wallMs());
  }

  /** Notes how far the logs reach, which may be far beyond what is dequeued. */
  watch(active: readonly Partition[]): void {
    const wallMs = this.#ports.wallMs();
    for (const partition of this.#holds.keys()) if (partition.state !== 'active') this.#holds.delete(partition);
    for (const partition of active) {
      const { sightings } = this.#holdOf(partition);
      const ripe = sightings.findLastIndex(({ atMs }) => atMs + this.#delayMs <= wallMs);
      const passed = sightings.findLastIndex(({ below }) => below <= partition.tracker.edge);
      sightings.splice(0, Math.max(0, ripe, passed));
      const last = sightings.at(-1);
      // The first may have come before any leader was known.
      if (last && last.leaderEpoch < 0) last.leaderEpoch = sightingNow(partition, wallMs).leaderEpoch;
      if (partition.logEnd > (last?.below ?? 0) && wallMs - (last?.atMs ?? -Infinity) >= this.#delayMs / SIGHTINGS)
        sightings.push(sightingNow(partition, wallMs));
    }
  }

  /** Takes the records that have just been added to a partition's tracker. */
  arrived(partition: Partition, ids: Int32Array): void {
    const { tracker } = partition;
    const hold = this.#holdOf(partition);
    const wallMs = this.#ports.wallMs();
    if (this.#fromMs.length < this.#table.capacity) this.#fromMs = grown(this.#fromMs, this.#table.capacity);
    const leaderEpoch = tracker.leaderEpochAt(tracker.next);
    let at = 0;
    for (const id of ids) {
      const timestampMs = (this.#fromMs[id] = this.#table.timestampOf(id));
      const offset = tracker.offsetOf(id);
      while (at < hold.sightings.length && hold.sightings[at].below <= offset) at++;
      const first = hold.sightings.at(at);
      // It may have been in the future when the record came, although it is past now.
      const wasAhead = first !== undefined && first.atMs < timestampMs && leaderEpoch <= first.leaderEpoch;
      if (timestampMs >= 0 && timestampMs <= wallMs && !wasAhead) continue;
      const sighting = first ?? this.#sightingOf(partition, hold, offset, wallMs);
      this.#fromMs[id] = sighting.atMs;
      if ((partition.delay?.sighting?.below ?? 0) <= tracker.position) this.#commit(partition, sighting);
    }
    tracker.notDue += ids.length;
    if (hold.id === NONE) hold.id = ids[0];
    this.#release(partition, hold, wallMs);
  }

  /** Lets go of the records that have fallen due. */
  tick(): void {
    if (this.waitMs > 0) return;
    const wallMs = (this.#lookedAtMs = this.#ports.wallMs());
    this.#firstDueMs = Infinity;
    for (const [partition, hold] of this.#holds)
      if (hold.id !== NONE && partition.state === 'active') this.#release(partition, hold, wallMs);
  }

  #release(partition: Partition, hold: Hold, wallMs: number): void {
    const { tracker } = partition;
    const fromMs = this.#fromMs;
    for (; hold.id !== NONE && fromMs[hold.id] + this.#delayMs <= wallMs; hold.id = tracker.after(hold.id))
      tracker.notDue--;
    const { id } = hold;
    tracker.notDueFrom = id === NONE ? Infinity : tracker.offsetOf(id);
    if (id === NONE) return;
    this.#firstDueMs = Math.min(this.#firstDueMs, fromMs[id] + this.#delayMs);
    if (fromMs[id] !== this.#table.timestampOf(id) && (partition.delay?.sighting?.below ?? 0) <= tracker.notDueFrom)
      this.#commit(partition, this.#sightingOf(partition, hold, tracker.notDueFrom, wallMs));
  }

  #holdOf(partition: Partition): Hold {
    let hold = this.#holds.get(partition);
    if (hold) return hold;
    const sighting = partition.lastDelay?.sighting;
    const sightings = sighting ? [{ ...sighting, atMs: Math.min(sighting.atMs, this.#ports.wallMs()) }] : [];
    this.#holds.set(partition, (hold = { id: NONE, sightings }));
    this.#commit(partition, sightings.at(0));
    return hold;
  }

  /** The first that had this offset. */
  #sightingOf(partition: Partition, { sightings }: Hold, offset: number, wallMs: number): Sighting {
    const known = sightings.find(({ below }) => below > offset);
    if (!known) sightings.push(sightingNow(partition, wallMs));
    return known ?? sightings[sightings.length - 1];
  }

  /** Otherwise each new owner would wait anew for a record that has no usable timestamp. */
  #commit(partition: Partition, sighting: Sighting | undefined): void {
    partition.delay = { delayMs: this.#delayMs, sighting };
    partition.tracker.touch();
  }
}

function sightingNow({ logEnd, leaderEpoch, tracker }: Partition, wallMs: number): Sighting {
  const { next } = tracker;
  return {
    below: Math.max(logEnd, next),
    atMs: wallMs,
    leaderEpoch: Math.max(leaderEpoch, tracker.leaderEpochAt(next)),
  };
}
