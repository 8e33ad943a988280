import { OVERDUE, RUNNING } from '../../protocol/call-table.js';
import type { PlacedRoute, ThreadsPort } from '../common/index.js';
import type { Placement } from '../lanes/index.js';
import type { ThreadQueue } from '../threads/index.js';

const SHORTEST_GRACE_MS = 1000;
const LONGEST_GRACE_MS = 5000;
const CUT_CHECK_MS = 50;

/** A call that somebody wants ended. */
interface Cut {
  queue: ThreadQueue;
  ticket: number;
  /** When the call began, which tells it from a later one under the same ticket. */
  sinceMs: number;
  atMs: number;
}

/**
 * Enforces the handler timeout from outside the thread, where a spinning handler cannot stop it. First the signal
 * fires. After one grace period the thread gets no more work, and after a second at most it is killed.
 * The caller's thread cannot be, so there only the call's own lane and slot stay taken.
 */
export class Watchdog {
  readonly #timeoutMs: number;
  readonly #graceMs: number;
  readonly #placement: Placement;
  readonly #threads: ThreadsPort;
  readonly #killed = new WeakSet<ThreadQueue>();
  #cuts: Cut[] = [];
  #checkedAtMs = 0;

  constructor(
    { handlerTimeoutMs: timeoutMs, inCallersThread }: PlacedRoute,
    placement: Placement,
    threads: ThreadsPort,
  ) {
    this.#timeoutMs = timeoutMs;
    this.#graceMs = inCallersThread ? Infinity : Math.min(LONGEST_GRACE_MS, Math.max(SHORTEST_GRACE_MS, timeoutMs));
    this.#placement = placement;
    this.#threads = threads;
  }

  /** Treats a running call as timed out from now on, with the shortest grace. */
  cutShort(queue: ThreadQueue, ticket: number, nowMs: number): void {
    if (this.#cuts.some((cut) => cut.queue === queue && cut.ticket === ticket && isRunning(cut))) return;
    this.#cuts.push({ queue, ticket, sinceMs: queue.callTable.sinceMs[ticket], atMs: nowMs });
    queue.abort(ticket, 'skip');
  }

  /** The rings must have been read just before, or a finished record looks like a running one. */
  check(nowMs: number): void {
    const usualMs = this.#timeoutMs === 0 ? Infinity : Math.min(250, this.#timeoutMs / 10);
    if (nowMs - this.#checkedAtMs < (this.#cuts.length > 0 ? Math.min(usualMs, CUT_CHECK_MS) : usualMs)) return;
    this.#cuts = this.#cuts.filter((cut) => isRunning(cut) && this.#placement.queues.includes(cut.queue));
    for (const queue of this.#placement.queues) {
      if (!this.#killed.has(queue)) this.#checkThread(queue, nowMs);
    }
    this.#checkedAtMs = nowMs;
  }

  #checkThread(queue: ThreadQueue, nowMs: number): void {
    const running = queue.tickets(RUNNING, OVERDUE);
    const lateMs = running.map((ticket) => nowMs - queue.callTable.sinceMs[ticket] - (this.#timeoutMs || Infinity));
    running.forEach((ticket, i) => {
      if (lateMs[i] >= 0 && queue.callTable.states[ticket] === RUNNING) queue.abort(ticket, 'timeout');
    });
    for (const cut of this.#graceMs === Infinity ? [] : this.#cuts.filter((each) => each.queue === queue)) {
      const i = running.indexOf(cut.ticket);
      lateMs[i] = Math.max(lateMs[i], ((nowMs - cut.atMs) * this.#graceMs) / SHORTEST_GRACE_MS);
    }

    const latestMs = lateMs.reduce((a, b) => Math.max(a, b), 0);
    if (latestMs < this.#graceMs) {
      if (queue.reserved === 'timeout') queue.reserve(undefined);
      return;
    }
    if (queue.reserved !== 'timeout') {
      // It is spared for this one check, so that a process that was frozen does not kill its threads on waking.
      queue.reserve('timeout');
      this.#placement.recallAll(queue);
    } else if (
      latestMs >= 2 * this.#graceMs ||
      (queue.shared.work === queue.work && lateMs.every((ms) => ms >= this.#graceMs))
    ) {
      this.#killed.add(queue);
      this.#threads.kill(queue.thread);
    }
  }
}

function isRunning({ queue, ticket, sinceMs }: Cut): boolean {
  return queue.callTable.sinceMs[ticket] === sinceMs && queue.tickets(RUNNING, OVERDUE).includes(ticket);
}
