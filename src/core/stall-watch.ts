import { NONE } from '../protocol/slab.js';
import { plain, type CoreSettings, type Ports, type StallCause } from './common/index.js';
import { isDirty, type Partition } from './group/index.js';
import { WAIT_REASONS } from './lanes/index.js';
import type { Holdup, Modules } from './snapshot.js';

const INTERVAL_MS = 1000;
/** A wait is shown from then on, and is a stall from the second time: longer than an ordinary change of leader. */
const SHOWN_MS = 3000;
const STALL_MS = 20_000;
/** A log end that is older than this says nothing about the backlog. */
const LOG_END_LIFE_MS = 5000;
/** One look counts for no more, so that a process that was frozen does not blame its partitions on waking. */
const LONGEST_STEP_MS = 5000;
/** A partition that comes back within this time, at the same offset, goes on counting. */
const MEMORY_MS = 60_000;

interface Watch {
  partition: Partition;
  seenAtMs: number;
  finishes: number;
  commitPoint: number | undefined;
  committedVersion: number;
  /** For how long it has had work and finished none, and had progress and committed none. */
  idleMs: number;
  uncommittedMs: number;
  holdup?: Holdup;
}

/**
 * Finds partitions that have a backlog, or may have, and finish or commit nothing. It goes by progress alone, so a cause
 * that nobody has thought of is still reported.
 */
export class StallWatch {
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #modules: Modules;
  /** By partition id, so that a partition that is assigned over and over, and never runs, is found too. */
  readonly #watches = new Map<number, Watch>();
  #lookedAtMs = -Infinity;

  constructor(settings: CoreSettings, ports: Ports, modules: Modules) {
    this.#settings = settings;
    this.#ports = ports;
    this.#modules = modules;
  }

  holdupOf({ id }: Partition): Holdup | undefined {
    return this.#watches.get(id)?.holdup;
  }

  tick(owned: readonly Partition[], nowMs: number): void {
    if (nowMs - this.#lookedAtMs < INTERVAL_MS) return;
    const began = new Map<StallCause, Partition[]>();
    const ended: Partition[] = [];
    for (const partition of owned) {
      if (partition.state === 'gone') continue;
      const before = this.holdupOf(partition);
      const holdup = this.#look(partition, nowMs);
      if (before?.stalled && !holdup?.stalled) ended.push(partition);
      if (!holdup?.stalled || (before?.stalled && before.cause === holdup.cause)) continue;
      if (began.get(holdup.cause)?.push(partition) === undefined) began.set(holdup.cause, [partition]);
    }
    this.#lookedAtMs = nowMs;
    for (const [cause, partitions] of began) {
      const detail = this.holdupOf(partitions[0])?.detail;
      this.#ports.emit({ type: 'stalled', cause, detail, partitions: plain(partitions) });
    }
    if (ended.length > 0) this.#ports.emit({ type: 'stall-ended', partitions: plain(ended) });
  }

  #look(partition: Partition, nowMs: number): Holdup | undefined {
    const { tracker, committedVersion, state } = partition;
    const known = this.#watches.get(partition.id);
    const last = known && nowMs - known.seenAtMs < MEMORY_MS ? known : undefined;
    const stepMs = last ? Math.min(LONGEST_STEP_MS, nowMs - this.#lookedAtMs) : 0;
    const same = last?.partition === partition;
    const commitPoint = tracker.started ? tracker.commitPoint : last?.commitPoint;
    const moved = tracker.finishes > (same ? last.finishes : 0) || commitPoint !== last?.commitPoint;
    const endKnown = nowMs - partition.logEndAtMs < LOG_END_LIFE_MS + this.#settings.fetchWaitMs;
    const caughtUp = state === 'active' && endKnown && tracker.backlog(partition.logEnd) + tracker.parked.size === 0;
    const committing = !same || !isDirty(partition) || committedVersion !== last.committedVersion;
    const paused = state === 'active' && this.#modules.routes.isPaused(partition);
    const idleMs = moved || caughtUp || paused ? 0 : (last?.idleMs ?? 0) + stepMs;
    const uncommittedMs = committing ? 0 : last.uncommittedMs + stepMs;

    // A lease is renewed by a commit, however long the commit interval is.
    const overdueMs = uncommittedMs - Math.min(this.#settings.commitIntervalMs, this.#settings.leaseMs / 4);
    // Other keys' progress must not hide that the parked ones get no records.
    const unread = this.#modules.routes.of(partition).parking.holdupOf(partition, nowMs);
    const unreadMs = unread?.forMs ?? 0;
    const forMs = Math.max(idleMs, overdueMs, unreadMs);
    let cause = idleMs >= Math.min(overdueMs, STALL_MS) ? this.#causeOf(partition, endKnown, nowMs) : 'commit';
    let detail = this.#detailOf(partition, cause);
    if (unreadMs > Math.max(idleMs, overdueMs) || (unreadMs > 0 && cause === 'fetch')) {
      cause = 'fetch';
      detail = unread?.detail;
    }
    const holdup = forMs >= SHOWN_MS ? { cause, detail, forMs, stalled: forMs >= STALL_MS } : undefined;
    const { finishes } = tracker;
    const watch = {
      partition,
      seenAtMs: nowMs,
      finishes,
      commitPoint,
      committedVersion,
      idleMs,
      uncommittedMs,
      holdup,
    };
    this.#watches.set(partition.id, watch);
    return holdup;
  }

  #causeOf(partition: Partition, endKnown: boolean, nowMs: number): StallCause {
    const { state, busy } = partition;
    const { committer, routes } = this.#modules;
    const { intake, dispatcher, failures } = routes.of(partition);
    if (state === 'assigning' || (state === 'active' && routes.isHeld(partition))) return 'start';
    if (state === 'draining') return busy > 0 ? 'slow_handler' : 'handover';
    const first = firstOf(partition);
    if (first === NONE) {
      // Its record is in the log until its next attempt.
      const evicted = partition.tracker.parked.all().some(({ failure }) => failure?.here);
      if (evicted && endKnown && partition.tracker.backlog(partition.logEnd) === 0) return 'failing_record';
      if (!endKnown) return 'leader';
      const { held, paused, seekAtMs } = intake.fetcherOf(partition);
      return held || (paused && seekAtMs === Infinity) ? 'buffer' : 'fetch';
    }
    if (nowMs >= committer.leaseUntilMs) return 'lease';
    if (dispatcher.placement.queues.length === 0) return 'threads';
    if (failures.outage.active) return 'outage';
    const oldest = dispatcher.standInFor(first);
    if (failures.failureOf(oldest)) return 'failing_record';
    return dispatcher.waitReasonOf(oldest) ? 'waiting' : 'slow_handler';
  }

  #detailOf(partition: Partition, cause: StallCause): string | undefined {
    const { committer, routes, steering } = this.#modules;
    const { intake, dispatcher } = routes.of(partition);
    if (cause === 'start' && partition.state === 'active')
      return `the control group's coordinator has not said whether it is paused (${steering?.problem?.reason ?? 'no answer'})`;
    if (cause === 'commit' || cause === 'lease') return committer.problem;
    if (cause === 'fetch') return intake.fetcherOf(partition).problem ?? explainSilence(partition);
    const reason = cause === 'waiting' ? dispatcher.waitReasonOf(dispatcher.standInFor(firstOf(partition))) : undefined;
    return reason ? `it ${WAIT_REASONS[reason]}` : (partition.startProblem ?? intake.fetcherOf(partition).problem);
  }
}

/** The record to blame, or NONE. A parked key holds up no other, so it is only when nothing else is left to do. */
function firstOf({ tracker, logEnd }: Partition): number {
  const first = tracker.backlog(logEnd) > 0 ? tracker.head : tracker.oldest;
  return first !== NONE && tracker.offsetOf(first) < tracker.notDueFrom ? first : NONE;
}

/** Why fetches that do not fail bring nothing. A broker also sends nothing from a batch whose length is damaged. */
function explainSilence({ readableEnd, logEnd, tracker: { next } }: Partition): string {
  const open = readableEnd >= 0 && readableEnd <= next && next < logEnd;
  return open ? `a transaction is open from offset ${readableEnd}` : `nothing comes from offset ${next}`;
}
