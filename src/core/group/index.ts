/** Which partitions are ours, where each starts, and what is committed. */
export { Beginning } from './beginning.js';
export { Committer, isDirty } from './committer.js';
export { callsForSearch, SEARCH_DEATHS, type Deaths, type Suspect } from './deaths.js';
export {
  decodeGapMap,
  DEFAULT_METADATA_BYTES,
  keepBeginning,
  LONGEST_BYTES,
  mostParkedKeys,
  rateNoteOf,
} from './gap-map.js';
export type { RunningRecords } from './handover.js';
export { Ownership } from './ownership.js';
export type { ParkedKey } from './parked-keys.js';
export { PartitionCounts } from './partition-counts.js';
export type { Partition, PartitionState } from './partition.js';
export { progressAt, showsFinished, type CarriedFailure, type Progress } from './progress.js';
export { Starter } from './starter.js';
export { BEATS, DELAY_NOTE_BYTES, RATE_NOTE_BYTES, type RateNote, type Sighting } from './timing-notes.js';
export { DURATION_BOUNDS_SECONDS, type TopicStats } from './topic-stats.js';
export { Transactions } from './transactions.js';
export { TopicWatch } from './topic-watch.js';
