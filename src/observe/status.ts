import type { OwnershipChange } from '../core/events.js';
import type { Phase, Verdict } from '../core/lag-reason.js';
import type { Blocker, PartitionSnapshot } from '../core/snapshot.js';

/** One second of a worker's life. */
export interface Point {
  timestampMs: number;
  recordsPerSecond: number;
  lag: number;
  /** The longest in that second. */
  pollIntervalMs: number;
}

export interface PartitionStatus extends Omit<PartitionSnapshot, 'blocker'> {
  blocker?: Omit<Blocker, 'timestampMs'> & { ageMs?: number };
}

export interface ChangeStatus extends Pick<OwnershipChange, 'kind' | 'trigger' | 'generation' | 'partitions'> {
  timestampMs: number;
  kept: number;
  durationMs: number;
}

/** What /status answers, as docs/metrics.md describes it. It holds no key, value or error message. */
export interface Status extends Verdict {
  timestampMs: number;
  phase: Phase;
  version: string;
  release: string;
  group: string;
  instanceId: string;
  protocol: string;
  memberId: string;
  generation: number;
  lag: number;
  backlog: number;
  recordsPerSecond: number;
  running: number;
  concurrency: number;
  bufferedBytes: number;
  threads: { busyRatio: number; heapBytes: number }[];
  partitions: PartitionStatus[];
  /** The newest first. */
  changes: ChangeStatus[];
  /** The oldest first. */
  history: Point[];
}
