import type { CrashHost, CrashRoute, Standing } from './crash/index.js';
import type { Committer, Partition } from './group/index.js';
import { halfOf, RecordState, type RecordBuffer } from './records/index.js';
import type { Route } from './route.js';
import type { Routes } from './routes.js';

/** Translates the search for a record that ends the process into the routes' lanes and calls. */
export function crashHost(routes: Routes, buffer: RecordBuffer, committer: Committer): CrashHost {
  const isFull = ({ route }: Partition): boolean =>
    buffer.routeBytes[route] >= halfOf(routes.all[route].settings.bufferBytes);
  return {
    isFull,
    get busy() {
      return routes.busy;
    },
    routeOf: (partition) => crashRoute(routes.of(partition), buffer, committer),
    isPaused: (partition) => routes.isPaused(partition) || routes.isHeld(partition),
    isStarved: (partition) =>
      partition.bytes === 0 &&
      (routes.of(partition).intake.isOutOfRoom(partition) || (partition.tracker.parked.size > 0 && isFull(partition))),
    offsetOf: (partition, id) =>
      buffer.table.stateOf(id) !== RecordState.Free && buffer.ownerOf(id) === partition
        ? buffer.offsetOf(id)
        : undefined,
    failedEarlier: (id) => buffer.failureOf(id) !== undefined,
    commitSoon: () => committer.commitSoon(),
  };
}

function crashRoute(route: Route, { table }: RecordBuffer, committer: Committer): CrashRoute {
  const { settings, dispatcher, failures } = route;
  const { placement } = dispatcher;
  const { lanes } = placement;
  return {
    maxAttempts: settings.maxAttempts,
    standingOf(id): Standing {
      const state = table.stateOf(id);
      if (state !== RecordState.InLane && state !== RecordState.InThread) return 'stuck';
      const head = lanes.headOf(lanes.laneOf(id));
      const reason = lanes.waitReasonAt(id);
      if (head === id && (state === RecordState.InThread || reason === 'crash')) return reason ? 'held' : 'sent';
      if (reason === 'quarantine') return 'other';
      if (failures.hasFailed(head)) return 'stuck';
      return head === id && (reason === undefined || reason === 'slot_share') ? 'free' : 'other';
    },
    failuresOf: (id) => failures.failureOf(id)?.failures ?? 0,
    admitNext(partition: Partition) {
      const mapBytes = route.mapBytes(committer.limit.bytes);
      const admits = partition.recordsInRuns === 0 && partition.tracker.admissible(1, mapBytes) > 0;
      if (admits) dispatcher.admitNext(partition);
      return admits;
    },
    hold: (id) => placement.hold(lanes.laneOf(id), 'crash'),
    release: (id) => placement.resume(lanes.laneOf(id)),
    start(id) {
      const queue = placement.nowMs < committer.leaseUntilMs ? placement.leastLoaded() : undefined;
      if (queue) placement.place(lanes.laneOf(id), queue);
      return queue !== undefined;
    },
    accuse: (id, crashes) => failures.crashed(id, crashes),
    deadLetter: (id, attempts) => failures.giveUpCrashed(id, attempts),
  };
}
