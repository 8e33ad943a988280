import { defineHandler, PermanentError } from 'keylane';
import { idempotent } from 'keylane/postgres';
import pg from 'pg';

interface Order {
  product: string;
  quantity: number;
}

const MOST_QUANTITY = 1_000_000;
const confirmations = process.env.CONFIRMATIONS_TOPIC || 'confirmations';

// Each thread loads this module, and so has a pool of its own.
const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL,
  max: 8,
  connectionTimeoutMillis: 10_000,
});

export default defineHandler({
  // The timeout frees the claims of a worker that froze in the middle of a transaction.
  handle: idempotent({ pool, idleTimeout: '30s' }, async (record, { db, produce }) => {
    const { product, quantity } = orderOf(record.json());
    const { rowCount } = await db.query(
      'UPDATE stock SET available = available - $2 WHERE product = $1 AND available >= $2',
      [product, quantity],
    );
    const status = rowCount === 1 ? 'reserved' : 'refused';
    // Part of the transaction: it is sent after the COMMIT, or never.
    await produce({
      topic: confirmations,
      key: product,
      value: JSON.stringify({ order: record.id, product, quantity, status }),
      // A crash can send this twice. With the same id each time, its readers can tell.
      headers: { 'event-id': `${record.id}/confirmation` },
    });
  }),
  teardown: () => pool.end(),
});

function orderOf(json: unknown): Order {
  const { product, quantity } = (json ?? {}) as Partial<Record<keyof Order, unknown>>;
  if (typeof product !== 'string') throw new PermanentError('an order needs a product');
  if (typeof quantity !== 'number' || !Number.isInteger(quantity) || quantity < 1 || quantity > MOST_QUANTITY) {
    throw new PermanentError(`an order needs a whole quantity from 1 to ${MOST_QUANTITY}`);
  }
  return { product, quantity };
}
