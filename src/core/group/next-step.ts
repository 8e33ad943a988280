import type { PartitionRef } from '../common/index.js';
import type { Handover } from './handover.js';
import type { Partition } from './partition.js';
import type { OpenChange } from './rebalance-report.js';
import type { Reset, Seek } from './start-position.js';

/** Something that Ownership has yet to do, with what it waits for. */
export type NextStep =
  /** The hooks of an earlier assignment end before those of the next begin. */
  | { kind: 'start'; partitions: readonly Partition[]; after: readonly Handover[] }
  | { kind: 'report-assignment'; change: OpenChange }
  | { kind: 'report-handover'; change: OpenChange; after: Handover }
  | { kind: 'unassign'; refs: readonly PartitionRef[]; ids: ReadonlySet<number> }
  | { kind: 'reset'; fresh: Partition; old: Partition; reset: Reset; after: Handover }
  | { kind: 'seek'; old: Partition; seek: Seek; after: Handover }
  | { kind: 'end-stop' };

/** `handovers` are those that are not over. */
export function isDue(step: NextStep, handovers: readonly Handover[]): boolean {
  switch (step.kind) {
    case 'start':
      return step.after.every(({ over }) => over);
    case 'report-assignment':
      return step.change.partitions.every(({ state }) => state !== 'assigning');
    case 'report-handover':
    case 'reset':
    case 'seek':
      return step.after.over;
    case 'unassign':
      return !handovers.some(({ partitions }) => partitions.some(({ id }) => step.ids.has(id)));
    case 'end-stop':
      return handovers.length === 0;
  }
}
