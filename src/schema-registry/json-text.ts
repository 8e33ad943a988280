import { randomUUID } from 'node:crypto';
import { Malformed } from './schema.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export interface ParsedJson {
  /** As JSON.parse gives it. */
  rounded: unknown;
  /** The same value, unless it holds an integer beyond 2^53: that is a bigint here. */
  exact: unknown;
}

export function parseJson(payload: Buffer): ParsedJson {
  let text: string;
  let rounded: unknown;
  try {
    text = utf8.decode(payload);
    rounded = JSON.parse(text);
  } catch {
    throw new Malformed('it is not valid JSON in UTF-8');
  }
  return { rounded, exact: (/\d{16}/.test(text) ? withBigints(text) : undefined) ?? rounded };
}

/** Node.js 20 shows a reviver no source text, so large integers pass through the parser as marked strings. */
function withBigints(text: string): unknown {
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  if (marked.length === text.length) return undefined;
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}
