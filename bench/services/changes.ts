/** A table's changes as Debezium writes them, without schemas, and what a sink must make of them. */
import { placeHash } from '../checksum.js';

export interface Customer {
  id: number;
  name: string;
  email: string;
  /** The sink's table refuses a negative one. */
  balance: number;
  version: number;
}

export type Envelope =
  { op: 'c' | 'u'; before: Customer | null; after: Customer } | { op: 'd'; before: Customer; after: null };

export interface Change {
  id: number;
  /** Null for the tombstone that follows a delete. */
  envelope: Envelope | null;
}

export interface Stream {
  records: number;
  keys: number;
  badOneIn?: number;
}

export interface Outcome {
  customers: Map<number, Customer>;
  /** How many records each key has. */
  counters: Map<number, number>;
  bad: Change[];
}

const DELETE_ONE_IN = 10;
const EPOCH_MS = 1_700_000_000_000;

/** The same in every run. */
export function* changesOf({ records, keys, badOneIn }: Stream): Generator<Change> {
  const ids = Array.from({ length: keys }, (_, slot) => slot);
  const table = new Map<number, Customer>();
  let bad = 0;
  for (let version = 0; version < records; version++) {
    const draw = (which: number): number => placeHash(which, version) >>> 4;
    const slot = draw(0) % keys;
    const id = ids[slot];
    const before = table.get(id) ?? null;
    const name = `Customer ${draw(1).toString(36)}`;
    const after = { id, name, email: `${draw(2).toString(36)}@example.com`, balance: draw(3) % 1_000_000, version };
    const op = before ? 'u' : 'c';
    if (badOneIn && version >= (bad + 0.5) * badOneIn) {
      yield { id, envelope: { op, before, after: { ...after, balance: -1 } } };
      // It is its key's last change. A later one in the same call would fold it away before the database saw it.
      ids[slot] = keys + bad++;
    } else if (before && draw(4) % DELETE_ONE_IN === 0) {
      table.delete(id);
      yield { id, envelope: { op: 'd', before, after: null } };
      if (++version < records) yield { id, envelope: null };
    } else {
      table.set(id, after);
      yield { id, envelope: { op, before, after } };
    }
  }
}

export function valueOf({ envelope }: Change): string | null {
  if (!envelope) return null;
  const lsn = (envelope.after ?? envelope.before).version;
  const source = { connector: 'postgresql', db: 'shop', schema: 'public', table: 'customers', lsn };
  return JSON.stringify({ ...envelope, source, ts_ms: EPOCH_MS + lsn });
}

/** One change at a time, with none of the sinks' code. */
export function outcomeOf(changes: Iterable<Change>): Outcome {
  const outcome: Outcome = { customers: new Map(), counters: new Map(), bad: [] };
  for (const change of changes) {
    const { id, envelope } = change;
    outcome.counters.set(id, (outcome.counters.get(id) ?? 0) + 1);
    if (!envelope?.after) outcome.customers.delete(id);
    else if (envelope.after.balance < 0) outcome.bad.push(change);
    else outcome.customers.set(id, envelope.after);
  }
  return outcome;
}
