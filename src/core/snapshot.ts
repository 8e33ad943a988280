import { OVERDUE, RUNNING } from '../protocol/board.js';
import type { TopicPartition } from '../protocol/messages.js';
import { NONE } from '../protocol/slab.js';
import type { StallCause } from './common/index.js';
import type { FailingRecord, Failures } from './failure/index.js';
import type { Intake } from './fetch/index.js';
import type { Committer, Partition, PartitionState } from './group/index.js';
import { RecordState, type RecordBuffer } from './records/index.js';
import type { Dispatcher, WaitReason } from './schedule/index.js';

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

export interface Snapshot {
  partitions: PartitionSnapshot[];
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
  intake: Intake;
  buffer: RecordBuffer;
  dispatcher: Dispatcher;
  failures: Failures;
  committer: Committer;
}

export function countRunning({ dispatcher }: Rooms): number {
  return dispatcher.queues.reduce((sum, queue) => sum + queue.tickets(RUNNING, OVERDUE).length, 0);
}

export function describePartition(owner: Partition, rooms: Rooms, nowMs: number): PartitionSnapshot {
  const { topic, partition, state, tracker, logEnd } = owner;
  const { paused, held } = rooms.intake.fetcherOf(owner);
  const known = (value: number): number | undefined => (tracker.started ? value : undefined);
  return {
    topic,
    partition,
    state,
    flow: paused || state !== 'active' ? 'paused' : held ? 'held' : 'fetching',
    commitPoint: known(tracker.commitPoint),
    logEnd: known(logEnd),
    lag: known(Math.max(0, logEnd - tracker.commitPoint)),
    backlog: known(tracker.backlog(logEnd)),
    bufferedRecords: tracker.unfinished,
    bufferedBytes: owner.bytes,
    blocker: tracker.head === NONE ? undefined : describeBlocker(tracker.head, rooms, nowMs),
  };
}

function describeBlocker(id: number, { buffer, dispatcher, failures }: Rooms, nowMs: number): Blocker {
  const { table } = buffer;
  const { lanes } = dispatcher;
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
    waitReason: lanes.waitReasonAt(id),
    laneDepth: lane === undefined ? 0 : lanes.depthOf(lane),
  };
}
