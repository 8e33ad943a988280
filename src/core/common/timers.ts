interface Timer {
  dueMs: number;
  action: () => void;
}

/** The core's timers, as a binary heap on the clock that it is given. An action checks whether it is still wanted. */
export class Timers {
  readonly #heap: Timer[] = [];
  readonly #nowMs: () => number;

  constructor(nowMs: () => number) {
    this.#nowMs = nowMs;
  }

  get nextDueMs(): number {
    return this.#heap.length > 0 ? this.#heap[0].dueMs : Infinity;
  }

  after(delayMs: number, action: () => void): void {
    this.at(this.#nowMs() + delayMs, action);
  }

  at(dueMs: number, action: () => void): void {
    const heap = this.#heap;
    const timer = { dueMs, action };
    let at = heap.length;
    for (let parent = (at - 1) >> 1; at > 0 && heap[parent].dueMs > timer.dueMs; parent = (at - 1) >> 1) {
      heap[at] = heap[parent];
      at = parent;
    }
    heap[at] = timer;
  }

  run(nowMs: number): void {
    while (this.nextDueMs <= nowMs) this.runFirst();
  }

  /** There must be one. */
  runFirst(): void {
    this.#take().action();
  }

  #take(): Timer {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap[heap.length - 1];
    let at = 0;
    for (let child = 1; child < heap.length - 1; child = 2 * at + 1) {
      if (child + 2 < heap.length && heap[child + 1].dueMs < heap[child].dueMs) child++;
      if (heap[child].dueMs >= last.dueMs) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = last;
    heap.pop();
    return first;
  }
}
