import { encodeHeaders, toBytes } from '../protocol/headers.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import type { ProducedRecord } from './types.js';

/** Checks what a handler wants to produce, and copies its bytes: it may reuse them, and a view would drag its slab along. */
export function toOutgoing({ topic, key, value, headers }: ProducedRecord): OutgoingRecord {
  if (typeof topic !== 'string' || !/^[\w.-]{1,249}$/.test(topic)) {
    throw new TypeError(
      `produce() needs a topic name of letters, digits, ".", "_" and "-", not ${JSON.stringify(topic)}`,
    );
  }
  if (value === undefined) throw new TypeError('produce() needs a value; null makes a tombstone');
  const copy = (bytes: Uint8Array | null): Uint8Array | null => bytes && new Uint8Array(bytes);
  return {
    topic,
    key: copy(toBytes(key, 'the key')),
    value: copy(toBytes(value, 'the value')),
    headerBlock: new Uint8Array(encodeHeaders(headers)),
  };
}
