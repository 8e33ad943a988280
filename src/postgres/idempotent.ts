import { DUPLICATE_MARK, type Marked } from '../handler/marks.js';
import type { Context, KafkaRecord } from '../handler/types.js';
import { retryLater, runEffect, type TransactionContext } from './effect.js';
import { scopeOf } from './identity.js';
import { openLedger } from './ledger.js';
import { check, type IdempotentOptions } from './options.js';
import { Transaction } from './transaction.js';

/** Wraps a handler, so that its writes through `db` happen once for each id, however often the record is delivered. */
export function idempotent<State = undefined>(
  options: IdempotentOptions,
  handle: (record: KafkaRecord, context: TransactionContext<State>) => unknown,
): (record: KafkaRecord, context: Context<State>) => Promise<void> {
  check('idempotent', options, handle);
  const { pool, claims, retention, pruner, idOf } = openLedger(options);

  return async (record: KafkaRecord & Marked, context) => {
    if (Array.isArray(record)) {
      throw new TypeError('idempotent() was given a batch: for handleBatch, use idempotentBatch()');
    }
    const scope = scopeOf('idempotent', record);
    const id = idOf(record);
    retention.check(record, context);
    let transaction: Transaction | undefined;
    try {
      transaction = await Transaction.connect(pool, context.signal);
      const { client } = transaction;
      if (!(await claims.begin(client, scope, id, retention.aheadMs(record)))) {
        const renewed =
          retention.ms < Infinity &&
          (await claims.renew(client, scope, id, (ageMs) => retention.renewal(record, ageMs)));
        await (renewed ? transaction.commit() : transaction.rollBack());
        record[DUPLICATE_MARK] = true;
        return;
      }
    } catch (error) {
      await transaction?.rollBack(error);
      // Never charged, not even a timeout: a dead letter would let the key go on past a stale owner's open write.
      throw retryLater('the record cannot be claimed in PostgreSQL', error);
    }

    await runEffect(transaction, context, (inTransaction) => handle(record, inTransaction));
    pruner.claimed(scope, context, retention.pruneWaitMs(record));
  };
}
