import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Timers } from '../../../src/core/common/timers.js';

test('each timer fires once, at the first run after it is due, and the earliest first', () => {
  const steps = fc.array(fc.tuple(fc.array(fc.nat(200)), fc.nat(30)), { maxLength: 40, size: 'max' });
  fc.assert(
    fc.property(steps, (rounds) => {
      let nowMs = 0;
      let fired: { dueMs: number }[] = [];
      const waiting = new Set<{ dueMs: number }>();
      const timers = new Timers(() => nowMs);
      for (const [delays, elapsedMs] of [...rounds, [[], 200] as const]) {
        for (const delayMs of delays) {
          const timer = { dueMs: nowMs + delayMs };
          waiting.add(timer);
          timers.after(delayMs, () => fired.push(timer));
        }
        const dues = [...waiting].map(({ dueMs }) => dueMs).sort((a, b) => a - b);
        expect(timers.nextDueMs).toBe(dues[0] ?? Infinity);
        fired = [];
        timers.run((nowMs += elapsedMs));
        expect(fired.map(({ dueMs }) => dueMs)).toEqual(dues.filter((dueMs) => dueMs <= nowMs));
        expect(fired.every((timer) => waiting.delete(timer))).toBe(true);
      }
      expect(timers.nextDueMs).toBe(Infinity);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('an action can set further timers', () => {
  let nowMs = 0;
  const fired: string[] = [];
  const timers = new Timers(() => nowMs);
  timers.after(5, () => {
    timers.after(3, () => fired.push('later'));
    timers.after(0, () => fired.push('at once'));
  });
  timers.run((nowMs = 5));
  expect(fired).toEqual(['at once']);
  timers.run((nowMs = 8));
  expect(fired).toEqual(['at once', 'later']);
});
