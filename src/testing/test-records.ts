import { toSendable } from '../handler/outgoing.js';
import type { NewRecord } from '../kafka/cluster.js';
import { decodeHeaders, encodeHeaders, type HeaderValue } from '../protocol/headers.js';
import { isObject } from '../protocol/is-object.js';
import type { TestRecord } from './types.js';

/** Checks them all before any is sent, and copies their bytes. */
export function checkRecords(topic: string, records: readonly TestRecord[]): NewRecord[] {
  const given: unknown = records;
  if (!Array.isArray(given) || !given.every((record) => isObject(record) && !('topic' in record)))
    throw new TypeError('send() needs an array of records with no topic: write send(topic, [{ key, value }])');
  const copy = (part: HeaderValue): HeaderValue =>
    part === null || typeof part === 'string' ? part : Buffer.from(part);
  return records.map((record) => {
    const { key, value, partition, timestamp } = toSendable({ ...record, topic }, [], 'send()');
    // Unlike a handler, a test may write a dead letter's own headers.
    const headers = decodeHeaders(encodeHeaders(record.headers));
    return { topic, partition, timestamp, key: copy(key), value: copy(value), headers };
  });
}
