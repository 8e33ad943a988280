import { inspect } from 'node:util';
import { decodeHeaders, encodeHeaders, toBytes, withoutHeaders, type HeaderValue } from '../protocol/headers.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import type { Sendable } from '../protocol/outgoing-slab.js';
import { DEAD_LETTER_HEADERS } from './dead-letter.js';
import type { KafkaRecord, ProducedRecord } from './types.js';

const FIELDS = ['topic', 'key', 'value', 'headers', 'partition', 'timestamp'];
const NO_HEADERS = new Uint8Array();
const MOST_PARTITION = 2 ** 31 - 1;
/** In the year 5138. A larger one is in micro- or nanoseconds. */
const MOST_TIMESTAMP = 1e14;

/** It has been found to be a topic's name. */
let lastTopic: string | undefined;

/** Checks what somebody wants to produce. `handled` are the records of its call, and `call` is how it is named in errors. */
export function toSendable(given: ProducedRecord, handled: readonly KafkaRecord[], call: string): Sendable {
  checkFields(given, call);
  const { topic, key, value, headers, partition, timestamp } = given;
  if (typeof topic !== 'string' || (topic !== lastTopic && !/^[\w.-]{1,249}$/.test(topic))) {
    throw new TypeError(
      `${call} needs a topic name of letters, digits, ".", "_" and "-", not ${JSON.stringify(topic)}`,
    );
  }
  lastTopic = topic;
  if (value === undefined) throw new TypeError(`${call} needs a value; null makes a tombstone`);
  if (partition !== undefined && !isWhole(partition, 0, MOST_PARTITION))
    throw new TypeError(`${call} needs a partition that is a whole number from 0, not ${inspect(partition)}`);
  if (timestamp !== undefined && !isWhole(timestamp, 1, MOST_TIMESTAMP))
    throw new TypeError(
      `${call} needs a timestamp in whole ms since 1970, as from Date.now(), not ${inspect(timestamp)}`,
    );
  const record: Sendable = {
    topic,
    key: typeof key === 'string' ? key : toBytes(key, 'the key'),
    value: typeof value === 'string' ? value : toBytes(value, 'the value'),
    headerBlock: NO_HEADERS,
    partition,
    timestamp,
  };
  if (headers === undefined) return record;
  checkHeaders(headers, call);
  const block = encodeHeaders(headers);
  // A dead letter's headers would give a new event the old one's id, timestamp and claim.
  const keepsAll = block.length === 0 || !block.includes('keylane-') || isPassedOn(record, block, handled);
  record.headerBlock = keepsAll ? block : withoutHeaders(block, DEAD_LETTER_HEADERS);
  return record;
}

export function toOutgoing(given: ProducedRecord, handled: readonly KafkaRecord[]): OutgoingRecord {
  return withOwnBytes(toSendable(given, handled, 'produce()'));
}

/** The handler may reuse its buffers, and a view would drag its slab along. */
export function withOwnBytes({ topic, key, value, headerBlock, partition, timestamp }: Sendable): OutgoingRecord {
  const copy = (part: HeaderValue): Uint8Array | null =>
    part === null ? null : new Uint8Array(typeof part === 'string' ? Buffer.from(part) : part);
  const place = { ...(partition !== undefined && { partition }), ...(timestamp !== undefined && { timestamp }) };
  return { topic, key: copy(key), value: copy(value), headerBlock: new Uint8Array(headerBlock), ...place };
}

function isWhole(value: number, least: number, most: number): boolean {
  return Number.isInteger(value) && value >= least && value <= most;
}

function checkFields(given: unknown, call: string): void {
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    throw new TypeError(`${call} needs one record for each call: ${example(call, 'topic, key, value, headers')}`);
  if ('offset' in given) {
    throw new TypeError(
      `${call} was given a consumed record, and { ...record } has no key or headers: ${example(call, 'topic, key: record.key, value, headers: record.headers')}`,
    );
  }
  for (const name in given) {
    // The usual three are compared first, which saves a search for each field of each record.
    if (name === 'topic' || name === 'key' || name === 'value' || FIELDS.includes(name)) continue;
    if (!Object.hasOwn(given, name) || Reflect.get(given, name) === undefined) continue;
    throw new TypeError(`${inspect(name)} is not a field of ${call}: it takes ${FIELDS.join(', ')}`);
  }
}

function example(call: string, fields: string): string {
  return `write ${call.replace('()', `({ ${fields} })`)}`;
}

/** Any other shape would lose its headers without a word. */
function checkHeaders(given: unknown, call: string): void {
  const usable = Array.isArray(given)
    ? given.every((header: { key?: unknown } | null) => typeof header?.key === 'string' && 'value' in header)
    : typeof given === 'object' && given !== null && !(Symbol.iterator in given);
  if (usable) return;
  throw new TypeError(
    `${call} needs headers as { name: value } or as [{ key, value }]. For a Map or for pairs, write Object.fromEntries(headers)`,
  );
}

/** Whether it is a dead letter of this call, with its own key, value and id. That is still the same event. */
function isPassedOn({ key, value }: Sendable, block: Buffer, handled: readonly KafkaRecord[]): boolean {
  const headers = decodeHeaders(block);
  const same = (a: Uint8Array | null = null, b: Uint8Array | null = null): boolean =>
    a && b ? Buffer.compare(a, b) === 0 : a === b;
  const sameHeader = (record: KafkaRecord, name: string): boolean =>
    same(record.header(name), headers.findLast((header) => header.key === name)?.value);
  return handled.some(
    (record) =>
      same(record.key, toBytes(key, 'the key')) &&
      same(record.value, toBytes(value, 'the value')) &&
      sameHeader(record, 'keylane-id') &&
      sameHeader(record, 'event-id'),
  );
}
