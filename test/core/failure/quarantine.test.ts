import { expect, test } from 'vitest';
import { Random } from '../../sim/random.js';
import { FAILURE, SchedulerRig } from '../../support/scheduler-rig.js';

const KILLER = 0;

/** Record 0 ends its thread while others run beside it. Returns the records that it has run beside since. */
function afterDeath(rig: SchedulerRig, others: (record: number) => ReturnType<SchedulerRig['handle']>) {
  const company: number[] = [];
  let runs = 0;
  rig.handle = (record, beside) => {
    if (record === KILLER && runs++ > 0) company.push(...beside);
    else if (runs > 1 && beside.has(KILLER)) company.push(record);
    return record === KILLER ? { ms: 5, end: () => 'exit' } : others(record);
  };
  return company;
}

const disturbances: Record<string, (rig: SchedulerRig, thread: number, state: { down: boolean }) => void> = {
  'threads are slow to start what they are sent': (rig, thread) => (rig.threads[thread].deafUntilMs = rig.nowMs + 30),
  'the lease lapses': (rig) => {
    rig.scheduler.setLease((rig.leaseUntilMs = 0));
    rig.after(15, () => (rig.leaseUntilMs = Infinity));
  },
  'a thread dies before it starts the suspect': (rig, thread) => {
    if (rig.threads[thread].running.size === 0) rig.kill(thread);
  },
  'an outage begins': (rig, thread, state) => {
    rig.threads[thread].deafUntilMs = rig.nowMs + 30;
    state.down = true;
    rig.after(40, () => (state.down = false));
  },
};

test.each(Object.entries(disturbances))('a suspect runs alone, and so does a guilty record, when %s', (_, disturb) => {
  for (let seed = 1; seed <= 8; seed++) {
    const random = new Random(seed);
    const rig = new SchedulerRig({ threads: 3, concurrency: 96, retryBackoffMs: 5, maxAttempts: 6 }, { seed });
    const state = { down: false };
    const company = afterDeath(rig, () => (state.down ? { ms: 0, end: () => FAILURE } : { ms: 10 }));
    rig.add(30);
    rig.run(8);
    for (let round = 0; round < 600; round++) {
      rig.add(state.down ? 10 : 1);
      if (random.chance(0.1)) disturb(rig, random.int(0, 2), state);
      rig.run(0.01);
    }
    rig.run(60_000, () => rig.unfinished === 0);
    expect(company, `seed ${seed}`).toEqual([]);
    expect(
      rig.deadLetters.map(({ id }) => id),
      `seed ${seed}`,
    ).toContain(KILLER);
  }
});

test('a suspect that was sent to a thread which never listens again runs alone in another', () => {
  const rig = new SchedulerRig({ threads: 3, concurrency: 30 });
  const company = afterDeath(rig, () => ({ ms: 10 }));
  rig.add(30);
  rig.run(2);
  rig.threads[1].deafUntilMs = rig.threads[2].deafUntilMs = Infinity;
  rig.run(600_000, () => rig.unfinished === 0);
  expect([company, rig.deadLetters.map(({ id }) => id), rig.unfinished]).toEqual([[], [KILLER], 0]);
});

test("a guilty record's retries keep to the rate limit", () => {
  const rig = new SchedulerRig({ rateLimit: 10, retryBackoffMs: 0, maxAttempts: undefined });
  rig.dispatcher.placement.limits.rate.setShare(1);
  let calls = 0;
  rig.handle = () => ({ ms: 1, end: () => (++calls === 1 ? 'exit' : FAILURE) });
  rig.add(1);
  rig.run(2000);
  expect(calls).toBeGreaterThan(15);
  expect(calls).toBeLessThanOrEqual(22);
});
