/** The handler's part of a transaction, and what its failures mean. */
import type { PoolClient } from 'pg';
import { RetryLaterError } from '../handler/errors.js';
import { Produces } from '../handler/produces.js';
import type { Context } from '../handler/types.js';
import { sqlStateOf, type Transaction } from './transaction.js';

export interface TransactionContext<State = undefined> extends Context<State> {
  /** In the transaction that holds the record's claim. Do not commit, roll back or release it. */
  readonly db: PoolClient;
}

/** No fault of the record's: a conflict with another transaction, a standby, a full disk. */
const PASSING_STATES = ['40001', '40P01', '25006', '53100'];

/** Runs the handler, and then commits. It rolls back if that throws, and if `keep` says no. */
export async function runEffect<State>(
  transaction: Transaction,
  context: Context<State>,
  handle: (context: TransactionContext<State>) => unknown,
  keep: () => boolean = () => true,
): Promise<void> {
  const { state, attempt, signal } = context;
  const produces = new Produces(context.produce, context);
  try {
    await handle({
      ...context,
      state,
      attempt,
      signal,
      get log() {
        return context.log;
      },
      produce: produces.produce,
      db: transaction.db,
    });
    // Once the claim is committed the handler never runs again, so nothing could produce these a second time.
    await produces.finish();
    await (keep() ? transaction.commit() : transaction.rollBack());
  } catch (error) {
    produces.close();
    const connected = await transaction.rollBack(error);
    signal.throwIfAborted();
    if (!connected) throw retryLater('the connection to PostgreSQL was lost', error);
    if (PASSING_STATES.includes(sqlStateOf(error) ?? '')) throw retryLater('PostgreSQL cannot write now', error);
    throw error;
  }
}

export function retryLater(what: string, cause: unknown): RetryLaterError {
  // A refused connection to a name with several addresses has a code and no message.
  const { message, code } = (cause ?? {}) as { message?: string; code?: string };
  return new RetryLaterError(`${what}: ${message || code || 'no reason was given'}`, { cause });
}
