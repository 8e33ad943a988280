import { randomUUID } from 'node:crypto';
import type { PoolClient } from 'pg';
import { decodeHeaders, encodeHeaders } from '../protocol/headers.js';
import type { OutgoingRecord } from '../protocol/messages.js';

/** A false match costs only a statement. */
const NEAR_SAVEPOINT = /\b(savepoint|rollback)\b/i;
const NEAR_ROLE = /\bset\s+(\w+\s+)?role\b|'role'/i;
const SETTING = 'keylane.events';

/** What a handler has produced in one transaction. A ROLLBACK TO SAVEPOINT takes events back, as it does rows. */
export class Events {
  /** The handler may have taken another role, as for row-level security. */
  roleChanged = false;

  readonly #client: PoolClient;
  readonly #events: OutgoingRecord[] = [];
  /** Each stretch of events that PostgreSQL has been told of ends here. */
  readonly #ends: number[] = [];

  constructor(client: PoolClient) {
    this.#client = client;
  }

  /** Returns it as it will be sent. With no id of its own, each repeat would be known by a new offset. */
  add(record: OutgoingRecord): OutgoingRecord {
    const headers = decodeHeaders(Buffer.from(record.headerBlock));
    const has = (name: string): unknown => headers.findLast(({ key }) => key === name)?.value?.length;
    const added = has('event-id') || has('keylane-id') ? [] : [encodeHeaders({ 'event-id': randomUUID() })];
    const event = { ...record, headerBlock: new Uint8Array(Buffer.concat([record.headerBlock, ...added])) };
    this.#events.push(event);
    return event;
  }

  /** Before a statement of the handler's. It notes new events in a setting, which savepoints undo with everything else. */
  before(statement: string): void {
    this.roleChanged ||= NEAR_ROLE.test(statement);
    if (this.#events.length === (this.#ends.at(-1) ?? 0) || !NEAR_SAVEPOINT.test(statement)) return;
    const stretch = this.#ends.push(this.#events.length) - 1;
    // It fails after a failed statement, and then the stretch is about to be undone.
    this.#client
      .query(`SELECT set_config('${SETTING}', concat(current_setting('${SETTING}', true), ' ${stretch}'), true)`)
      .catch(() => undefined);
  }

  /** Those that have not been undone, in order. */
  async standing(): Promise<OutgoingRecord[]> {
    const ends = this.#ends;
    if (ends.length === 0) return this.#events;
    const { rows } = await this.#client.query<{ list: string | null }>(
      `SELECT current_setting('${SETTING}', true) AS list`,
    );
    const stretches = [...(rows[0].list?.match(/\d+/g) ?? []).map(Number), ends.length];
    return stretches.flatMap((stretch) => this.#events.slice(ends[stretch - 1], ends[stretch]));
  }
}
