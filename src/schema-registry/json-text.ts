import { isInteger, parse } from 'lossless-json';
import { Malformed } from './schema.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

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
  // Node.js 20 shows a reviver no source text, so a slower parser reads what may have been rounded.
  const exact = holdsLargeNumber(rounded)
    ? parse(text, null, { parseNumber, onDuplicateKey: (key) => key.newValue })
    : rounded;
  return { rounded, exact };
}

function holdsLargeNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && Object.values(value).some(holdsLargeNumber);
}

function parseNumber(text: string): number | bigint {
  return isInteger(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text);
}
