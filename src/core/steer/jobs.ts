/** The two commands that take time. Each is looked at in every tick, until it has an outcome or its partition has left. */
import { NONE } from '../../protocol/slab.js';
import type { Failures } from '../failure/index.js';
import type { Committer, Ownership, Partition } from '../group/index.js';
import type { Answer, Command } from './control-entry.js';

/** A new owner must try a record before it can know that it is stuck. The last owner's answer may also be on its way. */
const YOUNG_MS = 4000;

export type Result = Pick<Answer, 'outcome' | 'offset'>;

export interface Job {
  /** `left`: the partition's next owner has to do it. */
  step(nowMs: number, expired: boolean): Result | 'left' | undefined;
}

export interface JobParts {
  ownership: Ownership;
  committer: Committer;
  failuresOf(partition: Partition): Failures;
  /** Keeps a parked key's failing record in memory for a while. True if it has to be read again first. */
  pin(partition: Partition, offset: number): boolean;
}

export function seekJob({ ownership }: JobParts, old: Partition, { id, offset = 0, forward = false }: Command): Job {
  ownership.seek(old, { id, offset, forward });
  return {
    step() {
      const present = ownership.byId(old.id);
      if (present?.seekId !== id) return ownership.isSeeking(old) ? undefined : 'left';
      // It is active only once the new position has been committed.
      if (present.state === 'active') return { outcome: 'done', offset: present.startOffset };
      return present.state === 'assigning' ? undefined : 'left';
    },
  };
}

/** `runnableAtMs` is since when the partition's records could start here. */
export function skipJob(parts: JobParts, partition: Partition, command: Command, runnableAtMs: number): Job {
  const { offset = 0, discard = false } = command;
  const { tracker } = partition;
  const failures = parts.failuresOf(partition);
  let progress: 'none' | 'aborted' | 'skipped' = 'none';
  /** The tracker's version in which the record had finished. */
  let finishedIn: number | undefined;
  const find = (): number => {
    for (const id of tracker.ids()) if (tracker.offsetOf(id) === offset) return id;
    return NONE;
  };
  return {
    step(nowMs, expired) {
      // Until a commit has it, a crash would bring the record back.
      if (finishedIn !== undefined && partition.committedVersion >= finishedIn) return { outcome: 'done' };
      if (partition.state === 'gone') return 'left';
      if (finishedIn !== undefined) return undefined;
      if (!discard && !failures.hasDeadLetterTopic) return { outcome: 'no_dead_letter_topic' };
      const id = find();
      if (id === NONE && progress === 'skipped') {
        finishedIn = tracker.version;
        parts.committer.flush([partition], () => undefined);
        return undefined;
      }
      if (partition.state !== 'active') return undefined;
      if (parts.pin(partition, offset) && !expired) return undefined;
      if (id !== NONE && (progress !== 'none' || failures.isStuck(id))) {
        if (expired) return { outcome: progress === 'skipped' ? 'still_writing' : 'still_running' };
        if (failures.skip(id, discard)) progress = 'skipped';
        else if (progress === 'none') progress = 'aborted';
        return undefined;
      }
      if (nowMs - runnableAtMs < YOUNG_MS && !expired) return undefined;
      const passed = id === NONE && offset < (tracker.parked.size > 0 ? tracker.commitPoint : tracker.next);
      return { outcome: passed || progress !== 'none' ? 'finished' : 'not_stuck' };
    },
  };
}
