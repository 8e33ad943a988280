/** The idempotent sink, with a counter for each key: unlike an upsert, that shows a record applied twice. */
import { applyChanges } from './apply.js';
import { claiming } from './claiming.js';

const COUNT = `
  INSERT INTO counters (id, records)
  SELECT id, count(*) FROM unnest($1::integer[]) AS id GROUP BY id
  ON CONFLICT (id) DO UPDATE SET records = counters.records + excluded.records`;

export default claiming(async (db, records) => {
  await applyChanges(db, records);
  await db.query(COUNT, [records.map(({ key }) => (JSON.parse(String(key)) as { id: number }).id)]);
}, 'skipped');
