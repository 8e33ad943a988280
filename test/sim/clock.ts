interface Due {
  atMs: number;
  order: number;
  loop: Loop;
  task: () => void;
}

const before = (a: Due, b: Due) => a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);

/** Time, which jumps from one task to the next. Tasks for the same instant run in the order that they were set. */
export class Clock {
  nowMs = 1000;
  readonly #heap: Due[] = [];
  #order = 0;

  at(atMs: number, loop: Loop, task: () => void): void {
    const heap = this.#heap;
    const due = { atMs, order: this.#order++, loop, task };
    let at = heap.length;
    for (; at > 0 && before(due, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = due;
  }

  step(): void {
    const heap = this.#heap;
    const first = heap[0];
    const last = heap.pop()!;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
      if (!before(heap[child], last)) break;
      heap[at] = heap[child];
      at = child;
    }
    if (heap.length > 0) heap[at] = last;
    this.nowMs = first.atMs;
    first.loop.offer(first.task);
  }
}

/** An event loop, or one direction of a connection. What falls due while it is blocked runs afterwards, in order. */
export class Loop {
  dead = false;
  readonly #clock: Clock;
  readonly #backlog: (() => void)[] = [];
  #blockedUntilMs = 0;
  #lastPostMs = 0;
  readonly #afterTask: (() => void) | undefined;

  constructor(clock: Clock, afterTask?: () => void) {
    this.#afterTask = afterTask;
    this.#clock = clock;
  }

  after(delayMs: number, task: () => void): void {
    if (delayMs < Infinity) this.#clock.at(this.#clock.nowMs + delayMs, this, task);
  }

  /** A message, which overtakes no earlier one. */
  post(delayMs: number, task: () => void): void {
    this.#lastPostMs = Math.max(this.#lastPostMs, this.#clock.nowMs + delayMs);
    this.#clock.at(this.#lastPostMs, this, task);
  }

  block(forMs: number): void {
    this.#blockedUntilMs = Math.max(this.#blockedUntilMs, this.#clock.nowMs + forMs);
    this.after(forMs, () => undefined);
  }

  offer(task: () => void): void {
    const { nowMs } = this.#clock;
    if (this.dead) return;
    if (this.#backlog.length === 0 && nowMs >= this.#blockedUntilMs) return this.#run(task);
    this.#backlog.push(task);
    while (!this.dead && this.#backlog.length > 0 && nowMs >= this.#blockedUntilMs) this.#run(this.#backlog.shift()!);
  }

  #run(task: () => void): void {
    task();
    this.#afterTask?.();
  }
}
