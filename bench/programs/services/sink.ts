/** Keylane's plain sink. It counts the records of the calls that succeeded. */
import type { Pool } from 'pg';
import type { BatchHandler } from '../../../src/handler/types.js';
import { Counter } from '../counter.js';
import { applyFromPool } from './apply.js';
import { openPool } from './pool.js';

const counter = new Counter();

export default {
  setup: ({ workerCount }) => openPool(workerCount),
  async handleBatch(records, { state: pool }) {
    counter.start();
    await applyFromPool(pool, records);
    counter.finish(records.length);
  },
  teardown({ state: pool }) {
    counter.flush();
    return pool.end();
  },
} satisfies BatchHandler<Pool>;
