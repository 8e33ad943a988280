/** A header block: for each header its name's length and its value's (-1 for null) as int32, then both. */
import { types } from 'node:util';

export interface Header {
  key: string;
  value: Buffer | null;
}

export type HeaderValue = string | Uint8Array | null;
export type HeadersInput = readonly { key: string; value: HeaderValue }[] | Record<string, HeaderValue | undefined>;

export function decodeHeaders(block: Buffer): Header[] {
  const headers: Header[] = [];
  for (let at = 0; at < block.length;) {
    const valueAt = at + 8 + block.readInt32LE(at);
    const valueBytes = block.readInt32LE(at + 4);
    headers.push({
      key: block.toString('utf8', at + 8, valueAt),
      value: valueBytes < 0 ? null : block.subarray(valueAt, valueAt + valueBytes),
    });
    at = valueAt + Math.max(0, valueBytes);
  }
  return headers;
}

/** The other headers keep their bytes, even a name that is not UTF-8. */
export function withoutHeaders(block: Buffer, names: readonly string[]): Buffer {
  const kept: Buffer[] = [];
  for (let at = 0, end; at < block.length; at = end) {
    const valueAt = at + 8 + block.readInt32LE(at);
    end = valueAt + Math.max(0, block.readInt32LE(at + 4));
    if (!names.includes(block.toString('utf8', at + 8, valueAt))) kept.push(block.subarray(at, end));
  }
  return Buffer.concat(kept);
}

export function encodeHeaders(input: HeadersInput = []): Buffer {
  const headers = isList(input) ? input : Object.entries(input).map(([key, value]) => ({ key, value }));
  let length = 0;
  for (const { key, value } of headers) {
    if (value === undefined) continue;
    const isBytes = typeof value === 'string' || value === null || types.isUint8Array(value);
    const part = isBytes ? value : toBytes(value, `header ${JSON.stringify(key)}`);
    length += 8 + Buffer.byteLength(key) + (part === null ? 0 : Buffer.byteLength(part));
  }
  const block = Buffer.allocUnsafe(length);
  let at = 0;
  for (const { key, value } of headers) {
    if (value === undefined) continue;
    const valueAt = at + 8 + block.write(key, at + 8);
    if (value !== null && typeof value !== 'string') block.set(value, valueAt);
    const valueBytes = typeof value === 'string' ? block.write(value, valueAt) : (value?.length ?? -1);
    block.writeInt32LE(valueAt - at - 8, at);
    block.writeInt32LE(valueBytes, at + 4);
    at = valueAt + Math.max(0, valueBytes);
  }
  return block;
}

/** `what` names the field in the error for anything that is not text, bytes or null. */
export function toBytes(value: unknown, what: string): Uint8Array | null {
  if (value === null || value === undefined) return null;
  if (typeof value === 'string') return Buffer.from(value);
  if (types.isUint8Array(value)) return value;
  throw new TypeError(`${what} must be a string, a Buffer or null, not ${typeof value}: serialise it first`);
}

function isList(input: HeadersInput): input is readonly { key: string; value: HeaderValue }[] {
  return Array.isArray(input);
}
