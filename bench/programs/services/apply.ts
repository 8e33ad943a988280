/** The row-building and the SQL that every sink runs. */
import type { Pool, PoolClient } from 'pg';
import type { Customer, Envelope } from '../../services/changes.js';

/** One statement, so a call is atomic with no transaction of its own. */
const APPLY = `
  WITH deleted AS (DELETE FROM customers WHERE id = ANY ($1::integer[]))
  INSERT INTO customers (id, name, email, balance, version)
  SELECT * FROM unnest($2::integer[], $3::text[], $4::text[], $5::integer[], $6::integer[])
  ON CONFLICT (id) DO UPDATE
  SET name = excluded.name, email = excluded.email, balance = excluded.balance, version = excluded.version`;

type Records = readonly { value: Buffer | null }[];

/** `pool.query` would close its connection after any error, and a bad record fails in several calls. */
export async function applyFromPool(pool: Pool, records: Records): Promise<void> {
  const client = await pool.connect();
  try {
    await applyChanges(client, records);
  } finally {
    client.release();
  }
}

export async function applyChanges(db: PoolClient, records: Records): Promise<void> {
  // An upsert may touch a row only once, so a key's last change stands for the others.
  const latest = new Map<number, Customer | null>();
  for (const { value } of records) {
    // A tombstone only follows a delete.
    if (value === null) continue;
    const change = JSON.parse(value.toString()) as Envelope;
    latest.set(change.op === 'd' ? change.before.id : change.after.id, change.after);
  }
  const deleted: number[] = [];
  const rows: Customer[] = [];
  for (const [id, row] of latest) {
    if (row) rows.push(row);
    else deleted.push(id);
  }
  const columns = (['id', 'name', 'email', 'balance', 'version'] as const).map((name) => rows.map((row) => row[name]));
  await db.query(APPLY, [deleted, ...columns]);
}
