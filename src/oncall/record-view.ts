import { isUtf8 } from 'node:buffer';
import { decodeHeaders } from '../protocol/headers.js';

/** Text goes under its name. Bytes that are not UTF-8 go under that name and `Base64`. */
export function bytesField(name: string, bytes: Buffer | null): Record<string, string | null> {
  if (bytes === null) return { [name]: null };
  return isUtf8(bytes) ? { [name]: bytes.toString() } : { [`${name}Base64`]: bytes.toString('base64') };
}

/** A record's content, for JSON. */
export function contentOf(key: Buffer | null, value: Buffer | null, headerBlock: Buffer): object {
  const headers = decodeHeaders(headerBlock).map((each) => ({ key: each.key, ...bytesField('value', each.value) }));
  return { ...bytesField('key', key), ...bytesField('value', value), headers };
}

/** A producer may give a record any stamp, or none. */
export function timeOf(timestamp: number): string {
  const date = new Date(timestamp);
  return timestamp < 0 || Number.isNaN(date.getTime()) ? String(timestamp) : date.toISOString();
}
