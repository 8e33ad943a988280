/** The handler's part of a transaction, and what its failures mean. */
import { randomUUID } from 'node:crypto';
import type { PoolClient } from 'pg';
import { RetryLaterError } from '../handler/errors.js';
import { KEEPS_LAST_MARK, RELAY_MARK } from '../handler/marks.js';
import { Produces } from '../handler/produces.js';
import { relayBehind, type Produce } from '../handler/relay.js';
import type { Context } from '../handler/types.js';
import { placeOf, transactionIdFor } from './carrier.js';
import { Events } from './events.js';
import type { HelperName } from './options.js';
import { relayOf, type Outbox } from './outbox.js';
import type { Carried, RecordKey } from './recovery.js';
import { retryLater, sqlStateOf, STATES, wentOnError, type Transaction } from './transaction.js';

export interface TransactionContext<State = undefined> extends Context<State> {
  /** In the transaction that holds the record's claim. Do not commit, roll back or release it. */
  readonly db: PoolClient;
  /** Part of the transaction: the event is sent after COMMIT, or never. Resolves once its topic and size are checked. */
  readonly produce: Context['produce'];
}

/** An open transaction, and the claims that it has made. */
export interface Claimed<Made extends RecordKey = RecordKey> {
  transaction: Transaction;
  made: readonly Made[];
  /** With exactly once: stored events that must go before this transaction's own. */
  earlier?: readonly Carried[];
}

/** No fault of the record's: a conflict with another transaction, a standby, a full disk. */
const PASSING_STATES = ['40001', '40P01', '25006', '53100'];

/** Runs the handler, commits, and sends what it produced. It rolls back if the handler throws, and if `keep` says no. */
export async function runEffect<State>(
  outbox: Outbox,
  claimed: Claimed,
  context: Context<State>,
  handle: (context: TransactionContext<State>) => unknown,
  keep: () => boolean = () => true,
): Promise<void> {
  const { transaction } = claimed;
  const { state, attempt, signal } = context;
  const { guard, keeper } = relayBehind(context.produce) ?? {};
  const events = (transaction.watcher = new Events(transaction.client));
  const produces = new Produces((record) => {
    const steps = relayOf(context);
    return steps.check(events.add(steps.prepare(record)));
  }, context);
  produces.produce[RELAY_MARK] = (context.produce as Produce | undefined)?.[RELAY_MARK];
  let stored: Carried | undefined;
  let committed = false;
  guard?.begin();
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
    // A batch may have given a refused event's error to `fail`.
    await produces.finish().catch((error: unknown) => {
      if (keep()) throw error;
    });
    if (!keep()) return void (await transaction.rollBack());
    transaction.close();
    stored = await store(outbox, claimed, events, keeper !== undefined);
    if (guard?.refusal) throw guard.refusal;
    await transaction.commit();
    committed = true;
  } catch (error) {
    produces.close();
    const connected = await transaction.rollBack(error);
    signal.throwIfAborted();
    if (!connected) throw retryLater('the connection to PostgreSQL was lost', error);
    if (PASSING_STATES.includes(sqlStateOf(error) ?? '')) throw retryLater('PostgreSQL cannot write now', error);
    throw error;
  } finally {
    guard?.end(committed);
  }
  if (!stored) return;
  if (keeper) await outbox.keep(context, [...(claimed.earlier ?? []), stored]);
  else await outbox.send(context, stored.transactionId, stored.events);
}

async function store(
  { table }: Outbox,
  { transaction, made }: Claimed,
  all: Events,
  exactlyOnce: boolean,
): Promise<Carried | undefined> {
  try {
    const events = await all.standing();
    if (events.length === 0) return undefined;
    // The lowest offset is behind none of the others in its lane, so they can wait for it.
    const { scope, record } = made.reduce((low, each) => (each.record.offset < low.record.offset ? each : low));
    const transactionId = exactlyOnce ? transactionIdFor(placeOf(scope.group, record)) : randomUUID();
    const insert = (): Promise<void> => table.insert(transaction.client, transactionId, made, events);
    await (all.roleChanged ? table.asPoolRole(transaction.client, insert) : insert());
    return { transactionId, carrier: record, events };
  } catch (error) {
    if (sqlStateOf(error) === STATES.inFailedTransaction) throw wentOnError();
    // Too much for one statement, which a smaller batch may not be.
    if (error instanceof RangeError) throw error;
    throw retryLater('events cannot be stored in the outbox', error);
  }
}

/** The records wait, uncharged: they are not at fault, and would otherwise all be dead-lettered. */
export function refuseKeepLast(helper: HelperName, context: Context<unknown> & { [KEEPS_LAST_MARK]?: boolean }): void {
  if (!context[KEEPS_LAST_MARK]) return;
  throw new RetryLaterError(
    `${helper}() cannot go with batchKeep: 'last' (KEYLANE_BATCH_KEEP): a superseded record gets no claim, so a crash could apply it late. Keep all`,
  );
}
