import { expect, test } from 'vitest';
import { Runner } from '../../../src/core/threads/runner.js';
import { createCallTable, FINISHED, QUEUED } from '../../../src/protocol/call-table.js';
import { NONE } from '../../../src/protocol/slab.js';

const SLOTS = 256;
const TICKETS = 2 * SLOTS;

/** The real runner with an endless backlog, on a fake event loop. A call waits, and then computes for `computeMs`. */
class Loop {
  nowMs = 1000;
  computeMs;
  /** How often the runner has put off a start. */
  pauses = 0;
  #finished = 0;
  #timers = [];
  #microtasks = [];
  #immediates = [];
  #free = Array.from({ length: TICKETS }, (_, ticket) => ticket);
  #table = createCallTable(TICKETS);
  #runner;

  constructor({ waitMs, computeMs, sharesLoop = true }) {
    this.computeMs = computeMs;
    this.#table.leaseMs[0] = Infinity;
    const after = (delayMs, task) => this.#timers.push({ atMs: Math.floor(this.nowMs + Math.max(1, delayMs)), task });
    const end = (ticket) => {
      this.nowMs += this.computeMs;
      this.#finished++;
      this.#runner.settle(ticket, FINISHED);
    };
    const host = {
      nowMs: () => this.nowMs,
      start: (ticket) => after(waitMs, () => end(ticket)),
      discard: (ticket) => this.#free.push(ticket),
      notify: () => undefined,
      waits: () => false,
      afterMicrotasks: (task) => this.#microtasks.push(task),
      afterTurn: (task) => this.#immediates.push(task),
      afterMs: (delayMs, task) => (this.pauses++, after(delayMs, task)),
    };
    this.#runner = new Runner(this.#table, SLOTS, host, sharesLoop);
  }

  /** Returns the calls a second, and the length of the turn that so many of a service's requests would arrive in. */
  run(forMs) {
    const [fromMs, before] = [this.nowMs, this.#finished];
    const turns = [];
    while (this.nowMs < fromMs + forMs) turns.push(this.#turn());
    turns.sort((a, b) => b - a);
    const spentMs = this.nowMs - fromMs;
    const turnMs = (share) => {
      let leftMs = (1 - share) * spentMs;
      return turns.find((ms) => (leftMs -= ms) <= 0) ?? 0;
    };
    return { perSecond: (1000 * (this.#finished - before)) / spentMs, turnMs };
  }

  /** As in Node, all that was due when the turn began runs before anything else is heard. */
  #turn() {
    const startMs = this.nowMs;
    const due = this.#timers.filter(({ atMs }) => atMs <= startMs);
    this.#timers = this.#timers.filter(({ atMs }) => atMs > startMs);
    for (const { task } of due) this.#call(task);
    if (this.#free.length >= SLOTS / 4) this.#call(() => this.#refill());
    for (const task of this.#immediates.splice(0)) this.#call(task);
    const busyMs = this.nowMs - startMs;
    const nextMs = this.#immediates.length > 0 ? 0 : Math.min(...this.#timers.map(({ atMs }) => atMs));
    this.nowMs = Math.max(this.nowMs + 0.01, nextMs);
    return busyMs;
  }

  #refill() {
    for (const ticket of this.#free.splice(0)) {
      this.#table.states[ticket] = QUEUED;
      this.#runner.accept(ticket, NONE);
    }
    this.#runner.run();
  }

  #call(task) {
    for (let next = task; next; next = this.#microtasks.shift()) next();
  }
}

test.each([1, 5, 50])('calls that wait %i ms and compute for 1 keep turns short, and most of their speed', (waitMs) => {
  const [unpaced, paced] = [false, true].map((sharesLoop) => {
    const loop = new Loop({ waitMs, computeMs: 1, sharesLoop });
    loop.run(1000);
    return loop.run(10_000);
  });
  expect(unpaced.turnMs(0.5)).toBeGreaterThan(20);
  expect(paced.turnMs(0.5)).toBeLessThanOrEqual(5);
  expect(paced.turnMs(0.9)).toBeLessThanOrEqual(10);
  expect(paced.perSecond).toBeGreaterThan(0.8 * unpaced.perSecond);
});

test('cheap calls are never paced', () => {
  const [unpaced, paced] = [false, true].map((sharesLoop) => new Loop({ waitMs: 20, computeMs: 0.01, sharesLoop }));
  expect(paced.run(2000).perSecond).toBe(unpaced.run(2000).perSecond);
  expect(paced.pauses).toBe(0);
});

test('the pace is lifted once calls have become cheap', () => {
  const loop = new Loop({ waitMs: 50, computeMs: 1 });
  loop.run(2000);
  expect(loop.pauses).toBeGreaterThan(0);
  loop.computeMs = 0.01;
  loop.run(15_000);
  loop.pauses = 0;
  expect(loop.run(2000).perSecond).toBeGreaterThan(0.9 * SLOTS * (1000 / 50));
  expect(loop.pauses).toBe(0);
});
