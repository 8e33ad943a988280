import { OVERDUE, RUNNING } from '../../protocol/board.js';
import type { PlacedRoute, ThreadsPort } from '../common/index.js';
import type { Dispatcher, ThreadQueue } from '../schedule/index.js';

const SHORTEST_GRACE_MS = 1000;
const LONGEST_GRACE_MS = 5000;

/**
 * Enforces the handler timeout from outside the thread, where a spinning handler cannot stop it. First the signal
 * fires. After one grace period the thread gets no more work, and after a second at most it is killed.
 * The caller's thread cannot be, so there only the call's own lane and slot stay taken.
 */
export class Watchdog {
  readonly #timeoutMs: number;
  readonly #graceMs: number;
  readonly #dispatcher: Dispatcher;
  readonly #threads: ThreadsPort;
  readonly #killed = new WeakSet<ThreadQueue>();
  #checkedAtMs = 0;

  constructor(
    { handlerTimeoutMs: timeoutMs, inCallersThread }: PlacedRoute,
    dispatcher: Dispatcher,
    threads: ThreadsPort,
  ) {
    this.#timeoutMs = timeoutMs;
    this.#graceMs = inCallersThread ? Infinity : Math.min(LONGEST_GRACE_MS, Math.max(SHORTEST_GRACE_MS, timeoutMs));
    this.#dispatcher = dispatcher;
    this.#threads = threads;
  }

  /** The rings must have been read just before, or a finished record looks like a running one. */
  check(nowMs: number): void {
    if (this.#timeoutMs === 0 || nowMs - this.#checkedAtMs < Math.min(250, this.#timeoutMs / 10)) return;
    for (const queue of this.#dispatcher.queues) {
      if (!this.#killed.has(queue)) this.#checkThread(queue, nowMs);
    }
    this.#checkedAtMs = nowMs;
  }

  #checkThread(queue: ThreadQueue, nowMs: number): void {
    const running = queue.tickets(RUNNING, OVERDUE);
    const lateMs = running.map((ticket) => nowMs - queue.board.sinceMs[ticket] - this.#timeoutMs);
    running.forEach((ticket, i) => {
      if (lateMs[i] >= 0 && queue.board.states[ticket] === RUNNING) queue.abort(ticket, 'timeout');
    });

    const latestMs = lateMs.reduce((a, b) => Math.max(a, b), 0);
    if (latestMs < this.#graceMs) {
      if (queue.reserved === 'timeout') queue.reserve(undefined);
      return;
    }
    if (queue.reserved !== 'timeout') {
      // It is spared for this one check, so that a process that was frozen does not kill its threads on waking.
      queue.reserve('timeout');
      this.#dispatcher.recallAll(queue);
    } else if (
      latestMs >= 2 * this.#graceMs ||
      (queue.shared.lanes === queue.lanes && lateMs.every((ms) => ms >= this.#graceMs))
    ) {
      this.#killed.add(queue);
      this.#threads.kill(queue.thread);
    }
  }
}
