import { QUEUED } from '../../protocol/call-table.js';
import { NONE } from '../../protocol/slab.js';
import type { Placement } from './placement.js';
import type { ThreadQueue } from '../threads/index.js';

/** A record that has waited this long in one thread may go to another that has nothing to start. */
const MOVE_AFTER_MS = 5;

/** Moves lanes that wait in one thread to another that has free slots and nothing to start. */
export function balance(placement: Placement): void {
  const { queues } = placement;
  if (queues.length < 2 || !queues.some(hasFreeSlot)) return;
  const unstarted = queues.map((queue) => unstartedLanes(placement, queue));
  queues.forEach((target, index) => {
    if (unstarted[index].length > 0) return;
    // A lane that went from behind one thread's runs to behind another's would never come to the front.
    const longest = unstarted
      .filter((_, from) => target.runs === 0 || queues[from].runs === 0)
      .reduce((a, b) => (b.length > a.length ? b : a), []);
    for (let left = Math.ceil(longest.length / 2); left > 0 && hasFreeSlot(target); left--) {
      const lane = longest.pop() ?? NONE;
      if (placement.recall(lane)) placement.move(lane, target);
      placement.sendAhead(lane);
    }
  });
}

function hasFreeSlot(queue: ThreadQueue): boolean {
  return queue.wantsLanes && queue.lanes < queue.slots;
}

function unstartedLanes({ lanes, nowMs }: Placement, queue: ThreadQueue): number[] {
  if (queue.reserved === 'quarantine') return [];
  return queue
    .tickets(QUEUED)
    .filter((ticket) => queue.callTable.sinceMs[ticket] <= nowMs - MOVE_AFTER_MS)
    .map((ticket) => queue.recordOf[ticket])
    .filter((id) => lanes.headOf(lanes.laneOf(id)) === id)
    .map((id) => lanes.laneOf(id));
}
