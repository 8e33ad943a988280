/** One record at a time under `idempotent`, with no `produce`. The helper is that of the checkout under test. */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Pool } from 'pg';
import type { Handler, HandlerFunction } from '../../../src/handler/types.js';
import type * as Postgres from '../../../src/postgres/index.js';
import { Counter } from '../counter.js';
import { applyChanges } from './apply.js';
import { openPool } from './pool.js';

const counter = new Counter();
let apply: HandlerFunction<Pool>;

export default {
  async setup({ workerCount }) {
    const helper = pathToFileURL(join(process.env.BENCH_CHECKOUT ?? '', 'dist/src/postgres/index.js'));
    const { idempotent } = (await import(helper.href)) as typeof Postgres;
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
