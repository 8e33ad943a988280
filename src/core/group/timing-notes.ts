/** What a commit says of its route's delay and shared limit. docs/maintaining/formats.md is the specification. */
import { encodeNumber, type DigitReader } from './map-digits.js';

/** With their tags, and with offsets up to 2^35 beyond the base. */
export const DELAY_NOTE_BYTES = ':d'.length + 8 + 7 + 9 + 4;
export const RATE_NOTE_BYTES = ':t'.length + 4 + 4 + 1;
export const BEATS = 32;
const MILLION = 1e6;

/** Every record below an offset was in the log at this time, by the wall clock. */
export interface Sighting {
  below: number;
  atMs: number;
  /** A record of a later leader may have taken another's offset since. */
  leaderEpoch: number;
}

export interface DelayNote {
  delayMs: number;
  /** It stands in for timestamps that are missing or in the future. */
  sighting?: Sighting;
}

/** The parts of its group's limit that a partition has, and could use. */
export interface RateNote {
  holds: number;
  wants: number;
  /** It changes for as long as its owner follows the others' notes. */
  beat: number;
}

export function encodeDelay(base: number, { delayMs, sighting }: DelayNote): string {
  const seen =
    sighting && sighting.below > base ? [sighting.below - base, sighting.atMs, sighting.leaderEpoch + 1] : [];
  return [delayMs, ...seen].map((value) => encodeNumber(Math.ceil(value))).join('');
}

export function decodeDelay(base: number, reader: DigitReader): DelayNote | undefined {
  const [delayMs, below, atMs] = [reader.number(), base + reader.number(), reader.number()];
  const sighting = { below, atMs, leaderEpoch: reader.number() - 1 };
  if (!Number.isSafeInteger(delayMs)) return undefined;
  return Object.values(sighting).every(Number.isSafeInteger) ? { delayMs, sighting } : { delayMs };
}

export function encodeRate({ holds, wants, beat }: RateNote): string {
  return [Math.floor(MILLION * holds), Math.ceil(MILLION * wants), beat].map(encodeNumber).join('');
}

export function decodeRate(reader: DigitReader): RateNote | undefined {
  const [holds, wants, beat] = [reader.number() / MILLION, reader.number() / MILLION, reader.number()];
  return holds <= 1 && wants <= 1 && beat < BEATS ? { holds, wants, beat } : undefined;
}
