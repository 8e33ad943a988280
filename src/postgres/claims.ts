/** The claims table. It is stored data: docs/guides/postgres.md specifies it, and a test pins it. */
import type { Pool, PoolClient, QueryResult } from 'pg';
import { DEFAULT_TABLE, literal, partsOf, quoted, stored } from './names.js';
import { sqlStateOf, STATES } from './transaction.js';

/** A frozen member can hold claims for long. Waiting on all of them would take every connection of the pool. */
const CLAIM_WAIT_MS = 2000;
const PRUNE_BATCH_ROWS = 1000;
/** A batch's claims as rows, from the values of `columnsOf`. */
const WANTED = `SELECT ($1::text[])[scope] COLLATE "C" AS group_id, ($2::text[])[scope] COLLATE "C" AS topic,
    id COLLATE "C", ahead_ms, place
  FROM unnest($3::integer[], $4::text[], $5::float8[]) WITH ORDINALITY AS given (scope, id, ahead_ms, place)`;
const SKIPPING_MET = 'ON CONFLICT (group_id, topic, id) DO NOTHING';
/** After so many batches in a row with no duplicate, the next is expected to have none. */
const CLEAN_BATCHES = 8;

export interface Scope {
  group: string;
  topic: string;
}

export interface ClaimKey {
  scope: Scope;
  id: string;
}

/** One of a batch's claims. */
export interface Claim extends ClaimKey {
  /** How far from now to date it. */
  aheadMs: number;
}

/** A claim that was in the table, as it was read. */
export interface Found {
  ageMs: number;
  ctid: string;
  xmin: string;
}

export interface Renewal extends Claim {
  found: Found | undefined;
}

/** The statements that create a claims table, for a migration. */
export function claimsTableSql(table: string = DEFAULT_TABLE): string {
  const name = quoted(partsOf(table));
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
  /** Bounds a transaction's waits for locks, and its idling. */
  readonly timeoutsSql: string;
  readonly #table: string;
  readonly #name: string;
  readonly #begin: string;
  #path: readonly string[];
  #role = 'none';
  #exists = false;
  #mayRenew = true;
  #cleanBatches = 0;
  #cleanBatchesNeeded = CLEAN_BATCHES;

  constructor(table: string, idleTimeoutMs?: number) {
    this.#table = table;
    this.#path = partsOf(table);
    this.#name = quoted(this.#path);
    // For the transaction, not the session: a pooler refuses it at start-up, and shares the session with others.
    const idle = idleTimeoutMs ? `; SET LOCAL idle_in_transaction_session_timeout = ${Math.ceil(idleTimeoutMs)}` : '';
    this.timeoutsSql = `SET LOCAL lock_timeout = ${CLAIM_WAIT_MS}${idle}`;
    this.#begin = `BEGIN; SHOW lock_timeout; ${this.timeoutsSql}`;
  }

  /** The table's name, after its schema once a claim has been tried. */
  get path(): readonly string[] {
    return this.#path;
  }

  /** The setting `role` of the pool's connections, once a claim has been tried. */
  get role(): string {
    return this.#role;
  }

  /** False once the role has been refused the right to. */
  get mayRenew(): boolean {
    return this.#mayRenew;
  }

  /**
   * Begins a transaction and claims the id in it, dated `aheadMs` from now. False when a transaction that committed has
   * claimed it before.
   */
  begin(client: PoolClient, { group, topic }: Scope, id: string, aheadMs: number): Promise<boolean> {
    return this.#claiming(client, async (lockTimeout) => {
      // An open transaction with the same claim makes this wait. That is what keeps a key's later records behind a
      // stale owner's write. RETURNING gives the handler the lock timeout that it had.
      const { rowCount } = await client.query(
        `INSERT INTO ${this.#name} (group_id, topic, id, claimed_at) VALUES ($1, $2, $3, now() + $5 * interval '1 ms')
         ON CONFLICT (group_id, topic, id) DO NOTHING RETURNING set_config('lock_timeout', $4, true)`,
        [stored(group), stored(topic), stored(id), lockTimeout, aheadMs],
      );
      return rowCount === 1;
    });
  }

  /** As `begin`, for many distinct claims in one statement. Resolves with those that had been made before. */
  async beginAll<Wanted extends Claim>(client: PoolClient, claims: readonly Wanted[]): Promise<Wanted[]> {
    if (this.#cleanBatches >= this.#cleanBatchesNeeded && (await this.#beginAllNew(client, claims))) return [];
    const met = await this.#claiming(client, async (lockTimeout) => {
      // The count comes first, so the lock timeout is given back only after the last insertion.
      const { rows } = await client.query<{ met: string | null }>(
        `WITH wanted AS (${WANTED}), made AS (${this.#insertWanted()} ${SKIPPING_MET} RETURNING group_id, topic, id)
         SELECT set_config('lock_timeout', $6, true), CASE WHEN count < $7 THEN (
           SELECT string_agg(place::text, ',') FROM wanted WHERE (group_id, topic, id) IN (
             SELECT group_id, topic, id FROM wanted EXCEPT TABLE made)) END AS met
         FROM (SELECT count(*) FROM made) AS total`,
        [...columnsOf(claims), lockTimeout, claims.length],
      );
      return rows[0].met?.split(',').map((place) => claims[Number(place) - 1]) ?? [];
    });
    this.#cleanBatches = met.length === 0 ? this.#cleanBatches + 1 : 0;
    return met;
  }

  /** Reads claims that `beginAll` has met. One that was pruned a moment ago is undefined. */
  async findAll(client: PoolClient, claims: readonly Claim[]): Promise<(Found | undefined)[]> {
    // `renew` says why the planner is steered. The savepoint keeps that from the handler's statements.
    await client.query('SAVEPOINT keylane; SET LOCAL enable_sort = off; SET LOCAL jit = off');
    const { rows } = await client.query<{ place: string; age: string; ctid: string; xmin: string }>(
      `SELECT place::text, found.* FROM (${WANTED}) AS wanted, LATERAL (
         SELECT extract(epoch FROM now() - claimed_at)::text AS age, ctid::text, xmin::text FROM ${this.#name} AS claim
         WHERE claim.group_id = wanted.group_id AND claim.topic = wanted.topic AND claim.id BETWEEN wanted.id AND wanted.id
         ORDER BY claim.id LIMIT 1) AS found`,
      columnsOf(claims),
    );
    await client.query('ROLLBACK TO SAVEPOINT keylane; RELEASE SAVEPOINT keylane');
    const found = new Array<Found | undefined>(claims.length).fill(undefined);
    for (const { place, age, ctid, xmin } of rows) found[Number(place) - 1] = { ageMs: 1000 * Number(age), ctid, xmin };
    return found;
  }

  /**
   * Rolls back, and dates these claims anew in a transaction of their own. Holding new claims meanwhile could deadlock
   * with a batch that wants both. False when the transaction has nothing to commit.
   */
  async renewAll(client: PoolClient, claims: readonly Renewal[]): Promise<boolean> {
    const old = claims.flatMap(({ found }) => found ?? []);
    await client.query(`ROLLBACK; ${this.#begin}`);
    // As in `renew`. Rows are deleted in the table's own order, the same for everyone. A row that has reused a place
    // was written since the reading, so its xmin is none of these.
    return this.#renewing(
      client,
      `WITH wanted AS (${WANTED}),
       old AS (DELETE FROM ${this.#name} WHERE ctid = ANY ($6::tid[]) AND xmin = ANY ($7::xid[]) RETURNING 1)
       ${this.#insertWanted('WHERE (SELECT count(*) FROM old) >= 0')} ${SKIPPING_MET}`,
      [...columnsOf(claims), old.map(({ ctid }) => ctid), [...new Set(old.map(({ xmin }) => xmin))]],
    );
  }

  /** Statements that read a claim which `begin` has met. They give no row if that was pruned a moment ago. */
  readingSql(key: ClaimKey): string {
    const [group, topic, id] = literalsOf(key);
    // By equality alone, the planner may take the index on claimed_at for a topic that it has no statistics of, and read
    // all its claims. Only the primary key gives this order without a sort.
    return `SET LOCAL enable_sort = off;
      SELECT ctid::text, extract(epoch FROM now() - claimed_at)::text AS age FROM ${this.#name}
      WHERE group_id = ${group} AND topic = ${topic} AND id BETWEEN ${id} AND ${id} ORDER BY id LIMIT 1`;
  }

  /**
   * Dates a claim anew, in a transaction of its own: as far ahead as `aheadMsFor` says for its age, or not at all.
   * `results` are those of `readingSql`. It locks only that row, so it cannot deadlock.
   */
  async renew(
    client: PoolClient,
    key: ClaimKey,
    results: readonly QueryResult[],
    aheadMsFor: (ageMs: number) => number | undefined,
  ): Promise<void> {
    const claim = (results[1] as QueryResult<{ ctid: string; age: string }>).rows.at(0);
    const aheadMs = aheadMsFor(claim ? 1000 * Number(claim.age) : Infinity);
    if (aheadMs === undefined) return;
    const values = literalsOf(key).join();
    // No UPDATE, because roles are not granted that. The count makes the deletion come first. The row's place may
    // have been reused, so its key is checked, in a form that tempts the planner to no index.
    await this.#renewing(
      client,
      `${this.timeoutsSql};
       WITH old AS (DELETE FROM ${this.#name} WHERE ctid = ${claim ? literal(claim.ctid) : 'NULL'}
         AND ARRAY[group_id, topic, id] = ARRAY[${values}] RETURNING 1)
       INSERT INTO ${this.#name} (group_id, topic, id, claimed_at)
       SELECT ${values}, now() + ${aheadMs} * interval '1 ms' FROM (SELECT count(*) FROM old) AS deleted WHERE count >= 0
       ${SKIPPING_MET}`,
    );
  }

  /**
   * Deletes one batch of old claims, but for those whose events wait in `outbox`. `held`: none, because a claim that is
   * dated ahead tells of a replay.
   */
  async prune(
    pool: Pool,
    { group, topic }: Scope,
    retentionMs: number,
    despiteReplay: boolean,
    outbox: string | undefined,
  ): Promise<'more' | 'done' | 'held'> {
    const scope = 'group_id = $1 AND topic = $2';
    const old = `claimed_at < now() - $3 * interval '1 ms'`;
    const sent = outbox ? `AND NOT EXISTS (SELECT FROM ${outbox} WHERE ${scope} AND id = claim.id)` : '';
    const { rows } = await pool.query<{ result: 'more' | 'done' | 'held' }>(
      `WITH replay AS (
         SELECT FROM (SELECT max(claimed_at) FROM ${this.#name} WHERE ${scope}) AS latest
         WHERE max > clock_timestamp() AND NOT $4),
       gone AS (
         DELETE FROM ${this.#name} WHERE NOT EXISTS (SELECT FROM replay) AND ${old} AND ctid = ANY (ARRAY(
           SELECT ctid FROM ${this.#name} AS claim WHERE ${scope} AND ${old} ${sent} LIMIT ${PRUNE_BATCH_ROWS})) RETURNING 1)
       SELECT CASE WHEN EXISTS (SELECT FROM replay) THEN 'held'
         WHEN count(*) = ${PRUNE_BATCH_ROWS} THEN 'more' ELSE 'done' END AS result FROM gone`,
      [stored(group), stored(topic), retentionMs, despiteReplay],
    );
    this.#mayRenew = true;
    return rows[0].result;
  }

  /** Without ON CONFLICT, which costs PostgreSQL a third more. False, with nothing begun, when there is a duplicate. */
  async #beginAllNew(client: PoolClient, claims: readonly Claim[]): Promise<boolean> {
    try {
      await this.#claiming(client, (lockTimeout) =>
        client.query(
          `WITH wanted AS (${WANTED}), made AS (${this.#insertWanted()} RETURNING 1)
           SELECT set_config('lock_timeout', $6, true), count FROM (SELECT count(*) FROM made) AS total`,
          [...columnsOf(claims), lockTimeout],
        ),
      );
      return true;
    } catch (error) {
      if (sqlStateOf(error) !== STATES.uniqueViolation) throw error;
      // Each such try leaves an error in PostgreSQL's log, so they become ever rarer.
      this.#cleanBatchesNeeded *= CLEAN_BATCHES;
      await client.query('ROLLBACK');
      return false;
    }
  }

  /** Begins a transaction, and runs `claim` with the lock timeout that it is to restore. */
  async #claiming<T>(client: PoolClient, claim: (lockTimeout: string) => Promise<T>): Promise<T> {
    if (!this.#exists) await this.#create(client);
    try {
      const [, shown] = (await client.query(this.#begin)) as unknown as QueryResult<{ lock_timeout: string }>[];
      return await claim(shown.rows[0].lock_timeout);
    } catch (error) {
      if (sqlStateOf(error) === STATES.undefinedTable) this.#exists = false;
      if (sqlStateOf(error) !== STATES.lockNotAvailable) throw error;
      throw new Error(
        "another open transaction holds its claim, perhaps an earlier owner's. The option idleTimeout bounds how long that can last",
        { cause: error },
      );
    }
  }

  async #renewing(client: PoolClient, statement: string, values?: unknown[]): Promise<boolean> {
    try {
      await client.query(statement, values);
      return true;
    } catch (error) {
      if (sqlStateOf(error) !== STATES.insufficientPrivilege) throw error;
      // A role that may not delete cannot prune either, until the pruning shows that it has been granted that.
      this.#mayRenew = false;
      return false;
    }
  }

  /** Everyone inserts in the same order, so two batches cannot each wait for a claim of the other's. */
  #insertWanted(where = ''): string {
    return `INSERT INTO ${this.#name} (group_id, topic, id, claimed_at)
      SELECT group_id, topic, id, now() + ahead_ms * interval '1 ms' FROM wanted ${where}
      ORDER BY id, topic, group_id`;
  }

  /** It looks first, because even CREATE TABLE IF NOT EXISTS needs the right to create. */
  async #create(client: PoolClient): Promise<void> {
    const exists = async (): Promise<boolean> => {
      const { rows } = await client.query<{ nspname: string; relname: string; role: string }>(
        `SELECT nspname, relname, current_setting('role') AS role
         FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)`,
        [this.#name],
      );
      for (const { nspname, relname, role } of rows) [this.#path, this.#role] = [[nspname, relname], role];
      return rows.length > 0;
    };
    try {
      if (!(await exists())) await client.query(claimsTableSql(this.#table)).then(exists);
    } catch (error) {
      // Of those who create it at once, one succeeds. The others fail, in several ways, once that one has committed.
      if (sqlStateOf(error) === undefined) throw error;
      if (!(await exists())) {
        throw new Error(
          `the table ${this.#name} does not exist and cannot be created (${(error as Error).message}). Run this, which is claimsTableSql(), in a migration, and grant this role SELECT, INSERT and DELETE on the table: ${claimsTableSql(this.#table).replace(/\s+/g, ' ').trim()}`,
          { cause: error },
        );
      }
    }
    this.#exists = true;
  }
}

/** For statements that share a round trip, and so can have no parameters. */
export function literalsOf({ scope, id }: ClaimKey): string[] {
  return [scope.group, scope.topic, id].map((text) => literal(stored(text)));
}

function columnsOf(claims: readonly Claim[]): unknown[] {
  const scopes = [...new Set(claims.map(({ scope }) => scope))];
  const places = new Map(scopes.map((scope, index) => [scope, index + 1]));
  // pg would quote and escape each number.
  return [
    scopes.map(({ group }) => stored(group)),
    scopes.map(({ topic }) => stored(topic)),
    `{${claims.map(({ scope }) => places.get(scope)).join()}}`,
    claims.map(({ id }) => stored(id)),
    `{${claims.map(({ aheadMs }) => aheadMs).join()}}`,
  ];
}
