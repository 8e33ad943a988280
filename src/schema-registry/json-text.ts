import { compareNumber, isInteger, isNumber, parse, splitNumber } from 'lossless-json';
import { Malformed } from './schema.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });
/** A shorter number is never rounded. A match inside a string costs only time. */
const LONG_NUMBERS = /(?<![\d."])\d[\d.]{15,}(?:[eE][+-]?\d+)?/g;

export interface ParsedJson {
  /** As JSON.parse gives it. */
  rounded: unknown;
  /** The same value, unless it holds what a number would round: that is a bigint here, or a decimal's text. */
  exact: unknown;
}

/** A fraction of up to `doubleDigits` digits is taken for a double, whatever its last digit. */
export function parseJson(payload: Buffer, doubleDigits: number): ParsedJson {
  let text: string;
  let rounded: unknown;
  try {
    text = utf8.decode(payload);
    rounded = JSON.parse(text);
  } catch {
    throw new Malformed('it is not valid JSON in UTF-8');
  }
  return { rounded, exact: exactOf(text, rounded, doubleDigits) };
}

/** A schema is no secret, so the parser's own error passes. */
export function parseSchema(text: string): unknown {
  return exactOf(text, JSON.parse(text), 17);
}

/** Whether it is what `exact` holds for a fraction that a number would round. */
export function isLongFraction(text: string, doubleDigits: number): boolean {
  return text.length > 15 && isNumber(text) && !isInteger(text) && !fitsNumber(text, doubleDigits);
}

function exactOf(text: string, rounded: unknown, doubleDigits: number): unknown {
  if (!text.match(LONG_NUMBERS)?.some((each) => isNumber(each) && !fitsNumber(each, doubleDigits))) return rounded;
  // Node.js 20 shows a reviver no source text, so a slower parser reads it again.
  const parseNumber = (each: string): unknown =>
    fitsNumber(each, doubleDigits) ? Number(each) : isInteger(each) ? BigInt(each) : each;
  return parse(text, null, { parseNumber, onDuplicateKey: (key) => key.newValue });
}

function fitsNumber(text: string, doubleDigits: number): boolean {
  const number = Number(text);
  if (isInteger(text)) return Number.isSafeInteger(number);
  const digits = splitNumber(text).digits.length;
  // Java writes `E25` only for a double, and up to version 18 may miss its last digit.
  if (digits <= (/E\d/.test(text) ? 17 : doubleDigits)) return true;
  // Some writers print a double with more digits than it needs.
  const printed = [String(number), number.toPrecision(Math.min(digits, 100))];
  return Number.isFinite(number) && printed.some((each) => compareNumber(each, text) === 0);
}
