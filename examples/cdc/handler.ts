import { defineHandler, PermanentError, RetryLaterError } from 'keylane';
import pg from 'pg';
import { changeOf, type Change } from './debezium.js';

interface Customer {
  id: number;
  name: string;
  email: string | null;
}

// One statement, so a batch lands whole or not at all. No id is in both parts.
const APPLY = `
  WITH deleted AS (DELETE FROM customers WHERE id = ANY ($1::bigint[]))
  INSERT INTO customers (id, name, email) SELECT * FROM unnest($2::bigint[], $3::text[], $4::text[])
  ON CONFLICT (id) DO UPDATE SET name = excluded.name, email = excluded.email`;

export default defineHandler({
  setup: ({ log }) =>
    new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 4, connectionTimeoutMillis: 10_000 })
      .on('error', ({ message }) => log.warn(message))
      // A connection that breaks while it is lent out fails its query, and also emits this, which would end the thread.
      .on('connect', (client) => client.on('error', () => undefined)),

  async handleBatch(records, { state: pool, fail }) {
    // A key's changes come in order, so its last one decides. An upsert could not take an id twice anyway.
    const latest = new Map<number, Customer | null>();
    const stopped = new Set<string | undefined>();
    for (const record of records) {
      // A failed key's later changes run again after it, so they must not land now.
      if (stopped.size > 0 && record.key && stopped.has(record.key.toString())) continue;
      try {
        latest.set(...customerOf(changeOf(record)));
      } catch (error) {
        fail(record, error);
        stopped.add(record.key?.toString());
      }
    }
    const gone = [...latest.keys()].filter((id) => latest.get(id) === null);
    const rows = [...latest.values()].filter((row) => row !== null);
    const columns = [rows.map(({ id }) => id), rows.map(({ name }) => name), rows.map(({ email }) => email)];
    // Not pool.query(), which closes its connection after any error: a bad row fails in several calls.
    const client = await pool.connect().catch(rethrow);
    try {
      await client.query(APPLY, [gone, ...columns]).catch(rethrow);
    } catch (error) {
      // Any other error may be the connection's, as when its server has become a standby.
      client.release(!(error instanceof PermanentError));
      throw error;
    }
    client.release();
  },

  teardown: ({ state: pool }) => pool.end(),
});

function customerOf({ key: { id }, row }: Change): [number, Customer | null] {
  if (typeof id !== 'number' || !Number.isSafeInteger(id)) throw new PermanentError('a key needs a safe whole id');
  if (row === null) return [id, null];
  const { name, email = null } = row;
  if (typeof name !== 'string') throw new PermanentError('a customer needs a name');
  if (typeof email !== 'string' && email !== null) throw new PermanentError("a customer's email must be text or null");
  return [id, { id, name, email }];
}

/** SQLSTATE classes 22 and 23 blame the data. Keylane splits the batch until it has found the record. */
function rethrow(cause: unknown): never {
  if (cause instanceof pg.DatabaseError && /^2[23]/.test(cause.code ?? '')) {
    throw new PermanentError(`PostgreSQL refused the row: ${cause.message}`, { cause });
  }
  throw new RetryLaterError(`PostgreSQL cannot write now: ${String(cause)}`, { cause });
}
