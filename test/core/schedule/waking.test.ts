import { expect, test } from 'vitest';
import { Runner } from '../../../src/core/threads/index.js';
import { createCallTable, FAILED, FINISHED, QUEUED } from '../../../src/protocol/call-table.js';
import { NONE } from '../../../src/protocol/slab.js';
import { SchedulerRig } from '../../support/scheduler-rig.js';

test.each([
  [0.001, [0, 6]],
  [5, [3, 3]],
])('a few calls that each take %s ms wake as many threads as is worth it', (ms, shares) => {
  const rig = new SchedulerRig({ threads: 2, concurrency: 64 });
  rig.handle = () => ({ ms });
  rig.add(500);
  expect(rig.run(10_000, () => rig.unfinished === 0)).toBe(true);
  rig.add(6);
  rig.run(1000, () => true);
  expect(rig.dispatcher.placement.queues.map(({ lanes }) => lanes).sort()).toEqual(shares);
});

test.each([
  [0, FINISHED, 1],
  [1, FINISHED, 0],
  [1, FAILED, 1],
])('with allSent %i and outcome %i, a thread wakes the main thread %i times', (allSent, outcome, times) => {
  const callTable = createCallTable(4);
  const turns = [];
  let notified = 0;
  const runner = new Runner(callTable, 1, {
    nowMs: () => 0,
    start: (ticket) => runner.settle(ticket, outcome),
    discard: () => undefined,
    notify: () => notified++,
    waits: () => false,
    afterMicrotasks: (callback) => turns.push(callback),
    afterTurn: (callback) => turns.push(callback),
  });
  callTable.allSent[0] = allSent;
  callTable.states[0] = QUEUED;
  runner.accept(0, NONE);
  runner.run();
  for (const turn of turns) turn();
  expect([callTable.written[0], notified]).toEqual([1, times]);
});

test('a finish that a thread has kept to itself is found when something comes to wait for it', () => {
  const rig = new SchedulerRig({ threads: 1 });
  const { callTable } = rig.threads[0];
  expect([rig.scheduler.setAllSent(true), rig.scheduler.setAllSent(false)]).toEqual([false, false]);
  rig.scheduler.setAllSent(true);
  callTable.written[0]++;
  expect([true, false, false].map((allSent) => rig.scheduler.setAllSent(allSent))).toEqual([false, true, false]);
});
