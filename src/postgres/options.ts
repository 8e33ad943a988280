import { inspect } from 'node:util';
import ms from 'ms';
import type { Pool } from 'pg';
import type { KafkaRecord } from '../handler/types.js';

export interface IdempotentOptions {
  pool: Pool;
  /** What makes two records the same event. By default `record.id`. */
  id?: (record: KafkaRecord) => string | number | bigint;
  /** `name` or `schema.name`. By default `keylane_claims`. */
  table?: string;
  /** How long a claim is kept, such as `30d`, or `forever`. By default for longer than its topic keeps records. */
  retention?: string;
  /**
   * PostgreSQL ends a transaction that has been idle for this long, such as `30s`, which frees a frozen worker's claims.
   * By default the connection's own `idle_in_transaction_session_timeout` applies.
   */
  idleTimeout?: string;
}

/** For error messages. */
export type HelperName = 'idempotent' | 'idempotentBatch';

const OPTIONS = ['pool', 'id', 'table', 'retention', 'idleTimeout'];
/** PostgreSQL takes a 32-bit number of milliseconds. */
const LONGEST_IDLE_MS = 24 * 86_400_000;

export function check(helper: HelperName, options: IdempotentOptions, handle: unknown): void {
  if (typeof options?.pool?.connect !== 'function' || typeof options.pool.totalCount !== 'number') {
    throw new TypeError(`${helper}() needs a pool, not a client: pass { pool: new pg.Pool() }`);
  }
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option of ${helper}(): it takes ${OPTIONS.join(', ')}`);
  if (options.id !== undefined && typeof options.id !== 'function') {
    throw new TypeError(`id: ${inspect(options.id)} must be a function, such as (record) => record.id`);
  }
  if (typeof handle !== 'function') throw new TypeError(`${helper}() needs the handler as its second argument`);
}

export function retentionMsOf(retention: unknown): number | undefined {
  if (retention === undefined) return undefined;
  if (typeof retention === 'string' && retention.trim().toLowerCase() === 'forever') return Infinity;
  return durationMsOf('retention', retention, "'14d', '36h' or 'forever'");
}

export function idleTimeoutMsOf(idleTimeout: unknown): number | undefined {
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
