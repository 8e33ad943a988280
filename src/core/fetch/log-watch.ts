import type { Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';

const INTERVAL_MS = 2000;

/**
 * Asks where the logs end. Fetching does not tell that of a partition that is held or paused, or whose leader is silent.
 * Where a log has grown it asks how much of that can be read, since an open transaction holds back all behind its start.
 * While keys are parked it also asks where they start, because retention does not wait. Under a delay it asks how
 * much of a backlog is due.
 */
export class LogWatch {
  /** When the first question was asked that no leader has answered since. */
  #silentSinceMs: number | undefined;
  readonly #ports: Ports;
  readonly #delayMsOf: (partition: Partition) => number | undefined;
  /** Those with a question open, and their positions then. A leader that does not answer is not asked again meanwhile. */
  readonly #asked = new Map<Partition, number>();
  #askedAtMs = -Infinity;
  #active: readonly Partition[] = [];

  constructor(ports: Ports, delayMsOf: (partition: Partition) => number | undefined) {
    this.#delayMsOf = delayMsOf;
    this.#ports = ports;
  }

  silentMs(nowMs: number): number {
    return nowMs - (this.#silentSinceMs ?? nowMs);
  }

  /** `active` is a new list whenever it has changed. */
  tick(active: readonly Partition[], nowMs: number): void {
    if (active !== this.#active) {
      const known = new Set(this.#active);
      this.#active = active;
      this.#askReadableEnds(active.filter((partition) => !known.has(partition)));
    }
    if (active.length === 0) this.#silentSinceMs = undefined;
    if (active.length === 0 || nowMs - this.#askedAtMs < INTERVAL_MS) return;
    this.#askedAtMs = nowMs;
    const due = active.filter((partition) => !this.#asked.has(partition));
    if (due.length === 0) return;
    this.#silentSinceMs ??= nowMs;
    this.#askStarts(due.filter(({ tracker }) => tracker.parked.size > 0));
    for (const partition of due) this.#asked.set(partition, partition.tracker.next);
    this.#ports.kafka.offsets(due, 'end', (partitions, ends) => {
      partitions.forEach((partition, i) => {
        const end = ends[i];
        const position = this.#asked.get(partition) ?? 0;
        this.#asked.delete(partition);
        if (end instanceof Error) return;
        this.#silentSinceMs = undefined;
        partition.pastLogEnd = end.offset < position;
        partition.leaderEpoch = end.leaderEpoch;
        partition.sawLogEnd(end.offset, this.#ports.nowMs());
      });
      const answered = partitions.filter((_, i) => !(ends[i] instanceof Error));
      this.#askReadableEnds(answered);
      this.#askDueEnds(answered);
    });
  }

  #askReadableEnds(partitions: readonly Partition[]): void {
    const due = partitions.filter(({ logEnd, readableEnd, tracker }) => logEnd > Math.max(readableEnd, tracker.next));
    if (due.length === 0) return;
    this.#ports.kafka.offsets(due, 'readable', (answered, ends) =>
      ends.forEach((end, i) => {
        if (!(end instanceof Error)) answered[i].sawReadableEnd(end.offset);
      }),
    );
  }

  /** A partition that is held at a record knows without asking. */
  #askDueEnds(partitions: readonly Partition[]): void {
    const unknown = partitions.filter(({ logEnd, tracker }) => logEnd > tracker.next && tracker.notDue === 0);
    for (const delayMs of new Set(unknown.map(this.#delayMsOf))) {
      if (!delayMs) continue;
      const alike = unknown.filter((partition) => this.#delayMsOf(partition) === delayMs);
      this.#ports.kafka.offsets(alike, this.#ports.wallMs() - delayMs, (answered, firsts) =>
        firsts.forEach((first, i) => {
          const { tracker } = answered[i];
          // Timestamps in the future mislead it: a record that we have passed says nothing, and the next must not hide a stall.
          const known = !(first instanceof Error) && first.offset >= tracker.next;
          tracker.dueInLogBelow = known ? Math.max(first.offset, tracker.next + 1) : Infinity;
        }),
      );
    }
  }

  #askStarts(due: readonly Partition[]): void {
    if (due.length === 0) return;
    this.#ports.kafka.offsets(due, 'start', (partitions, starts) =>
      starts.forEach((start, i) => {
        if (!(start instanceof Error)) partitions[i].logStart = start.offset;
      }),
    );
  }
}
