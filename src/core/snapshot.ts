import { OVERDUE, RUNNING } from '../protocol/board.js';
import type { TopicPartition } from '../protocol/messages.js';
import { NONE } from '../protocol/slab.js';
import type { RouteSettings, StallCause } from './common/index.js';
import type { FailingRecord } from './failure/index.js';
import type { Committer, Partition, PartitionState, TopicStats } from './group/index.js';
import { RecordState, type RecordBuffer } from './records/index.js';
import type { Route } from './route.js';
import type { Routes } from './routes.js';
import type { WaitReason } from './schedule/index.js';

const NAMED_RECORDS = 10;

/** The record that holds a partition's commit point. */
export interface Blocker {
  offset: number;
  /** The record's own timestamp. */
  timestampMs: number;
  /** `failed`: it waits for a retry, or for its dead letter to be written. */
  state: 'running' | 'failed' | 'queued';
  runningMs: number | undefined;
  /** Attempts that were charged. */
  attempts: number;
  /** Failures, charged or not. */
  failures: number;
  errorClass: string | undefined;
  /** Why its lane waits, if it does. */
  waitReason?: WaitReason;
  /** Admitted records of its key, itself included. */
  laneDepth: number;
}

/** Why a partition does not move. */
export interface Holdup {
  cause: StallCause;
  /** Kafka's words or ours, never the handler's. */
  detail: string | undefined;
  forMs: number;
  stalled: boolean;
}

export interface PartitionSnapshot extends TopicPartition {
  route: string;
  state: PartitionState;
  flow: 'fetching' | 'held' | 'paused';
  /** These four are undefined until the partition's start is known. */
  commitPoint: number | undefined;
  logEnd: number | undefined;
  lag: number | undefined;
  backlog: number | undefined;
  bufferedRecords: number;
  bufferedBytes: number;
  blocker: Blocker | undefined;
  holdup?: Holdup;
}

export interface RouteSnapshot extends Pick<RouteSettings, 'name' | 'ordering'> {
  /** Those that it has read, or is told by name to read. */
  topics: string[];
  batches: boolean;
  /** Calls, and the most that may run now. */
  running: number;
  concurrency: number;
  autoConcurrency: boolean;
  runningRecords: number;
  outage: boolean;
  failing: FailingRecord[];
  /** This member's share, in records a second. */
  rateLimit: number | undefined;
  bufferedBytes: number;
}

export interface Snapshot {
  partitions: PartitionSnapshot[];
  routes: RouteSnapshot[];
  /** Calls, over all routes. */
  running: number;
  concurrency: number;
  bufferedRecords: number;
  bufferedBytes: number;
  outage: boolean;
  /** A few of the records that have been failing for longest. */
  failing: FailingRecord[];
  /** False while records may not start, for want of a recent answer from the coordinator. */
  leaseHeld: boolean;
  /** Partitions are being taken on or given up. */
  rebalancing: boolean;
  /** For how long the broker has left a question about our partitions unanswered. */
  brokerSilentMs: number;
  /** Below the default when the broker has refused a longer gap map. */
  metadataBytes: number;
  generation: number;
  memberId: string;
}

/** The parts of the engine that know how a partition stands. */
export interface Rooms {
  routes: Routes;
  buffer: RecordBuffer;
  committer: Committer;
}

export function describeRoute(
  route: Route,
  { routes, buffer }: Rooms,
  stats: ReadonlyMap<string, TopicStats>,
): RouteSnapshot {
  const { settings, dispatcher, failures } = route;
  const firsts = dispatcher.queues.flatMap((queue) =>
    queue.tickets(RUNNING, OVERDUE).map((ticket) => queue.recordOf[ticket]),
  );
  return {
    name: settings.name,
    ordering: settings.ordering,
    topics: [...stats.keys()].filter((topic) => routes.indexOf(topic) === settings.index),
    batches: settings.batch !== undefined,
    running: firsts.length,
    concurrency: dispatcher.limits?.auto?.limit ?? settings.concurrency,
    autoConcurrency: settings.autoConcurrency === true,
    runningRecords: firsts.reduce((sum, id) => sum + dispatcher.recordsWith(id).length, 0),
    outage: failures.outage.active,
    failing: failures.retries.failing(NAMED_RECORDS),
    rateLimit: dispatcher.limits?.rate?.perSecond,
    bufferedBytes: buffer.routeBytes[settings.index],
  };
}

export function describePartition(owner: Partition, rooms: Rooms, nowMs: number): PartitionSnapshot {
  const { topic, partition, state, tracker, logEnd } = owner;
  const route = rooms.routes.of(owner);
  const { paused, held } = route.intake.fetcherOf(owner);
  const known = (value: number): number | undefined => (tracker.started ? value : undefined);
  return {
    topic,
    partition,
    route: route.settings.name,
    state,
    flow: paused || state !== 'active' ? 'paused' : held ? 'held' : 'fetching',
    commitPoint: known(tracker.commitPoint),
    logEnd: known(logEnd),
    lag: known(Math.max(0, logEnd - tracker.commitPoint)),
    backlog: known(tracker.backlog(logEnd)),
    bufferedRecords: tracker.unfinished,
    bufferedBytes: owner.bytes,
    blocker: tracker.head === NONE ? undefined : describeBlocker(tracker.head, rooms.buffer, route, nowMs),
  };
}

function describeBlocker(
  oldest: number,
  buffer: RecordBuffer,
  { dispatcher, failures }: Route,
  nowMs: number,
): Blocker {
  const { table } = buffer;
  const { lanes } = dispatcher;
  const id = dispatcher.standInFor(oldest);
  const state = table.stateOf(id);
  const lane = state === RecordState.InLane || state === RecordState.InThread ? lanes.laneOf(id) : undefined;
  const board = lane !== undefined && state === RecordState.InThread ? dispatcher.queueOf(lane).board : undefined;
  const ticket = dispatcher.ticketOf(id);
  const running = board !== undefined && [RUNNING, OVERDUE].includes(board.states[ticket]);
  const failed = failures.retries.failureOf(id);
  return {
    offset: buffer.offsetOf(id),
    timestampMs: table.timestampOf(id),
    state: running ? 'running' : failed ? 'failed' : 'queued',
    runningMs: running ? Math.max(0, nowMs - board.sinceMs[ticket]) : undefined,
    attempts: table.attemptsOf(id),
    failures: failed?.failures ?? 0,
    errorClass: failed?.failure.name,
    waitReason: dispatcher.waitReasonOf(id),
    laneDepth: lane === undefined ? 0 : lanes.depthOf(lane),
  };
}
