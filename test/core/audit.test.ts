import { afterEach, expect, test, vi } from 'vitest';
import { OffsetTracker } from '../../src/core/group/offset-tracker.js';
import { Engine } from '../../src/core/index.js';
import { RecordBuffer } from '../../src/core/records/index.js';
import { Placement } from '../../src/core/lanes/placement.js';
import { ThreadQueue } from '../../src/core/threads/thread-queue.js';
import { Simulation } from '../sim/simulation.js';

afterEach(() => vi.restoreAllMocks());

test.each([
  ['a lane is left with no next state', Placement, 'hold', () => undefined, 'a lane is neither ready'],
  [
    'a lane waits for what will never come',
    Placement,
    'resume',
    function (lane) {
      this.hold(lane, 'retry');
    },
    'a failed record has no next step',
  ],
  [
    'a finished record stays in its tracker',
    OffsetTracker,
    'finish',
    () => undefined,
    'an unfinished record was freed',
  ],
  ['a finished record is never freed', RecordBuffer, 'release', () => undefined, 'a record is in no lane'],
  ['a thread keeps a record that was taken back', ThreadQueue, 'takeBack', () => undefined, 'tickets are miscounted'],
])('the audit finds that %s', (_, { prototype }, method, bug, rule) => {
  vi.spyOn(prototype, method).mockImplementation(bug);
  // In some seeds the bug breaks another rule first.
  const findsIt = (seed) => {
    try {
      new Simulation(seed).run();
    } catch (error) {
      return error.message.includes(rule);
    }
  };
  expect(Array.from({ length: 100 }, (_, i) => i + 1).some(findsIt)).toBe(true);
});

test('a running engine audits itself, and never ticks again after a finding', () => {
  let nowMs = 0;
  const engine = new Engine({ bufferBytes: 65_536, commitIntervalMs: 100 }, { nowMs: () => nowMs, kafka: {} });
  engine.tick();
  vi.spyOn(RecordBuffer.prototype, 'audit').mockImplementationOnce(() => {
    throw new Error('miscounted');
  });
  nowMs += 10_000;
  expect(() => engine.tick()).toThrow('miscounted');
  expect(() => engine.tick()).toThrow('miscounted');
});
