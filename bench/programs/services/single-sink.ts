/** One record at a time under `idempotent`, with no `produce`. */
import type { Pool } from 'pg';
import type { Handler, HandlerFunction } from '../../../src/handler/types.js';
import { Counter } from '../counter.js';
import { applyChanges } from './apply.js';
import { loadPostgresHelpers } from './helpers.js';
import { openPool } from './pool.js';

const counter = new Counter();
let apply: HandlerFunction<Pool>;

export default {
  async setup({ workerCount }) {
    const { idempotent } = await loadPostgresHelpers();
    const pool = openPool(workerCount);
    apply = idempotent<Pool>({ pool }, (record, { db }) => applyChanges(db, [record]));
    return pool;
  },
  async handle(record, context) {
    counter.start();
    await apply(record, context);
    counter.finish(1);
  },
  teardown({ state: pool }) {
    counter.flush();
    return pool.end();
  },
} satisfies Handler<Pool>;
