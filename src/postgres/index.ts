import { inspect } from 'node:util';
import ms from 'ms';
import type { Pool, PoolClient } from 'pg';
import { Claims, DEFAULT_TABLE, type Scope } from './claims.js';
import { RetryLaterError } from '../handler/errors.js';
import { DUPLICATE_MARK, GROUP_MARK, WANTS_RETENTION_MARK, type Marked } from '../handler/marks.js';
import { Produces } from '../handler/produces.js';
import { Pruner } from './pruner.js';
import { Retention } from './retention.js';
import { sqlStateOf, Transaction } from './transaction.js';
import type { Context, KafkaRecord } from '../handler/types.js';

export { claimsTableSql } from './claims.js';

export interface IdempotentOptions {
  pool: Pool;
  /** What makes two records the same event. By default `record.id`. */
  id?: (record: KafkaRecord) => string | number | bigint;
  /** `name` or `schema.name`. By default `keylane_claims`. */
  table?: string;
  /** How long a claim is kept, such as `30d`, or `forever`. By default `14d`. */
  retention?: string;
  /**
   * PostgreSQL ends a transaction that has been idle for this long, such as `30s`, which frees a frozen worker's claims.
   * By default the connection's own `idle_in_transaction_session_timeout` applies.
   */
  idleTimeout?: string;
}

export interface TransactionContext<State = undefined> extends Context<State> {
  /** In the transaction that holds the record's claim. Do not commit, roll back or release it. */
  readonly db: PoolClient;
}

const OPTIONS = ['pool', 'id', 'table', 'retention', 'idleTimeout'];
/** PostgreSQL takes a 32-bit number of milliseconds. */
const LONGEST_IDLE_MS = 24 * 86_400_000;
/** No fault of the record's: a conflict with another transaction, a standby, a full disk. */
const PASSING_STATES = ['40001', '40P01', '25006', '53100'];

/** Wraps a handler, so that its writes through `db` happen once for each id, however often the record is delivered. */
export function idempotent<State = undefined>(
  options: IdempotentOptions,
  handle: (record: KafkaRecord, context: TransactionContext<State>) => unknown,
): (record: KafkaRecord, context: Context<State>) => Promise<void> {
  check(options, handle);
  const { pool, id = (record) => record.id, table = DEFAULT_TABLE } = options;
  const claims = new Claims(table, idleTimeoutMsOf(options.idleTimeout));
  const retention = new Retention(retentionMsOf(options.retention));
  const pruner = new Pruner(pool, claims, retention.ms);
  if (retention.ms < Infinity) Reflect.set(globalThis, WANTS_RETENTION_MARK, true);
  // The pool has dropped the idle connection already. With no listener, its report would end the thread.
  if (pool.listenerCount('error') === 0) pool.on('error', () => undefined);

  return async (record: KafkaRecord & Marked, context) => {
    const { state, attempt, signal } = context;
    const scope = scopeOf(record);
    const claimId = textOf(id(record));
    retention.check(record, context);
    let transaction: Transaction | undefined;
    try {
      transaction = await Transaction.connect(pool, signal);
      const { client } = transaction;
      if (!(await claims.begin(client, scope, claimId, retention.aheadMs(record)))) {
        const renewed =
          retention.ms < Infinity &&
          (await claims.renew(client, scope, claimId, (ageMs) => retention.renewal(record, ageMs)));
        await (renewed ? transaction.commit() : transaction.rollBack());
        record[DUPLICATE_MARK] = true;
        return;
      }
    } catch (error) {
      await transaction?.rollBack(error);
      // Never charged, not even a timeout: a dead letter would let the key go on past a stale owner's open write.
      throw retryLater('the record cannot be claimed in PostgreSQL', error);
    }

    const produces = new Produces(context.produce, context);
    try {
      await handle(record, {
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
      await transaction.commit();
    } catch (error) {
      produces.close();
      const connected = await transaction.rollBack(error);
      signal.throwIfAborted();
      if (!connected) throw retryLater('the connection to PostgreSQL was lost', error);
      if (PASSING_STATES.includes(sqlStateOf(error) ?? '')) throw retryLater('PostgreSQL cannot write now', error);
      throw error;
    }
    pruner.claimed(scope, context, retention.pruneWaitMs(record));
  };
}

/** A dead letter is claimed under the topic that it first came from, where its repeats are. */
function scopeOf(record: KafkaRecord & Marked): Scope {
  const group = record[GROUP_MARK];
  if (group === undefined) {
    throw new TypeError('idempotent() needs the record itself, not a copy. In a test, make one with createRecord()');
  }
  const origin = record.headers.find(({ key }) => key === 'keylane-topic')?.value;
  return { group, topic: origin?.length ? origin.toString() : record.topic };
}

/** Anything that two different ids could both turn into is refused: the second event would be skipped. */
function textOf(id: unknown): string {
  if (typeof id === 'string' && id !== '' && !/\p{Surrogate}/u.test(id)) return id;
  if (typeof id === 'bigint' || Number.isSafeInteger(id)) return String(id);
  const found = typeof id === 'string' ? 'empty or malformed text' : id === null ? 'null' : typeof id;
  throw new TypeError(`id() must return text that is not empty, or a safe whole number; it gave ${found}`);
}

function retryLater(what: string, cause: unknown): RetryLaterError {
  // A refused connection to a name with several addresses has a code and no message.
  const { message, code } = (cause ?? {}) as { message?: string; code?: string };
  return new RetryLaterError(`${what}: ${message || code || 'no reason was given'}`, { cause });
}

function retentionMsOf(retention: unknown = '14d'): number {
  if (typeof retention === 'string' && retention.trim().toLowerCase() === 'forever') return Infinity;
  return durationMsOf('retention', retention, "'14d', '36h' or 'forever'");
}

function idleTimeoutMsOf(idleTimeout: unknown): number | undefined {
  if (idleTimeout === undefined) return undefined;
  const idleTimeoutMs = durationMsOf('idleTimeout', idleTimeout, "'30s' or '5m'");
  if (idleTimeoutMs <= LONGEST_IDLE_MS) return idleTimeoutMs;
  throw new TypeError(`idleTimeout: ${inspect(idleTimeout)} is too long: write at most 24 days, or leave it out`);
}

function durationMsOf(option: string, value: unknown, examples: string): number {
  const text = typeof value === 'string' ? value.trim().toLowerCase() : '';
  const durationMs = /[a-z]$/.test(text) ? ms(text as ms.StringValue) : undefined;
  if (durationMs !== undefined && durationMs > 0) return durationMs;
  throw new TypeError(`${option}: ${inspect(value)} is not a duration with a unit: write ${examples}`);
}

function check(options: IdempotentOptions, handle: unknown): void {
  if (typeof options?.pool?.connect !== 'function' || typeof options.pool.totalCount !== 'number') {
    throw new TypeError('idempotent() needs a pool, not a client: pass { pool: new pg.Pool() }');
  }
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option of idempotent(): it takes ${OPTIONS.join(', ')}`);
  if (options.id !== undefined && typeof options.id !== 'function') {
    throw new TypeError(`id: ${inspect(options.id)} must be a function, such as (record) => record.id`);
  }
  if (typeof handle !== 'function') throw new TypeError('idempotent() needs the handler as its second argument');
}
