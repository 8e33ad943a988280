import type { Pool } from 'pg';
import { WANTS_RETENTION_MARK, WRAPPERS_MARK, type Marked } from '../handler/marks.js';
import type { KafkaRecord } from '../handler/types.js';
import { Claims } from './claims.js';
import { textOf } from './identity.js';
import { DEFAULT_TABLE } from './names.js';
import { idleTimeoutMsOf, retentionMsOf, type IdempotentOptions } from './options.js';
import { OutboxTable } from './outbox-table.js';
import { Outbox } from './outbox.js';
import { Pruner } from './pruner.js';
import { Retention } from './retention.js';

/** All that a wrapped handler keeps its claims with. */
export interface Ledger {
  pool: Pool;
  table: string;
  claims: Claims;
  outbox: Outbox;
  retention: Retention;
  pruner: Pruner;
  idOf: (record: KafkaRecord) => string;
}

export function openLedger(options: IdempotentOptions): Ledger {
  const { pool, id = (record) => record.id, table = DEFAULT_TABLE } = options;
  const claims = new Claims(table, idleTimeoutMsOf(options.idleTimeout));
  const retention = new Retention(retentionMsOf(options.retention));
  const outbox = new Outbox(pool, new OutboxTable(claims));
  const pruner = new Pruner(pool, claims, outbox.table, retention);
  if (retention.chosenMs !== Infinity) Reflect.set(globalThis, WANTS_RETENTION_MARK, true);
  // The pool has dropped the idle connection already. With no listener, its report would end the thread.
  if (pool.listenerCount('error') === 0) pool.on('error', () => undefined);
  return { pool, table, claims, outbox, retention, pruner, idOf: (record) => textOf(id(record)) };
}

export function noteWrapper(ledger: Ledger, record: KafkaRecord & Marked): void {
  (record[WRAPPERS_MARK] ??= []).push(ledger);
}

/** It would meet the first one's claim, and skip its own effect. */
export function refuseSecondWrapper(ledger: Ledger, record: KafkaRecord & Marked): void {
  for (const other of (record[WRAPPERS_MARK] ?? []) as Ledger[]) {
    if (other === ledger || other.pool !== ledger.pool || other.table !== ledger.table) continue;
    if (other.idOf(record) !== ledger.idOf(record)) continue;
    throw new TypeError(
      `two wrapped functions claim this record in ${ledger.table}, so the second would never run: make them one, or give each a table of its own`,
    );
  }
}
