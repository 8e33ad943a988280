import type { Pool } from 'pg';
import { WANTS_RETENTION_MARK } from '../handler/marks.js';
import type { KafkaRecord } from '../handler/types.js';
import { Claims, DEFAULT_TABLE } from './claims.js';
import { textOf } from './identity.js';
import { idleTimeoutMsOf, retentionMsOf, type IdempotentOptions } from './options.js';
import { Pruner } from './pruner.js';
import { Retention } from './retention.js';

/** All that a wrapped handler keeps its claims with. */
export interface Ledger {
  pool: Pool;
  claims: Claims;
  retention: Retention;
  pruner: Pruner;
  idOf: (record: KafkaRecord) => string;
}

export function openLedger(options: IdempotentOptions): Ledger {
  const { pool, id = (record) => record.id, table = DEFAULT_TABLE } = options;
  const claims = new Claims(table, idleTimeoutMsOf(options.idleTimeout));
  const retention = new Retention(retentionMsOf(options.retention));
  const pruner = new Pruner(pool, claims, retention.ms);
  if (retention.ms < Infinity) Reflect.set(globalThis, WANTS_RETENTION_MARK, true);
  // The pool has dropped the idle connection already. With no listener, its report would end the thread.
  if (pool.listenerCount('error') === 0) pool.on('error', () => undefined);
  return { pool, claims, retention, pruner, idOf: (record) => textOf(id(record)) };
}
