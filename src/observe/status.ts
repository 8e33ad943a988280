import { hostname } from 'node:os';
import type { OwnershipChange, Wait } from '../core/common/index.js';
import type { Blocker, ParkedKeySnapshot, PartitionSnapshot, RouteSnapshot } from '../core/index.js';
import { verdict, type Phase, type Verdict } from './verdict.js';
import type { Identity } from './metrics.js';
import type { Share } from './shares.js';
import type { WaitCause } from './wait-cause.js';

/** One second of a worker's life. */
export interface Point {
  timestampMs: number;
  recordsPerSecond: number;
  lag: number;
  /** The longest in that second. */
  pollIntervalMs: number;
}

export type { Share };

export interface ParkedKeyStatus extends Omit<ParkedKeySnapshot, 'timestampMs'> {
  ageMs?: number;
}

export interface PartitionStatus extends Omit<PartitionSnapshot, 'blocker' | 'parked' | 'holdup'> {
  holdup?: Omit<NonNullable<PartitionSnapshot['holdup']>, 'cause'> & { cause: WaitCause };
  parkedKeys: ParkedKeyStatus[];
  /** The share of its topic's retention.ms that the oldest of those has used. */
  retentionUsed?: number;
  blocker?: Omit<Blocker, 'timestampMs'> & { ageMs?: number };
}

export interface RouteStatus
  extends
    Verdict,
    Omit<
      RouteSnapshot,
      'failing' | 'failingRecords' | 'hasDeadLetterTopic' | 'ordering' | 'higher' | 'handlerTimeoutMs'
    > {
  backlog: number;
  waiting: Share[];
}

export interface ChangeStatus extends Pick<OwnershipChange, 'kind' | 'trigger' | 'generation' | 'partitions'> {
  timestampMs: number;
  kept: number;
  durationMs: number;
}

export interface WaitStatus {
  what: WaitCause | Wait['what'] | 'gap_map_limit' | 'control';
  /** Partitions have finished or committed nothing for too long. */
  stalled: boolean;
  forMs?: number;
  sentence: string;
}

/** What /status answers, as docs/reference/metrics.md describes it. It holds no key, no value and no message of the handler's. */
export interface Status extends Verdict {
  /** The largest first. Empty when nothing is unfinished. */
  waiting: Share[];
  waits: WaitStatus[];
  timestampMs: number;
  phase: Phase;
  version: string;
  release: string;
  group: string;
  instanceId: string;
  protocol: string;
  host: string;
  memberId: string;
  generation: number;
  lag: number;
  backlog: number;
  parkedKeys: number;
  /** Records run one at a time, to find one that ends the process. */
  runningAlone: boolean;
  recordsPerSecond: number;
  running: number;
  concurrency: number;
  bufferedBytes: number;
  threads: { busyRatio: number; heapBytes: number }[];
  routes: RouteStatus[];
  partitions: PartitionStatus[];
  /** The newest first. */
  changes: ChangeStatus[];
  /** The oldest first. */
  history: Point[];
}

/** Enough for a member's report, which is made every few seconds. The list of partitions can be long. */
export type Summary = Omit<Status, 'partitions'>;

/** Of a member that has no client yet, or never got one. */
export function blankStatus({ instance_id: instanceId, ...identity }: Identity, phase: Phase): Status {
  const answer = phase === 'starting' ? verdict('starting', 'Not started yet.') : verdict('stopping', 'Stopped.');
  const group = { ...identity, instanceId, host: hostname(), memberId: '', generation: -1 };
  const load = { lag: 0, backlog: 0, parkedKeys: 0, recordsPerSecond: 0, running: 0, concurrency: 0, bufferedBytes: 0 };
  const lists = { waiting: [], waits: [], threads: [], routes: [], partitions: [], changes: [], history: [] };
  return { ...answer, timestampMs: Date.now(), phase, ...group, ...load, ...lists, runningAlone: false };
}
