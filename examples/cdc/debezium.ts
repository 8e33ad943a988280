import { PermanentError, type KafkaRecord } from 'keylane';

export type Fields = Record<string, unknown>;

export interface Change {
  /** The row's primary key. */
  key: Fields;
  /** The whole row as it now is. Null when it is gone. */
  row: Fields | null;
}

/** Reads a change event of Debezium's JSON format. Anything else throws a PermanentError. */
export function changeOf(record: KafkaRecord): Change {
  const key = unwrapped(keyOf(record));
  if (!isFields(key)) throw new PermanentError("a change needs its row's primary key as its key, in JSON");
  // The tombstone that follows a delete. After compaction it may be all that is left of it.
  const envelope = record.value === null ? null : unwrapped(record.json());
  if (envelope === null) return { key, row: null };
  const { op, after } = isFields(envelope) ? envelope : ({} as Fields);
  if (op === 'd') return { key, row: null };
  if (op !== 'c' && op !== 'u' && op !== 'r') throw new PermanentError('a change needs an op of c, u, r or d');
  if (!isFields(after)) throw new PermanentError(`a change with the op ${op} needs its row in "after"`);
  return { key, row: after };
}

function keyOf({ key }: KafkaRecord): unknown {
  try {
    return key && JSON.parse(key.toString());
  } catch {
    return undefined;
  }
}

/** With `schemas.enable`, Kafka Connect wraps each key and value. */
function unwrapped(json: unknown): unknown {
  return isFields(json) && 'schema' in json && 'payload' in json ? json.payload : json;
}

function isFields(json: unknown): json is Fields {
  return typeof json === 'object' && json !== null && !Array.isArray(json);
}
