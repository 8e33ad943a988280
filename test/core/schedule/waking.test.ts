import { expect, test } from 'vitest';
import { LaneRunner } from '../../../src/core/schedule/index.js';
import { createBoard, FINISHED, QUEUED } from '../../../src/protocol/board.js';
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
  expect(rig.dispatcher.queues.map(({ lanes }) => lanes).sort()).toEqual(shares);
});

test.each([
  [0, 1],
  [1, 0],
])('with allSent %i a thread that has run dry wakes the main thread %i times', (allSent, times) => {
  const board = createBoard(4);
  const turns = [];
  let notified = 0;
  const runner = new LaneRunner(board, 1, {
    nowMs: () => 0,
    start: (ticket) => runner.settle(ticket, FINISHED),
    discard: () => undefined,
    notify: () => notified++,
    afterMicrotasks: (callback) => turns.push(callback),
    afterTurn: (callback) => turns.push(callback),
  });
  board.allSent[0] = allSent;
  board.states[0] = QUEUED;
  runner.accept(0, NONE);
  runner.run();
  for (const turn of turns) turn();
  expect([board.written[0], notified]).toEqual([1, times]);
});
