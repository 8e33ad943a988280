import { inspect, types } from 'node:util';
import ms from 'ms';
import type { Pool } from 'pg';
import { Claims } from './claims.js';
import { DEFAULT_TABLE, partsOf, quoted, stored } from './names.js';
import { OutboxTable } from './outbox-table.js';

export interface ForgetOptions {
  pool: Pool;
  group: string;
  topic: string;
  /** Claims made from then on: a `Date`, an ISO time with its zone, or how long ago, such as `2h`. */
  since: Date | string;
  /** Only claims made before then. */
  until?: Date | string;
  /** As given to the helper. By default `keylane_claims`. */
  table?: string;
}

export interface Forgotten {
  forgotten: number;
  /** Claims that stay, because their events still wait in the outbox. */
  kept: number;
}

const OPTIONS = ['pool', 'group', 'topic', 'since', 'until', 'table'];
const ZONED = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i;

/** Deletes the claims of a stretch of time, so that their records are applied again when they are delivered again. */
export async function forgetClaims(options: ForgetOptions): Promise<Forgotten> {
  if (typeof options?.pool?.query !== 'function')
    throw new TypeError('forgetClaims() needs a pool: pass { pool, group, topic, since }');
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option of forgetClaims(): it takes ${OPTIONS.join(', ')}`);
  const { pool, group, topic, table = DEFAULT_TABLE } = options;
  for (const [name, value] of Object.entries({ group, topic })) {
    if (typeof value !== 'string' || value === '')
      throw new TypeError(`forgetClaims() needs the ${name}'s name, not ${inspect(value)}`);
  }
  const since = timeOf('since', options.since);
  const until = options.until === undefined ? undefined : timeOf('until', options.until);
  if (until && since >= until) throw new RangeError('since must come before until');

  const name = quoted(partsOf(table));
  const outbox = await new OutboxTable(new Claims(table)).nameIfUsed(pool);
  const scope = 'group_id = $1 AND topic = $2';
  const stretch = `${scope} AND claimed_at >= $3 AND claimed_at < $4`;
  // Stored events are found only by way of their claims.
  const sent = outbox ? `AND NOT EXISTS (SELECT FROM ${outbox} WHERE ${scope} AND id = claim.id)` : '';
  // One statement, so that it is all or nothing, and meets no claim that is made meanwhile.
  const { rows } = await pool.query<{ forgotten: string; found: string }>(
    `WITH gone AS (DELETE FROM ${name} AS claim WHERE ${stretch} ${sent} RETURNING 1)
     SELECT (SELECT count(*) FROM gone)::text AS forgotten, (SELECT count(*) FROM ${name} WHERE ${stretch})::text AS found`,
    [stored(group), stored(topic), since.toISOString(), until?.toISOString() ?? 'infinity'],
  );
  const forgotten = Number(rows[0].forgotten);
  return { forgotten, kept: Number(rows[0].found) - forgotten };
}

function timeOf(option: string, value: unknown): Date {
  const text = typeof value === 'string' ? value.trim() : '';
  // To `ms`, 2M is two minutes.
  const agoMs = /^[\d.]+\s*[a-z]+$/.test(text) ? ms(text as ms.StringValue) : NaN;
  const time = new Date(types.isDate(value) ? value : ZONED.test(text) ? text : Date.now() - agoMs);
  if (!Number.isNaN(time.getTime())) return time;
  throw new TypeError(`${option}: ${inspect(value)} is not a time: write a Date, '2h' or '2030-01-31T09:00Z'`);
}
