import { expect, test } from 'vitest';
import { Runner } from '../../../src/core/threads/index.js';
import { createCallTable, QUEUED } from '../../../src/protocol/call-table.js';
import { NONE } from '../../../src/protocol/slab.js';

/** Ten calls arrive, and none ends. Each takes `callMs` to start. */
function arrive({ mayHaveFinished = NONE, slots = 10, callMs = 0, leaseMs = Infinity }) {
  const table = createCallTable(16);
  table.leaseMs[0] = leaseMs;
  const started = [];
  const microtasks = [];
  let nowMs = 0;
  const runner = new Runner(table, slots, {
    nowMs: () => nowMs,
    start: (ticket) => (started.push(ticket), (nowMs += callMs)),
    waits: (ticket) => ticket !== mayHaveFinished,
    discard: () => undefined,
    notify: () => undefined,
    afterMicrotasks: (task) => microtasks.push(task),
    afterTurn: () => undefined,
    afterMs: () => undefined,
  });
  for (let ticket = 0; ticket < 10; ticket++) {
    table.states[ticket] = QUEUED;
    runner.accept(ticket, NONE);
  }
  runner.run();
  return { started, microtasks, table };
}

test('calls that are sure to wait start one after another, and one that may have finished is looked at first', () => {
  const { started, microtasks } = arrive({ mayHaveFinished: 3 });
  expect(started).toEqual([0, 1, 2, 3]);
  microtasks.pop()();
  expect(started).toHaveLength(10);
  expect(microtasks).toEqual([]);
});

test.each([
  ['the slots', { slots: 4 }, 4],
  ['the slice', { callMs: 0.75 }, 3],
  ['the lease', { callMs: 0.1, leaseMs: 0.45 }, 5],
])('they keep to %s', (_, limits, count) => {
  expect(arrive(limits).started).toHaveLength(count);
});

test('each is timed from its own start', () => {
  expect([...arrive({ slots: 3, callMs: 0.5 }).table.sinceMs.subarray(0, 3)]).toEqual([0, 0.5, 1]);
});
