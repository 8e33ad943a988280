/** The gap map's stored form, in version 1. docs/formats.md is its specification; every version must stay readable. */
import { crc32 } from 'node:zlib';

/** Offsets that have finished: from the first up to, but not including, the second. Ascending and disjoint. */
export type Range = readonly [from: number, to: number];

/** The default of the broker's offset.metadata.max.bytes. */
export const DEFAULT_METADATA_BYTES = 4096;

export const DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_';
const FORM = /^(kl1:([0-9]{1,16}):([rb])([\w-]+)):([0-9a-f]{8})$/;
/** All but the body, with the longest base. */
const FRAME_BYTES = 'kl1::r:'.length + 16 + 8;
/** With its colon. */
const CHECKSUM_BYTES = 9;
/** Kafka's protocol cannot carry a longer string. */
export const LONGEST_BYTES = 32_767;

/** The empty string when nothing has finished. What does not fit in `limitBytes` is cut from the top. */
export function encodeGapMap(base: number, finished: readonly Range[], limitBytes: number): string {
  const { body } = encodeRanges(base, finished, limitBytes - FRAME_BYTES);
  return body.length > 1 ? withChecksum(`kl1:${base}:${body}`) : '';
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

export function decodeRanges(base: number, encoding: string, body: string): Range[] | undefined {
  return encoding === 'r' ? decodeRuns(base, digitsOf(body)) : decodeBits(base, digitsOf(body));
}

/** The same map, of either version, at a length of `bytes` or one less, to learn whether the broker takes that much. */
export function padGapMap(base: number, metadata: string, bytes: number): string {
  const unpadded = metadata === '' ? `kl1:${base}:b` : metadata.slice(0, -CHECKSUM_BYTES);
  // Two zeros are twelve unfinished offsets as bits, and nothing as runs.
  return withChecksum(unpadded + 'AA'.repeat(Math.max(0, bytes - unpadded.length - CHECKSUM_BYTES) >> 1));
}

/** The finished ranges, or why the metadata cannot be used. */
export function decodeGapMap(base: number, metadata: string): Range[] | { ignored: string } {
  if (metadata === '') return [];
  const version = /^kl([0-9]{1,4}):/.exec(metadata)?.[1];
  if (version === undefined) return { ignored: 'another client wrote it' };
  if (version !== '1') return { ignored: `it has format version ${version}, which this release cannot read` };
  const match = metadata.length <= LONGEST_BYTES ? FORM.exec(metadata) : null;
  if (!match || checksum(match[1]) !== match[5]) return { ignored: 'it is damaged' };
  if (Number(match[2]) !== base) return { ignored: `it was written for offset ${match[2]}` };
  return decodeRanges(base, match[3], match[4]) ?? { ignored: 'it is damaged' };
}

/** A map of up to this many offsets always fits. */
export function widestGapMap(limitBytes: number): number {
  return 6 * (limitBytes - FRAME_BYTES);
}

/** So does one of up to this many gaps, wherever they lie in `width` offsets. */
export function mostGaps(limitBytes: number, width: number): number {
  // A run of n costs at most 1 + log32(n) digits, and the sum is greatest when all runs are equal.
  const room = limitBytes - FRAME_BYTES;
  const digitsPerRun = 1 + Math.log2(Math.max(1, width / (room / 12))) / 5;
  return Math.floor(room / (2 * digitsPerRun));
}

export function withChecksum(text: string): string {
  return `${text}:${checksum(text)}`;
}

export function digitsOf(text: string): number[] {
  return Array.from(text, (digit) => DIGITS.indexOf(digit));
}

export function checksum(text: string): string {
  return crc32(text).toString(16).padStart(8, '0');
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

export function encodeNumber(value: number): string {
  return value < 32 ? DIGITS[value] : DIGITS[32 + (value % 32)] + encodeNumber(Math.floor(value / 32));
}

function decodeRuns(base: number, digits: readonly number[]): Range[] | undefined {
  const edges: number[] = [];
  let edge = base;
  let weight = 1;
  for (const digit of digits) {
    edge += (digit % 32) * weight;
    weight = digit < 32 ? 1 : weight * 32;
    if (digit < 32) edges.push(edge);
  }
  if (weight !== 1 || edges.length % 2 === 1 || !Number.isSafeInteger(edge)) return undefined;
  const ranges = Array.from({ length: edges.length / 2 }, (_, i): Range => [edges[2 * i], edges[2 * i + 1]]);
  return ranges.filter(([from, to]) => from < to);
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
