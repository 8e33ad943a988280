import { OVERDUE, RUNNING } from '../../protocol/board.js';
import type { Dispatcher } from '../schedule/dispatcher.js';
import type { ThreadsPort } from '../common/ports.js';
import type { Seat } from '../schedule/thread-queue.js';

const SHORTEST_GRACE_MS = 1000;
const LONGEST_GRACE_MS = 5000;

/**
 * Enforces the handler timeout from outside the thread, where a spinning handler cannot stop it. First the signal
 * fires. After one grace period the thread gets no more work, and after a second at most it is killed.
 */
export class Watchdog {
  readonly #timeoutMs: number;
  readonly #graceMs: number;
  readonly #dispatcher: Dispatcher;
  readonly #threads: ThreadsPort;
  readonly #killed = new WeakSet<Seat>();
  #checkedAtMs = 0;

  constructor(timeoutMs: number, dispatcher: Dispatcher, threads: ThreadsPort) {
    this.#timeoutMs = timeoutMs;
    this.#graceMs = Math.min(LONGEST_GRACE_MS, Math.max(SHORTEST_GRACE_MS, timeoutMs));
    this.#dispatcher = dispatcher;
    this.#threads = threads;
  }

  /** The rings must have been read just before, or a finished record looks like a running one. */
  check(nowMs: number): void {
    if (this.#timeoutMs === 0 || nowMs - this.#checkedAtMs < Math.min(250, this.#timeoutMs / 10)) return;
    for (const seat of this.#dispatcher.living) {
      if (!this.#killed.has(seat)) this.#checkSeat(seat, nowMs);
    }
    this.#checkedAtMs = nowMs;
  }

  #checkSeat(seat: Seat, nowMs: number): void {
    const running = seat.tickets(RUNNING, OVERDUE);
    const lateMs = running.map((ticket) => nowMs - seat.board.sinceMs[ticket] - this.#timeoutMs);
    running.forEach((ticket, i) => {
      if (lateMs[i] >= 0 && seat.board.states[ticket] === RUNNING) this.#threads.abort(seat.thread, ticket, 'timeout');
    });

    const latestMs = lateMs.reduce((a, b) => Math.max(a, b), 0);
    if (latestMs < this.#graceMs) {
      if (seat.reserved === 'condemned') seat.reserved = undefined;
      return;
    }
    if (seat.reserved !== 'condemned') {
      // It is spared for this one check, so that a process that was frozen does not kill its threads on waking.
      seat.reserved = 'condemned';
      this.#dispatcher.recallAll(seat);
    } else if (latestMs >= 2 * this.#graceMs || lateMs.every((ms) => ms >= this.#graceMs)) {
      this.#killed.add(seat);
      this.#threads.kill(seat.thread);
    }
  }
}
