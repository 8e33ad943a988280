import { STALL_CAUSES, type StallCause } from '../core/common/index.js';
import type { PartitionSnapshot } from '../core/index.js';

export const WAIT_CAUSES = [...STALL_CAUSES, 'parking_full', 'crash'] as const;
export type WaitCause = (typeof WAIT_CAUSES)[number];

/** The core reads these off a partition's oldest record, which is not to blame when something wider holds it. */
const OF_A_RECORD: readonly StallCause[] = ['failing_record', 'waiting', 'slow_handler'];

/** The cause to report, in the status, the metric and the log alike. */
export function waitCauseOf(
  cause: StallCause,
  { suspect, parkingFull }: Partial<PartitionSnapshot>,
  runningAlone: boolean,
): WaitCause {
  if (!OF_A_RECORD.includes(cause)) return cause;
  if (runningAlone || suspect) return 'crash';
  return parkingFull ? 'parking_full' : cause;
}
