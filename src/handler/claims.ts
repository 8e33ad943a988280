/** The claims table. It is stored data: docs/postgres.md specifies it, and a test pins it. */
import { createHash } from 'node:crypto';
import { inspect } from 'node:util';
import type { Pool, PoolClient, QueryResult } from 'pg';
import { sqlStateOf } from './transaction.js';

export const DEFAULT_TABLE = 'keylane_claims';

const LONGEST_NAME_BYTES = 63;
/** Three of these fit an index entry. */
const LONGEST_TEXT_BYTES = 512;
const HASHED = 'sha256:';
/** A frozen member can hold claims for long. Waiting on all of them would take every connection of the pool. */
const CLAIM_WAIT_MS = 2000;
const PRUNE_BATCH_ROWS = 1000;
const UNDEFINED_TABLE = '42P01';
const LOCK_NOT_AVAILABLE = '55P03';

export interface Scope {
  group: string;
  topic: string;
}

/** The statements that create a claims table, for a migration. */
export function claimsTableSql(table: string = DEFAULT_TABLE): string {
  const name = quoted(table);
  return `CREATE TABLE ${name} (
  group_id text COLLATE "C" NOT NULL,
  topic text COLLATE "C" NOT NULL,
  id text COLLATE "C" NOT NULL,
  claimed_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (group_id, topic, id)
);
CREATE INDEX ON ${name} (group_id, topic, claimed_at);
`;
}

export class Claims {
  readonly #table: string;
  readonly #name: string;
  #exists = false;

  constructor(table: string) {
    this.#table = table;
    this.#name = quoted(table);
  }

  /** Begins a transaction and claims the id in it. False when a transaction that committed has claimed it before. */
  async begin(client: PoolClient, { group, topic }: Scope, id: string): Promise<boolean> {
    if (!this.#exists) await this.#create(client);
    try {
      const results = await client.query(`BEGIN; SHOW lock_timeout; SET LOCAL lock_timeout = ${CLAIM_WAIT_MS}`);
      const [, shown] = results as unknown as QueryResult<{ lock_timeout: string }>[];
      // An open transaction with the same claim makes this wait. That is what keeps a key's later records behind a
      // stale owner's write. RETURNING gives the handler the lock timeout that it had.
      const { rowCount } = await client.query(
        `INSERT INTO ${this.#name} (group_id, topic, id) VALUES ($1, $2, $3)
         ON CONFLICT (group_id, topic, id) DO NOTHING RETURNING set_config('lock_timeout', $4, true)`,
        [stored(group), stored(topic), stored(id), shown.rows[0].lock_timeout],
      );
      return rowCount === 1;
    } catch (error) {
      if (sqlStateOf(error) === UNDEFINED_TABLE) this.#exists = false;
      if (sqlStateOf(error) !== LOCK_NOT_AVAILABLE) throw error;
      throw new Error(
        "another open transaction holds its claim, perhaps an earlier owner's. idle_in_transaction_session_timeout bounds how long that can last",
        { cause: error },
      );
    }
  }

  /** Deletes one batch of old claims. True when there may be more. */
  async prune(pool: Pool, { group, topic }: Scope, retentionMs: number): Promise<boolean> {
    const old = `claimed_at < now() - $3 * interval '1 millisecond'`;
    const { rowCount } = await pool.query(
      `DELETE FROM ${this.#name} WHERE ${old} AND ctid = ANY (ARRAY(
         SELECT ctid FROM ${this.#name} WHERE group_id = $1 AND topic = $2 AND ${old} LIMIT ${PRUNE_BATCH_ROWS}))`,
      [stored(group), stored(topic), retentionMs],
    );
    return rowCount === PRUNE_BATCH_ROWS;
  }

  /** It looks first, because even CREATE TABLE IF NOT EXISTS needs the right to create. */
  async #create(client: PoolClient): Promise<void> {
    const exists = async (): Promise<boolean> =>
      (await client.query('SELECT 1 WHERE to_regclass($1) IS NOT NULL', [this.#name])).rowCount === 1;
    try {
      if (!(await exists())) await client.query(claimsTableSql(this.#table));
    } catch (error) {
      // Of those who create it at once, one succeeds. The others fail, in several ways, once that one has committed.
      if (sqlStateOf(error) === undefined) throw error;
      if (!(await exists())) {
        throw new Error(
          `the table ${this.#name} does not exist and cannot be created (${(error as Error).message}). Run claimsTableSql() in a migration, and grant this role SELECT, INSERT and DELETE on it`,
          { cause: error },
        );
      }
    }
    this.#exists = true;
  }
}

function quoted(table: unknown): string {
  const parts = typeof table === 'string' ? table.split('.').map((part) => part.trim()) : [''];
  const fits = (part: string): boolean => /^[^"\0]+$/.test(part) && Buffer.byteLength(part) <= LONGEST_NAME_BYTES;
  if (parts.length > 2 || !parts.every(fits)) {
    throw new TypeError(
      `table: ${inspect(table)} is not a table name: write name or schema.name, with no quotes and at most ${LONGEST_NAME_BYTES} bytes in each part`,
    );
  }
  return parts.map((part) => `"${part}"`).join('.');
}

/** Text that an index cannot hold is hashed, and so is text that could pass for such a hash. */
function stored(text: string): string {
  const plain = Buffer.byteLength(text) <= LONGEST_TEXT_BYTES && !text.includes('\0') && !text.startsWith(HASHED);
  return plain ? text : HASHED + createHash('sha256').update(text).digest('hex');
}
