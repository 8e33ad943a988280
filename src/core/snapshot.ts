import { OVERDUE, RUNNING } from '../protocol/board.js';
import type { TopicPartition } from '../protocol/messages.js';
import { NONE } from '../protocol/slab.js';
import type { Partition, PartitionState } from './group/partition.js';
import type { RecordTable } from './records/record-table.js';
import type { FailingRecord } from './failure/retries.js';
import type { Holdup } from './stall-watch.js';
import type { Work } from './schedule/scheduler.js';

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
  /** Admitted records of its key, itself included. */
  laneDepth: number;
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

export function countRunning(work: Work): number {
  return work.dispatcher.living.reduce((sum, seat) => sum + seat.tickets(RUNNING, OVERDUE).length, 0);
}

export function describePartition(owner: Partition, table: RecordTable, work: Work, nowMs: number): PartitionSnapshot {
  const { topic, partition, state, fetch, tracker, logEnd } = owner;
  const known = (value: number): number | undefined => (tracker.started ? value : undefined);
  return {
    topic,
    partition,
    state,
    flow: fetch.paused || state !== 'active' ? 'paused' : fetch.held ? 'held' : 'fetching',
    commitPoint: known(tracker.commitPoint),
    logEnd: known(logEnd),
    lag: known(Math.max(0, logEnd - tracker.commitPoint)),
    backlog: known(tracker.backlog(logEnd)),
    bufferedRecords: tracker.unfinished,
    bufferedBytes: owner.bytes,
    blocker: tracker.head === NONE ? undefined : describeBlocker(tracker.head, table, work, nowMs),
  };
}

function describeBlocker(id: number, table: RecordTable, work: Work, nowMs: number): Blocker {
  const lane = table.lane[id];
  const ticket = table.ticket[id];
  const board = ticket === NONE ? undefined : work.dispatcher.seatOf(lane).board;
  const running = board !== undefined && [RUNNING, OVERDUE].includes(board.states[ticket]);
  const trouble = work.retries.troubleOf(id);
  return {
    offset: table.offset[id],
    timestampMs: table.timestamp[id],
    state: running ? 'running' : trouble ? 'failed' : 'queued',
    runningMs: running ? Math.max(0, nowMs - board.sinceMs[ticket]) : undefined,
    attempts: table.attempts[id],
    failures: trouble?.failures ?? 0,
    errorClass: trouble?.failure.name,
    laneDepth: lane === NONE ? 0 : work.dispatcher.lanes.depth[lane],
  };
}
