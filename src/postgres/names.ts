/** How names and ids are written in PostgreSQL. */
import { createHash } from 'node:crypto';
import { inspect } from 'node:util';

export const DEFAULT_TABLE = 'keylane_claims';
export const LONGEST_NAME_BYTES = 63;

/** Three of these fit an index entry. */
const LONGEST_TEXT_BYTES = 512;
const HASHED = 'sha256:';

/** The option `table`, as its schema if it has one, and its name. */
export function partsOf(table: unknown): string[] {
  const parts = typeof table === 'string' ? table.split('.').map((part) => part.trim()) : [''];
  const fits = (part: string): boolean => /^[^"\0]+$/.test(part) && Buffer.byteLength(part) <= LONGEST_NAME_BYTES;
  if (parts.length > 2 || !parts.every(fits)) {
    throw new TypeError(
      `table: ${inspect(table)} is not a table name: write name or schema.name, with no quotes and at most ${LONGEST_NAME_BYTES} bytes in each part`,
    );
  }
  return parts;
}

export function quoted(parts: readonly string[]): string {
  return parts.map((part) => `"${part.replaceAll('"', '""')}"`).join('.');
}

/** Text that an index cannot hold is hashed, and so is text that could pass for such a hash. */
export function stored(text: string): string {
  const plain = Buffer.byteLength(text) <= LONGEST_TEXT_BYTES && !text.includes('\0') && !text.startsWith(HASHED);
  return plain ? text : HASHED + createHash('sha256').update(text).digest('hex');
}

/** The E makes it mean the same whatever standard_conforming_strings is. */
export function literal(text: string): string {
  return `E'${text.replace(/['\\]/g, '$&$&')}'`;
}
