/** Which records are held, and how much memory each partition may have for them. */
export { Budget, halfOf, partitionFetchBytes, PREFETCH_OVERHEAD_BYTES } from './budget.js';
export { RecordBuffer } from './record-buffer.js';
export { chargeFor, RecordState, type RecordTable } from './record-table.js';
