/** Version 2 of the gap map, which also lists the parked keys. docs/formats.md is its specification. */
import {
  checksum,
  decodeGapMap,
  decodeRanges,
  DIGITS,
  digitsOf,
  encodeGapMap,
  encodeNumber,
  encodeRanges,
  LONGEST_BYTES,
  withChecksum,
  type Range,
} from './gap-map.js';

const FORM = /^(kl2:(\d{1,16}):([0-9a-f]{8}):(\d{1,11}):([\w-]+):(\d{1,16}):([rb])([\w-]*)):([0-9a-f]{8})$/;
/** All but the keys and the body, with the longest numbers. */
const FRAME_BYTES = 'kl2::::::r:'.length + 16 + 8 + 11 + 16 + 8;
/** What that adds to the frame of version 1. */
const ADDED_FRAME_BYTES = 39;
const HASH_DIGITS = 8;
/** A hash, 2^25 offsets from the key before, 1,023 attempts, and a first failure a year after the earliest. */
const KEY_BYTES = HASH_DIGITS + 5 + 2 + 5;
const MOST_ATTEMPTS = 1023;
/** The rest is kept for the keys that run. */
const PARKED_SHARE = 0.75;

/** How a key's first unfinished record has fared. */
export interface CarriedFailure {
  attempts: number;
  /** When it first failed, by the wall clock. */
  sinceMs: number;
}

export interface ParkedEntry {
  hash: number;
  /** The key's records have finished below this offset, and none has from it on. */
  offset: number;
  failure?: CarriedFailure;
}

/** What a commit says. Of keys that are not parked, all has finished below `position`, and what `finished` lists. */
export interface Progress {
  position: number;
  finished: readonly Range[];
  parked: readonly ParkedEntry[];
}

/** How much of a map so many parked keys take from the others. */
export function parkedBytes(keys: number): number {
  return keys === 0 ? 0 : ADDED_FRAME_BYTES + keys * KEY_BYTES;
}

export function mostParkedKeys(limitBytes: number): number {
  return Math.max(0, Math.floor((PARKED_SHARE * limitBytes - FRAME_BYTES) / KEY_BYTES));
}

/**
 * `base` is the lowest of the position and the keys' offsets, and `ordering` is what made the hashes. What does not fit
 * is cut from the top, so that each key replays only from some record on, and skips none after that.
 */
export function encodeProgress(base: number, progress: Progress, ordering: string, limitBytes: number): string {
  let { position, finished } = progress;
  if (progress.parked.length === 0) return encodeGapMap(base, finished, limitBytes);
  const parked = progress.parked.toSorted((a, b) => a.offset - b.offset);
  const seconds = parked.flatMap(({ failure }) => (failure ? secondsOf(failure) : []));
  const since = seconds.length > 0 ? Math.min(...seconds) : 0;

  let room = limitBytes - FRAME_BYTES;
  let kept = 0;
  for (const text of encodeKeys(base, since, parked)) {
    if (text.length > room) break;
    room -= text.length;
    kept++;
  }
  if (kept < parked.length) {
    position = Math.min(position, parked[kept].offset);
    finished = [];
  }
  if (kept === 0) return '';
  const { body, top } = encodeRanges(position, finished, room);
  // The leader epoch vouches for nothing above the top.
  const listed = parked.slice(0, kept).map((key) => (key.offset > top ? { hash: key.hash, offset: top } : key));
  const keys = encodeKeys(base, since, listed).join('');
  return withChecksum(`kl2:${base}:${checksum(ordering)}:${since}:${keys}:${position}:${body}`);
}

/** Reads either version, or says why the metadata cannot be used. With no `ordering`, it takes any. */
export function decodeProgress(base: number, metadata: string, ordering?: string): Progress | { ignored: string } {
  if (!metadata.startsWith('kl2:')) {
    const finished = decodeGapMap(base, metadata);
    return Array.isArray(finished) ? { position: base, finished, parked: [] } : finished;
  }
  const damaged = { ignored: 'it is damaged' };
  const match = metadata.length <= LONGEST_BYTES ? FORM.exec(metadata) : null;
  if (!match) return damaged;
  const [, text, writtenFor, madeBy, since, keys, writtenPosition, encoding, body, sum] = match;
  if (checksum(text) !== sum) return damaged;
  if (Number(writtenFor) !== base) return { ignored: `it was written for offset ${writtenFor}` };
  if (ordering !== undefined && madeBy !== checksum(ordering))
    return { ignored: 'its keys were parked under another ordering' };
  const position = Number(writtenPosition);
  const finished = decodeRanges(position, encoding, body);
  const parked = decodeKeys(base, Number(since), digitsOf(keys));
  if (!finished || !parked || position < base || !Number.isSafeInteger(position)) return damaged;
  const top = topOf({ position, finished });
  const distinct = new Set(parked.map(({ hash }) => hash)).size === parked.length;
  return distinct && parked.every(({ offset }) => offset <= top) ? { position, finished, parked } : damaged;
}

/** Nothing has finished from this offset on. */
export function topOf({ position, finished }: Omit<Progress, 'parked'>): number {
  return finished.at(-1)?.[1] ?? position;
}

/** Rounded up, so that nothing is given up early. */
function secondsOf({ sinceMs }: CarriedFailure): number {
  return Math.max(0, Math.ceil(sinceMs / 1000));
}

function encodeKeys(base: number, since: number, keys: readonly ParkedEntry[]): string[] {
  return keys.map(({ hash, offset, failure }, i) => {
    const digits = Array.from({ length: HASH_DIGITS }, (_, place) => DIGITS[Math.floor(hash / 64 ** place) % 64]);
    const fate = failure ? [1 + secondsOf(failure) - since, Math.min(failure.attempts, MOST_ATTEMPTS)] : [0];
    return digits.join('') + [offset - (keys[i - 1]?.offset ?? base), ...fate].map(encodeNumber).join('');
  });
}

function decodeKeys(base: number, since: number, digits: readonly number[]): ParkedEntry[] | undefined {
  let at = 0;
  /** NaN when the digits run out. */
  const number = (): number => {
    let value = 0;
    for (let weight = 1; at < digits.length; weight *= 32) {
      value += (digits[at] % 32) * weight;
      if (digits[at++] < 32) return value;
    }
    return NaN;
  };
  const keys: ParkedEntry[] = [];
  for (let offset = base; at < digits.length;) {
    const hash = digits.slice(at, (at += HASH_DIGITS)).reduceRight((sum, digit) => 64 * sum + digit, 0);
    offset += number();
    const failedAt = number();
    const attempts = failedAt > 0 ? number() : 0;
    if (![offset, failedAt, attempts].every(Number.isSafeInteger) || attempts > MOST_ATTEMPTS) return undefined;
    const failure = { attempts, sinceMs: 1000 * (since + failedAt - 1) };
    keys.push(failedAt > 0 ? { hash, offset, failure } : { hash, offset });
  }
  return keys;
}
