import type { Pool, PoolClient } from 'pg';
import { RetryLaterError } from '../handler/errors.js';

/** Statements with which a handler, or its query builder, would part its writes from the claim. */
const TRANSACTION_CONTROL =
  /^\s*(begin|start\s+transaction|commit|end|abort|rollback(?!\s+((work|transaction)\s+)?to\b))\b/i;

export const STATES = {
  uniqueViolation: '23505',
  readOnly: '25006',
  inFailedTransaction: '25P02',
  insufficientPrivilege: '42501',
  duplicateObject: '42710',
  undefinedTable: '42P01',
  duplicateTable: '42P07',
  lockNotAvailable: '55P03',
};

/** The SQLSTATE of an error that PostgreSQL sent. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof Error && 'severity' in error && 'code' in error ? String(error.code) : undefined;
}

export function retryLater(what: string, cause: unknown): RetryLaterError {
  // A refused connection to a name with several addresses has a code and no message.
  const { message, code } = (cause ?? {}) as { message?: string; code?: string };
  return new RetryLaterError(`${what}: ${message || code || 'no reason was given'}`, { cause });
}

export function wentOnError(): Error {
  return new Error(
    'a statement failed and the handler went on, so PostgreSQL rolled everything back: let the error through, or put a SAVEPOINT before the statement',
  );
}

/** One attempt's hold on a pooled connection. When the signal fires it closes the connection, and so rolls back. */
export class Transaction {
  /** For the helper's own statements. */
  readonly client: PoolClient;
  /** For the handler's. It stops working at the end, when the connection may be serving another record. */
  readonly db: PoolClient;
  /** Hears of each of the handler's statements before it is sent. */
  watcher: { before(statement: string): void } | undefined;

  readonly #signal: AbortSignal;
  #open = true;
  #released = false;

  private constructor(client: PoolClient, signal: AbortSignal) {
    this.client = client;
    this.#signal = signal;
    const guarded: Record<string | symbol, unknown> = {
      query: (...args: unknown[]) => this.#query(args),
      release: () => {
        throw new Error('db.release() is not for the handler: idempotent() releases the connection');
      },
    };
    this.db = new Proxy(client, {
      get: (target, name): unknown => (Object.hasOwn(guarded, name) ? guarded[name] : Reflect.get(target, name)),
    });
    // A client that is checked out has no listener, and an 'error' with none would end the thread.
    client.on('error', this.#discard);
    signal.addEventListener('abort', this.#discard);
  }

  static connect(pool: Pool, signal: AbortSignal): Promise<Transaction> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const giveUp = (): void => reject(signal.reason as Error);
      signal.addEventListener('abort', giveUp);
      // With a callback, because the connection can fail before a promise's reaction would run.
      pool.connect((error, client) => {
        signal.removeEventListener('abort', giveUp);
        if (!client) reject(error ?? new Error('the pool gave no connection'));
        else if (signal.aborted) client.release();
        else resolve(new Transaction(client, signal));
      });
    });
  }

  /** The handler's part is over. */
  close(): void {
    this.#open = false;
  }

  async commit(): Promise<void> {
    this.#open = false;
    this.#signal.throwIfAborted();
    const { command } = await this.client.query('COMMIT');
    // PostgreSQL answers so, and with no error, once any statement has failed.
    if (command === 'ROLLBACK') throw wentOnError();
    this.#release(false);
  }

  /** For a transaction that was ended through `client`. */
  release(): void {
    this.#release(false);
  }

  /** `cause` is what went wrong, if anything. Resolves with false when the connection is gone. */
  async rollBack(cause?: unknown): Promise<boolean> {
    this.#open = false;
    if (this.#released) return false;
    try {
      await this.client.query('ROLLBACK');
      // After a failover, only a new connection finds the new primary.
      this.#release(sqlStateOf(cause) === STATES.readOnly);
      return true;
    } catch {
      this.#release(true);
      return false;
    }
  }

  #query(args: unknown[]): unknown {
    const [statement] = args as [string | { text?: string } | undefined];
    const text = typeof statement === 'string' ? statement : (statement?.text ?? '');
    const control = TRANSACTION_CONTROL.exec(text);
    const client = this.client as { query(...args: unknown[]): unknown };
    if (this.#open && !control) {
      this.watcher?.before(text);
      return client.query(...args);
    }
    const refusal = new Error(
      control
        ? `${control[1].toUpperCase()} is not for the handler: idempotent() owns the transaction. Use a SAVEPOINT to undo a part`
        : 'db was used after its transaction had ended: await every query before the handler returns',
    );
    const callback = args.at(-1);
    if (typeof callback !== 'function') return Promise.reject(refusal);
    return process.nextTick(callback, refusal);
  }

  readonly #discard = (): void => this.#release(true);

  #release(destroy: boolean): void {
    if (this.#released) return;
    this.#released = true;
    this.#signal.removeEventListener('abort', this.#discard);
    if (!destroy) this.client.off('error', this.#discard);
    this.client.release(destroy);
  }
}
