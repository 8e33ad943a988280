import { inspect } from 'node:util';
import { decodeHeaders, encodeHeaders, toBytes, withoutHeaders, type HeadersInput } from '../protocol/headers.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import { DEAD_LETTER_HEADERS } from './dead-letter.js';
import type { KafkaRecord, ProducedRecord } from './types.js';

const FIELDS = ['topic', 'key', 'value', 'headers'];

/**
 * Checks what a handler wants to produce, and copies its bytes: it may reuse them, and a view would drag its slab along.
 * `handled` are the records of its call.
 */
export function toOutgoing(given: ProducedRecord, handled: readonly KafkaRecord[]): OutgoingRecord {
  checkFields(given);
  const { topic, key, value, headers } = given;
  if (typeof topic !== 'string' || !/^[\w.-]{1,249}$/.test(topic)) {
    throw new TypeError(
      `produce() needs a topic name of letters, digits, ".", "_" and "-", not ${JSON.stringify(topic)}`,
    );
  }
  if (value === undefined) throw new TypeError('produce() needs a value; null makes a tombstone');
  checkHeaders(headers);
  const copy = (bytes: Uint8Array | null): Uint8Array | null => bytes && new Uint8Array(bytes);
  const block = encodeHeaders(headers);
  const outgoing = {
    topic,
    key: copy(toBytes(key, 'the key')),
    value: copy(toBytes(value, 'the value')),
    headerBlock: new Uint8Array(block),
  };
  // A dead letter's headers would give a new event the old one's id, timestamp and claim.
  if (block.length === 0 || !block.includes('keylane-') || isPassedOn(outgoing, block, handled)) return outgoing;
  return { ...outgoing, headerBlock: new Uint8Array(withoutHeaders(block, DEAD_LETTER_HEADERS)) };
}

function checkFields(given: unknown): void {
  if (typeof given !== 'object' || given === null || Array.isArray(given)) {
    throw new TypeError('produce() needs one record for each call: write produce({ topic, key, value, headers })');
  }
  if ('offset' in given) {
    throw new TypeError(
      'produce() was given a consumed record, and { ...record } has no key or headers: write produce({ topic, key: record.key, value, headers: record.headers })',
    );
  }
  for (const name of Object.keys(given)) {
    if (FIELDS.includes(name) || Reflect.get(given, name) === undefined) continue;
    throw new TypeError(`${inspect(name)} is not a field of produce(): it takes ${FIELDS.join(', ')}`);
  }
}

/** Any other shape would lose its headers without a word. */
function checkHeaders(headers: HeadersInput = []): void {
  const given: unknown = headers;
  const usable = Array.isArray(given)
    ? given.every((header: { key?: unknown } | null) => typeof header?.key === 'string' && 'value' in header)
    : typeof given === 'object' && given !== null && !(Symbol.iterator in given);
  if (usable) return;
  throw new TypeError(
    'produce() needs headers as { name: value } or as [{ key, value }]. For a Map or for pairs, write Object.fromEntries(headers)',
  );
}

/** Whether it is a dead letter of this call, with its own key, value and id. That is still the same event. */
function isPassedOn({ key, value }: OutgoingRecord, block: Buffer, handled: readonly KafkaRecord[]): boolean {
  const headers = decodeHeaders(block);
  const same = (a: Uint8Array | null = null, b: Uint8Array | null = null): boolean =>
    a && b ? Buffer.compare(a, b) === 0 : a === b;
  const sameHeader = (record: KafkaRecord, name: string): boolean =>
    same(record.header(name), headers.findLast((header) => header.key === name)?.value);
  return handled.some(
    (record) =>
      same(record.key, key) &&
      same(record.value, value) &&
      sameHeader(record, 'keylane-id') &&
      sameHeader(record, 'event-id'),
  );
}
