import { encodeHeaders, toBytes, type HeadersInput } from '../protocol/headers.js';
import { Slab } from '../protocol/slab.js';
import { SlabRecord } from './record.js';
import type { KafkaRecord } from './types.js';

export interface RecordFields {
  topic?: string;
  partition?: number;
  /** By default a new one for each record, so that each has an id of its own. */
  offset?: number;
  timestamp?: number;
  key?: string | Uint8Array | null;
  value?: string | Uint8Array | null;
  headers?: HeadersInput;
  /** The consumer group, under which `keylane/postgres` claims the record. */
  group?: string;
}

let nextOffset = 0;

/** A record of the same class as those that a worker hands to a handler. */
export function createRecord(fields: RecordFields = {}): KafkaRecord {
  const { topic = 'test', partition = 0, offset = nextOffset++, timestamp = Date.now(), group = 'test' } = fields;
  for (const [name, value] of Object.entries({ partition, offset, timestamp })) {
    if (!Number.isSafeInteger(value))
      throw new TypeError(`the ${name} must be a whole number, not the ${typeof value} ${String(value)}`);
  }
  const key = toBytes(fields.key, 'the key');
  const value = toBytes(fields.value, 'the value');
  const slab = Slab.of(offset, timestamp, key, value, encodeHeaders(fields.headers));
  return new SlabRecord({ topic, partition, group }, slab, 0);
}
