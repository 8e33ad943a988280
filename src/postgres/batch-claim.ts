import type { PoolClient } from 'pg';
import type { KafkaRecord } from '../handler/types.js';
import type { Claim, Renewal, Scope } from './claims.js';
import { retryLater } from './effect.js';
import type { Ledger } from './ledger.js';
import { Transaction } from './transaction.js';

/** Within a batch, claims of the same group and topic share one `scope` object. */
export interface RecordClaim extends Claim {
  record: KafkaRecord;
}

export interface Claimed {
  /** Open, and holding the claims. */
  transaction: Transaction;
  /** Those that were not claimed before, in the batch's order. */
  made: RecordClaim[];
}

/** Claims a batch's records in a new transaction. Undefined when all are duplicates. */
export async function claimBatch(
  ledger: Ledger,
  batch: readonly RecordClaim[],
  signal: AbortSignal,
): Promise<Claimed | undefined> {
  const { pool, claims, retention } = ledger;
  let wanted = firstOfEachId(batch);
  let transaction: Transaction | undefined;
  try {
    while (wanted.length > 0) {
      transaction = await Transaction.connect(pool, signal);
      const met = await claims.beginAll(transaction.client, wanted);
      const duplicates = new Set(met);
      wanted = wanted.filter((claim) => !duplicates.has(claim));
      const mayBeDue = met.length > 0 && retention.ms < Infinity && claims.mayRenew;
      const due = mayBeDue ? await dueForRenewal(ledger, transaction.client, met) : [];
      if (due.length === 0 && wanted.length > 0) return { transaction, made: wanted };
      // Renewing gives up the new claims, so the next turn makes them again.
      const renewed = due.length > 0 && (await claims.renewAll(transaction.client, due));
      await (renewed ? transaction.commit() : transaction.rollBack());
    }
    return undefined;
  } catch (error) {
    await transaction?.rollBack(error);
    // Never charged, not even a timeout: a dead letter would let a key go on past a stale owner's open write.
    throw retryLater('the batch cannot be claimed in PostgreSQL', error);
  }
}

function firstOfEachId(batch: readonly RecordClaim[]): RecordClaim[] {
  const seen = new Map<Scope, Set<string>>();
  return batch.filter(({ scope, id }) => {
    let ids = seen.get(scope);
    if (!ids) seen.set(scope, (ids = new Set()));
    return !ids.has(id) && ids.add(id);
  });
}

async function dueForRenewal(
  { claims, retention }: Ledger,
  client: PoolClient,
  met: readonly RecordClaim[],
): Promise<Renewal[]> {
  const found = await claims.findAll(client, met);
  return met.flatMap(({ scope, id, record }, place) => {
    const aheadMs = retention.renewal(record, found[place]?.ageMs ?? Infinity);
    return aheadMs === undefined ? [] : { scope, id, aheadMs, found: found[place] };
  });
}
