import { types } from 'node:util';
import { isObject } from './is-object.js';
import type { Failure } from './messages.js';

/** What `auth()` gave, checked. */
export interface Token {
  token: string;
  expiresAtMs: number;
  principal: string;
  /** Names and values in turn. */
  extensions: string[];
}

export type FromAuthThread =
  { type: 'loaded'; hasHook: boolean } | { type: 'token'; token: Token } | { type: 'failed'; failure: Failure };

/** As milliseconds this is in 1973, and as seconds in the year 5138. */
const SECONDS_BELOW = 1e11;
/** librdkafka counts in microseconds, in 64 bits. */
const LATEST_MS = Date.UTC(9999, 0);
/** What RFC 7628 allows, without the line ends. */
const PRINTABLE = /^[\x20-\x7e\t]*$/;

/** Its errors never quote a value, since any of them may be the secret. */
export function readToken(given: unknown, nowMs: number): Token {
  if (!isObject(given)) throw new TypeError(`auth() must return { token, expiresAt }, not ${kindOf(given)}`);
  const { token: typed, expiresAt, principal = 'keylane', extensions = {} } = given;
  if (typeof typed !== 'string' && !Buffer.isBuffer(typed))
    throw new TypeError(`the token of auth() must be a string, not ${kindOf(typed)}`);
  // As a file or an HTTP header has it.
  const token = String(typed)
    .trim()
    .replace(/^Bearer\s+/i, '');
  if (token === '') throw new TypeError('the token of auth() is empty');
  if (!PRINTABLE.test(token)) throw new TypeError('the token of auth() must be one line of printable ASCII');
  if (typeof principal !== 'string') throw new TypeError(`the principal of auth() must be a string`);
  return { token, expiresAtMs: expiryOf(expiresAt, nowMs), principal, extensions: extensionsOf(extensions) };
}

function expiryOf(given: unknown, nowMs: number): number {
  const isText = typeof given === 'string';
  const number = isText && /^\s*\d+(\.\d+)?\s*$/.test(given) ? Number(given) : given;
  let ms = NaN;
  if (typeof number === 'number') ms = number < SECONDS_BELOW ? 1000 * number : number;
  else if (types.isDate(given)) ms = given.getTime();
  else if (isText && /^\s*\d{4}-/.test(given)) ms = Date.parse(given.trim());
  if (Number.isNaN(ms))
    throw new TypeError('expiresAt of auth() must be a Date, an ISO time, or seconds or milliseconds since 1970');
  if (ms <= nowMs)
    throw new RangeError('expiresAt of auth() has passed. It is a time, not a duration; or else check the clock');
  return Math.floor(Math.min(ms, LATEST_MS));
}

function extensionsOf(given: unknown): string[] {
  if (!isObject(given)) throw new TypeError(`the extensions of auth() must be an object, not ${kindOf(given)}`);
  const entries = types.isMap(given) ? [...given] : Object.entries(given);
  return entries.flatMap(([name, value]) => {
    if (value === undefined) return [];
    if (typeof name !== 'string' || !/^[a-z]+$/i.test(name) || name === 'auth')
      throw new TypeError('the name of an extension of auth() must be letters alone, and not "auth"');
    if (typeof value !== 'string' || !PRINTABLE.test(value))
      throw new TypeError(`the extension ${name} of auth() must be one line of printable ASCII`);
    return [name, value];
  });
}

function kindOf(value: unknown): string {
  return value === null || value === undefined ? String(value) : `a value of type ${typeof value}`;
}
