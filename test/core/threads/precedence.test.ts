import { expect, test } from 'vitest';
import { Precedence, Runner } from '../../../src/core/threads/index.js';
import { createCallTable, FINISHED, QUEUED } from '../../../src/protocol/call-table.js';
import { NONE } from '../../../src/protocol/slab.js';

const SLOTS = 32;

/** Real runners with endless backlogs, on one fake event loop. A call may wait, and then computes. Returns each one's share of the time. */
function shares(routes, forMs = 30_000) {
  let nowMs = 1000;
  let [timers, immediates] = [[], []];
  const precedences = Precedence.of(routes.map(({ priority }) => priority));
  const sides = routes.map(({ waitMs = 0, computeMs }, route) => {
    const table = createCallTable(2 * SLOTS);
    const side = { table, spentMs: 0, free: [...table.states.keys()] };
    const end = (ticket) => {
      nowMs += computeMs;
      side.spentMs += computeMs;
      side.runner.settle(ticket, FINISHED);
    };
    const host = {
      nowMs: () => nowMs,
      start: (ticket) => (waitMs ? timers.push({ atMs: nowMs + waitMs, task: () => end(ticket) }) : end(ticket)),
      discard: (ticket) => side.free.push(ticket),
      notify: () => undefined,
      waits: () => false,
      afterMicrotasks: (task) => queue.push(task),
      afterTurn: (task) => immediates.push(task),
    };
    table.leaseMs[0] = Infinity;
    side.runner = new Runner(table, SLOTS, host, false, precedences.at(route));
    return side;
  });
  const queue = [];
  const run = (task) => {
    for (let next = task; next; next = queue.shift()) next();
  };
  for (const endMs = nowMs + forMs; nowMs < endMs; nowMs += 0.05) {
    const due = timers.filter(({ atMs }) => atMs <= nowMs);
    timers = timers.filter(({ atMs }) => atMs > nowMs);
    for (const { task } of due) run(task);
    for (const { table, free, runner } of sides) {
      const tickets = free.splice(0);
      for (const ticket of tickets) table.states[ticket] = QUEUED;
      for (const ticket of tickets) runner.accept(ticket, NONE);
      if (tickets.length > 0) run(() => runner.run());
    }
    const now = immediates;
    immediates = [];
    for (const task of now) run(task);
  }
  return sides.map(({ spentMs }) => spentMs / forMs);
}

test.each([
  ['compute', { computeMs: 1 }, { computeMs: 1 }],
  ['wait, and then compute', { waitMs: 2, computeMs: 1 }, { waitMs: 2, computeMs: 1 }],
  ['differ, and the lower is far slower', { computeMs: 0.1 }, { computeMs: 50 }],
])('when two routes fill a thread with calls that %s, the lower keeps about a twentieth', (_, urgent, bulk) => {
  const [low, high] = shares([
    { ...bulk, priority: 0 },
    { ...urgent, priority: 1 },
  ]);
  expect(high).toBeGreaterThan(0.88);
  expect(low).toBeGreaterThan(0.025);
  expect(low).toBeLessThan(0.08);
});

test('a higher route that only waits for its slots leaves the thread to the lower', () => {
  const [, low] = shares([
    { waitMs: 200, computeMs: 0.05, priority: 1 },
    { computeMs: 1, priority: 0 },
  ]);
  expect(low).toBeGreaterThan(0.9);
});

test('equal priorities share evenly', () => {
  const both = shares(Array(2).fill({ computeMs: 1, priority: 3 }));
  expect(both).toEqual(Array(2).fill(expect.closeTo(0.5, 1)));
});
