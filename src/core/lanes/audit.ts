import { NONE } from '../../protocol/slab.js';
import { invariant } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RecordBuffer } from '../records/index.js';
import type { Dispatcher } from './dispatcher.js';
import { LaneState, type WaitReason } from './lane-state.js';
import type { LaneTable } from './lane-table.js';

/** `checkWait` is given each waiting lane's first record, so that the module which holds it can say that it knows. */
export function auditLanes(
  { placement, batches }: Dispatcher,
  buffer: RecordBuffer,
  active: readonly Partition[],
  checkWait: (id: number, reason: WaitReason) => void,
): void {
  const { lanes, queues } = placement;
  const tallies = queues.map(() => ({ lanes: 0, calls: 0, records: 0 }));
  lanes.audit((lane) => {
    const reason = lanes.waitReasonOf(lane);
    const head = lanes.headOf(lane);
    if (reason === 'batch_split') invariant(batches?.parts.has(head) === true, 'a lane is in no part', lane);
    if (reason) placement.auditWait(lane, reason);
    if (reason) checkWait(head, reason);
    auditOrder(lanes, lane, buffer);
    if (lanes.stateOf(lane) !== LaneState.InThread) return;
    const queue = placement.queueOf(lane);
    const tally = tallies[queues.indexOf(queue)];
    tally.lanes++;
    tally.records += lanes.sentOf(lane);
    for (let id = head, left = lanes.sentOf(lane); left > 0; left--, id = lanes.nextOf(id)) {
      if (queue.recordOf[placement.ticketOf(id)] !== id) continue;
      tally.calls++;
      tally.records -= placement.recordsWith(id).length;
    }
  });
  queues.forEach((queue, i) => {
    const { lanes: inThread, calls, records } = tallies[i];
    invariant(records === 0, "a thread's records are not those of its calls", queue.thread);
    invariant(queue.lanes === (batches ? calls : inThread), "a thread's lanes are miscounted", queue.thread);
    queue.audit(calls);
  });
  for (const partition of active) batches?.superseded?.audit(partition);
}

function auditOrder(lanes: LaneTable, lane: number, buffer: RecordBuffer): void {
  for (let id = lanes.headOf(lane), next = lanes.nextOf(id); next !== NONE; id = next, next = lanes.nextOf(id)) {
    const later = buffer.ownerOf(next).assignmentId - buffer.ownerOf(id).assignmentId;
    invariant(
      later > 0 || (later === 0 && buffer.offsetOf(id) < buffer.offsetOf(next)),
      'a lane is out of order',
      lane,
    );
  }
}
