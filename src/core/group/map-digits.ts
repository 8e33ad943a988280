/** How a gap map writes numbers, hashes and ranges of offsets. docs/maintaining/formats.md is the specification. */
import { crc32 } from 'node:zlib';

/** Offsets that have finished: from the first up to, but not including, the second. Ascending and disjoint. */
export type Range = readonly [from: number, to: number];

const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';

export function checksum(text: string): string {
  return crc32(text).toString(16).padStart(8, '0');
}

/** The lowest so many digits of a value, lowest first. */
export function encodeFixed(value: number, digits: number): string {
  return Array.from({ length: digits }, (_, place) => DIGITS[Math.floor(value / 64 ** place) % 64]).join('');
}

/** That of the empty string is all zeros. */
export function shortHash(text: string, digits: number): string {
  return encodeFixed(crc32(text), digits);
}

export function encodeNumber(value: number): string {
  return value < 32 ? DIGITS[value] : DIGITS[32 + (value % 32)] + encodeNumber(Math.floor(value / 32));
}

/** Takes values from the front of some digits. */
export class DigitReader {
  readonly #digits: readonly number[];
  #at = 0;

  constructor(text: string) {
    this.#digits = digitsOf(text);
  }

  get done(): boolean {
    return this.#at >= this.#digits.length;
  }

  fixed(digits: number): number {
    return this.#digits.slice(this.#at, (this.#at += digits)).reduceRight((sum, digit) => 64 * sum + digit, 0);
  }

  /** NaN when the digits run out. */
  number(): number {
    let value = 0;
    for (let weight = 1; !this.done; weight *= 32) {
      const digit = this.#digits[this.#at++];
      value += (digit % 32) * weight;
      if (digit < 32) return value;
    }
    return NaN;
  }
}

/** The encoding's letter and up to `room` digits, and the end of the last range that they hold. */
export function encodeRanges(base: number, finished: readonly Range[], room: number): { body: string; top: number } {
  if (finished.length === 0 || room <= 0) return { body: 'r', top: base };
  const runs = encodeRuns(base, finished, room);
  const top = Math.min(finished[finished.length - 1][1], base + 6 * room);
  const bitsAreBetter = top > runs.top || (top === runs.top && top - base < 6 * (runs.body.length - 1));
  if (!bitsAreBetter) return { body: `r${runs.body}`, top: runs.top };
  const lastEnd = finished.findLast(([from]) => from < top)?.[1] ?? base;
  return { body: `b${encodeBits(base, finished, top)}`, top: Math.min(top, lastEnd) };
}

export function decodeRanges(base: number, encoding: 'r' | 'b', body: string): Range[] | undefined {
  return encoding === 'r' ? decodeRuns(base, new DigitReader(body)) : decodeBits(base, digitsOf(body));
}

function digitsOf(text: string): number[] {
  return Array.from(text, (digit) => DIGITS.indexOf(digit));
}

function encodeRuns(base: number, finished: readonly Range[], room: number): { body: string; top: number } {
  let body = '';
  let top = base;
  for (const [from, to] of finished) {
    const pair = encodeNumber(from - top) + encodeNumber(to - from);
    if (body.length + pair.length > room) break;
    body += pair;
    top = to;
  }
  return { body, top };
}

function decodeRuns(base: number, reader: DigitReader): Range[] | undefined {
  const ranges: Range[] = [];
  for (let to = base; !reader.done;) {
    const from = to + reader.number();
    to = from + reader.number();
    if (!Number.isSafeInteger(to)) return undefined;
    if (from < to) ranges.push([from, to]);
  }
  return ranges;
}

function encodeBits(base: number, finished: readonly Range[], top: number): string {
  const digits = new Uint8Array(Math.ceil((top - base) / 6));
  for (const [from, to] of finished) {
    for (let bit = from - base; bit < Math.min(to, top) - base; bit++) digits[Math.floor(bit / 6)] |= 1 << (bit % 6);
  }
  return Array.from(digits, (digit) => DIGITS[digit]).join('');
}

function decodeBits(base: number, digits: readonly number[]): Range[] {
  const finished: [number, number][] = [];
  for (let bit = 0; bit < 6 * digits.length; bit++) {
    if ((digits[Math.floor(bit / 6)] & (1 << (bit % 6))) === 0) continue;
    const last = finished.at(-1);
    if (last?.[1] === base + bit) last[1]++;
    else finished.push([base + bit, base + bit + 1]);
  }
  return finished;
}
