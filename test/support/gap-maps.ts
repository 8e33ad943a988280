// Commit metadata that tests make up, and read back.
import { decodeGapMap, encodeGapMap } from '../../src/core/group/gap-map.js';
import { logOf } from '../../src/core/group/origin.js';

/** It passes for a map of any log. */
export const NO_ORIGIN = { log: logOf('', '') };

export const mapOf = (base, finished, limit = 4096, origin = NO_ORIGIN) =>
  encodeGapMap(base, { position: base, finished, parked: [] }, origin, 'key', limit);

/** The finished ranges, or why they are ignored. */
export function rangesIn(base, metadata) {
  const { finished, ignored } = decodeGapMap(base, metadata);
  return ignored ? { ignored } : finished;
}

/** Whether a commit says that more has finished than its offset does. */
export function hasGaps({ offset, metadata }) {
  const { finished, parked } = decodeGapMap(offset, metadata);
  return finished.length + parked.length > 0;
}
