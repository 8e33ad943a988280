import type { Pool, PoolClient } from 'pg';
import type { BatchFunction, BatchHandler, KafkaRecord } from '../../../src/handler/types.js';
import { Counter } from '../counter.js';
import { loadPostgresHelpers } from './helpers.js';
import { openPool } from './pool.js';

/** Runs an effect under `idempotentBatch`. After each commit it counts the call's records, or only the skipped ones. */
export function claiming(
  effect: (db: PoolClient, records: KafkaRecord[]) => Promise<void>,
  counts: 'all' | 'skipped',
): BatchHandler<Pool> {
  const counter = new Counter();
  const applied = new WeakSet<KafkaRecord>();
  let handle: BatchFunction<Pool>;
  return {
    async setup({ workerCount }) {
      const { idempotentBatch } = await loadPostgresHelpers();
      const pool = openPool(workerCount);
      handle = idempotentBatch<Pool>({ pool }, (records, { db }) => {
        if (counts === 'skipped') for (const record of records) applied.add(record);
        return effect(db, records);
      });
      return pool;
    },
    async handleBatch(records, context) {
      counter.start();
      await handle(records, context);
      counter.finish(counts === 'all' ? records.length : records.filter((record) => !applied.has(record)).length);
    },
    teardown({ state: pool }) {
      counter.flush();
      return pool.end();
    },
  };
}
