/** How a gap map writes its parked keys. docs/maintaining/formats.md is the specification. */
import { encodeFixed, encodeNumber, type DigitReader } from './map-digits.js';
import type { CarriedFailure, ParkedEntry } from './progress.js';

const HASH_DIGITS = 8;
/** A hash, 2^25 offsets from the key before, and no failure. Keys are mostly so close that their failures fit too. */
export const KEY_BYTES = HASH_DIGITS + 5 + 1;
export const MOST_ATTEMPTS = 1023;

/** In seconds since 1970, or 0 if none has failed. */
export function earliestFailure(keys: readonly ParkedEntry[]): number {
  const seconds = keys.flatMap(({ failure }) => (failure ? secondsOf(failure) : []));
  return seconds.length > 0 ? Math.min(...seconds) : 0;
}

/** `keys` are in the order of their offsets. */
export function encodeKeys(base: number, since: number, keys: readonly ParkedEntry[]): string[] {
  return keys.map(({ hash, offset, failure }, i) => {
    const fate = failure ? [1 + secondsOf(failure) - since, Math.min(failure.attempts, MOST_ATTEMPTS)] : [0];
    const numbers = [offset - (keys[i - 1]?.offset ?? base), ...fate];
    return encodeFixed(hash, HASH_DIGITS) + numbers.map(encodeNumber).join('');
  });
}

export function decodeKeys(base: number, since: number, reader: DigitReader): ParkedEntry[] | undefined {
  const keys: ParkedEntry[] = [];
  for (let offset = base; !reader.done;) {
    const hash = reader.fixed(HASH_DIGITS);
    offset += reader.number();
    const failedAt = reader.number();
    const attempts = failedAt > 0 ? reader.number() : 0;
    if (![offset, since, failedAt, attempts].every(Number.isSafeInteger) || attempts > MOST_ATTEMPTS) return undefined;
    const failure = { attempts, sinceMs: 1000 * (since + failedAt - 1) };
    keys.push(failedAt > 0 ? { hash, offset, failure } : { hash, offset });
  }
  return new Set(keys.map(({ hash }) => hash)).size === keys.length ? keys : undefined;
}

/** Rounded up, so that nothing is given up early. */
export function secondsOf({ sinceMs }: CarriedFailure): number {
  return Math.max(0, Math.ceil(sinceMs / 1000));
}
