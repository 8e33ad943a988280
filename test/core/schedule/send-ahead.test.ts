import { expect, test } from 'vitest';
import { Random } from '../../sim/random.js';
import { SchedulerRig } from '../../support/scheduler-rig.js';

/** One thread with more lanes than slots, in the midst of a backlog of 500 keys. `hotShare` of it has the key 0. */
function busyThread(hotShare) {
  const random = new Random(1);
  const rig = new SchedulerRig({ threads: 1, concurrency: 100 });
  rig.handle = () => ({ ms: 10 });
  rig.add(10_000, () => (random.next() < hotShare ? 0 : 1 + Math.floor(500 * random.next())));
  expect(rig.run(5000, () => rig.finished >= 3000)).toBe(true);
  const { lanes, queues } = rig.dispatcher.placement;
  expect(queues[0].lanes).toBeGreaterThan(queues[0].slots);
  return { lanes, queue: queues[0] };
}

test('a thread whose slots are taken is not sent the next records of ordinary keys', () => {
  const { lanes, queue } = busyThread(0);
  expect(lanes.all().filter((lane) => lanes.depthOf(lane) > 1).length).toBeGreaterThan(50);
  expect(queue.ticketsOut).toBeLessThan(1.05 * queue.lanes);
});

test("it is still sent a hot key's", () => {
  const { lanes } = busyThread(0.05);
  expect(lanes.sentOf(lanes.find(0, 0))).toBeGreaterThan(1);
});
