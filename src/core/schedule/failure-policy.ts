import type { Failure } from '../../protocol/messages.js';
import type { Partition } from '../group/index.js';
import type { ThreadQueue } from '../threads/index.js';

/**
 * What the scheduler tells, and asks of, the module that deals with failures. Where it is given a record that came back
 * unfinished, that record's lane is Loose, and must be held or resumed before the call returns.
 */
export interface FailurePolicy {
  /** While it is, only probes start. */
  readonly inOutage: boolean;
  succeeded(id: number, startedAtMs: number): void;
  /** Calls of so many records each have succeeded in a run. `timesMs` has the start and the duration of each. */
  succeededInRun(timesMs: Float64Array, records: number): void;
  failed(id: number, failure: Failure, startedAtMs: number): void;
  /** The record will not run here again, but the final commit is still to come. */
  failedInDrain(id: number, failure: Failure): void;
  /** A call of several records has thrown: `heads` are the first of their lanes. False when it must be split. */
  batchFailed(heads: readonly number[], failure: Failure, startedAtMs: number): boolean;
  hasFailed(id: number): boolean;
  /** The record came back without having started. */
  returned(id: number): void;
  /** The record has left its thread unfinished. This comes first, and also for one that is no longer ours to run. */
  leftThread(id: number): void;
  /**
   * `takeBack` takes a running call out of the dead thread, and returns its record. It returns NONE if that is no longer
   * ours to run, and for a call of several, which it splits unless that is `innocent`.
   */
  threadDied(queue: ThreadQueue, failure: Failure, takeBack: (ticket: number, innocent: boolean) => number): void;

  /** Some partitions have stopped being active. */
  withdrawn(): void;
  /** Other partitions are paused than before. */
  paused(): void;
  /** The record's partition is gone, though the record may still be running. */
  abandoned(id: number): void;
  partitionGone(): void;
  /** The record's id is about to be free. */
  forget(id: number): void;

  /** The threads' rings have just been read. */
  collected(nowMs: number): void;
  /** Must see each partition before its first record is admitted. The list is a new one whenever it has changed. */
  meet(active: readonly Partition[]): void;
  /** In the place of `dispatch`, while the route may start nothing. */
  halted(): void;
  /** Sends the records that must run apart. False when nothing else may start. */
  dispatch(active: readonly Partition[], metadataBytes: number): boolean;
  /** Called when the threads are full, or nothing is left to send. True if it has resumed any lane. */
  review(active: readonly Partition[], metadataBytes: number): boolean;
}
