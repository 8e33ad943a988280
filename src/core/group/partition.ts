import type { TopicPartition } from '../../protocol/messages.js';
import { OffsetTracker } from './offset-tracker.js';
import type { Assignment, PartitionRef } from '../common/ports.js';
import type { RecordTable } from '../records/record-table.js';
import type { TopicStats } from './topic-stats.js';

export type PartitionState = 'assigning' | 'active' | 'draining' | 'gone';

/** One assignment of one partition. A later assignment is another object, with another epoch. */
export class Partition implements PartitionRef, Assignment {
  readonly topic: string;
  readonly partition: number;
  readonly id: number;
  readonly epoch: number;
  readonly tracker: OffsetTracker;
  readonly stats: TopicStats;

  state: PartitionState = 'assigning';
  /** Set when a drain ends or the partition goes: from then on a completion changes nothing. */
  sealed = false;
  /** Records in threads, and dead letters on their way: what a drain waits for. */
  busy = 0;
  /** What its records count for against the buffer. */
  bytes = 0;
  /** Negative until it is known. */
  logEnd = -1;
  /** When a broker last said where the log ends. */
  logEndAtMs = 0;
  /** The id that its topic had when its start was chosen, and whether that has changed since. TopicWatch writes both. */
  topicId: string | undefined;
  recreated = false;
  /** Why it has not started yet, or why its last fetch failed. */
  problem: string | undefined;

  /** The tracker's version that the coordinator has accepted. */
  committedVersion = 0;
  /** Where this assignment began, and its last accepted commit. Negative while there is none. */
  startOffset = -1;
  committedOffset = -1;

  /** The fetcher's side, which belongs to Intake, Placer and Throttle. */
  readonly fetch = {
    /** When to move the fetcher to the tracker's next offset. Infinity once it is there. */
    seekAtMs: 0,
    /** Since when its seeks have been refused, and whether one has ever been accepted. */
    refusedAtMs: undefined as number | undefined,
    placed: false,
    /** Since when it has had a backlog and brought nothing, and how often it was placed again for that. */
    silentAtMs: undefined as number | undefined,
    silences: 0,
    readable: false,
    paused: true,
    /** When it was last paused or resumed. */
    changedAtMs: 0,
    /** When records were last drained. */
    dequeuedAtMs: 0,
    /** Its queue has records for which the buffer has no room. */
    held: false,
    recordBytes: 1024,
    /** What its prefetch has been seen to take. */
    prefetchBytes: 0,
  };

  constructor(ref: PartitionRef, epoch: number, table: RecordTable, stats: TopicStats) {
    this.topic = ref.topic;
    this.partition = ref.partition;
    this.id = ref.id;
    this.epoch = epoch;
    this.tracker = new OffsetTracker(table);
    this.stats = stats;
  }
}

export function nameOf({ topic, partition }: TopicPartition): string {
  return `${topic}:${partition}`;
}

/** Copies that are safe to log or to send to a thread. */
export function plain(partitions: readonly TopicPartition[]): TopicPartition[] {
  return partitions.map(({ topic, partition }) => ({ topic, partition }));
}
