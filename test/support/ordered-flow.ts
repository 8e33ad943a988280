import { expect } from 'vitest';
import { noFaults, scenario } from './scenario.js';

/** Runs so many keyed records through two threads, and checks that each ran once and in its key's order. */
export async function expectOrderedFlow(records) {
  const s = await scenario({ partitions: 12 });
  await s.produce(records, { keys: 10_000, bytes: 100 });
  const worker = s.worker({
    env: { KEYLANE_WORKERS: '2' },
    // Some records wait, so that they finish out of order and lanes move between the threads.
    handle: ({ offset }, _, { sleep }) => (offset % 97 === 0 ? sleep(offset % 5) : undefined),
  });
  await s.caughtUp(220_000);
  expect(await worker.stop()).toBe(0);
  const finished = s.events('finish');
  expect(finished).toHaveLength(records);
  expect(new Set(finished.map(({ thread }) => thread))).toEqual(new Set([0, 1]));
  expect(await s.faults()).toEqual(noFaults());
}
