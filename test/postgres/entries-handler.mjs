// Appends each record to a table that has no key, so that any repeat or gap shows.
import { PermanentError } from 'keylane';
import { idempotentBatch } from 'keylane/postgres';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 4 });

export default {
  handleBatch: idempotentBatch({ pool }, async (records, { db, fail }) => {
    const columns = [records.map(({ key }) => `${key}`), records.map(({ id }) => id)];
    await db.query('INSERT INTO entries (key, id) SELECT * FROM unnest($1::text[], $2::text[])', columns);
    // The test holds this lock to keep batches open, with their rows written.
    await db.query('SELECT pg_advisory_xact_lock_shared(1)');
    for (const record of records) if (record.text() === 'bad') fail(record, new PermanentError('bad'));
  }),
  teardown: () => pool.end(),
};
