/** The rows' one handler, called from a batch. */
import type { BatchHandler } from '../../../src/handler/types.js';
import handle from '../keylane.js';

export default {
  handleBatch(records) {
    for (const record of records) handle(record);
  },
} satisfies BatchHandler;
