import { PermanentError } from '../handler/errors.js';

export interface Frame {
  /** A number, or a GUID. */
  id: number | string;
  payload: Buffer;
  /** What followed the id, if that was in a header. */
  indexes?: Buffer;
}

const MAGIC_ID = 0;
const MAGIC_GUID = 1;

/** A zero and a 32-bit id, before the payload. */
export function readPrefix(bytes: Buffer, what: string): Frame {
  if (bytes.length < 5) {
    throw new PermanentError(`${what} is too short to hold a schema id: ${bytes.length} bytes of at least 5`);
  }
  if (bytes[0] !== MAGIC_ID) {
    throw new PermanentError(`${what} does not begin with the magic byte 0: no Schema Registry serializer wrote it`);
  }
  const id = bytes.readInt32BE(1);
  if (id < 0) throw new PermanentError(`${what} has a negative schema id: no Schema Registry serializer wrote it`);
  return { id, payload: bytes.subarray(5) };
}

export function prefixOf(id: number): Buffer {
  const prefix = Buffer.alloc(5, MAGIC_ID);
  prefix.writeInt32BE(id, 1);
  return prefix;
}

/** A one and a 16-byte GUID, or else what a prefix would hold. The payload then has no prefix. */
export function readHeader(header: Buffer, name: string, payload: Buffer): Frame {
  if (header[0] === MAGIC_ID) {
    const { id, payload: indexes } = readPrefix(header, `the header ${name}`);
    return { id, payload, indexes };
  }
  if (header[0] !== MAGIC_GUID || header.length < 17) throw new PermanentError(`the header ${name} holds no schema id`);
  const id = header.toString('hex', 1, 17).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return { id, payload, indexes: header.subarray(17) };
}
