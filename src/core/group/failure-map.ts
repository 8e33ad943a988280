/** How a gap map writes failing records that are not parked. docs/maintaining/formats.md is the specification. */
import { encodeFixed, encodeNumber, type DigitReader } from './map-digits.js';
import { MOST_ATTEMPTS, secondsOf } from './parked-map.js';
import type { CarriedFailure } from './progress.js';

const STAMP_DIGITS = 2;

export interface FailureEntry extends CarriedFailure {
  offset: number;
  /** Tells the record from another that takes its offset after a truncation. */
  stamp: number;
}

export function stampOf(timestampMs: number): number {
  return Math.floor(Math.abs(timestampMs)) % 64 ** STAMP_DIGITS;
}

/** As many as fit in `room` digits, the lowest offsets first. */
export function encodeFailures(base: number, failures: readonly FailureEntry[], room: number): string {
  const since = failures.reduce((earliest, failure) => Math.min(earliest, secondsOf(failure)), Infinity);
  let text = '';
  let last = base;
  for (const failure of failures.filter(({ offset }) => offset >= base).sort((a, b) => a.offset - b.offset)) {
    const { offset, stamp, attempts, innocent = false } = failure;
    const numbers = [
      offset - last,
      secondsOf(failure) - since,
      2 * Math.min(attempts, MOST_ATTEMPTS) + Number(innocent),
    ];
    const entry = encodeFixed(stamp, STAMP_DIGITS) + numbers.map(encodeNumber).join('');
    const longer = (text || encodeNumber(since)) + entry;
    if (longer.length > room) break;
    text = longer;
    last = offset;
  }
  return text;
}

export function decodeFailures(base: number, reader: DigitReader): FailureEntry[] | undefined {
  const since = reader.number();
  const failures: FailureEntry[] = [];
  for (let offset = base; !reader.done;) {
    const stamp = reader.fixed(STAMP_DIGITS);
    offset += reader.number();
    const [seconds, fate] = [since + reader.number(), reader.number()];
    if (![offset, seconds, fate].every(Number.isSafeInteger) || fate > 2 * MOST_ATTEMPTS + 1) return undefined;
    failures.push({ offset, stamp, sinceMs: 1000 * seconds, attempts: fate >> 1, innocent: fate % 2 === 1 });
  }
  return failures;
}
