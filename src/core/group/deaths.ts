/** What a commit says of owners that did not leave cleanly. docs/maintaining/formats.md is the specification. */
import { encodeNumber, type DigitReader } from './map-digits.js';

/** `waiting`: nothing at all runs, to see whether the process ends all the same. */
const STATES = ['held', 'running', 'waiting'] as const;
const MOST_COUNTED = 1023;
/** After so many deaths with no progress, records run alone. */
export const SEARCH_DEATHS = 2;
/** With its tag, and with offsets up to 2^35 beyond the base. */
export const DEATHS_BYTES = ':u'.length + 1 + 2 + 7 + 2 + 7 + 2;

export interface Suspect {
  offset: number;
  /** How often the process has ended while this record ran alone. */
  crashes: number;
  state: (typeof STATES)[number];
}

export interface Deaths {
  /** Its owner had work, and had not begun to hand it over. */
  open: boolean;
  /** Owners in a row that ended before they got through what the one before had under way. */
  count: number;
  /** What may have been under way lies below this offset. */
  fence: number;
  /** The longest that one of those owners has lasted. */
  lifeMs: number;
  suspect?: Suspect;
  /** Not written: whether the suspect ran when the last owner died. Undefined if that owner left cleanly. */
  suspectRan?: boolean;
}

/** Whether the partition's records are to run alone, to find one that ends the process. */
export function callsForSearch({ count, suspect }: Deaths): boolean {
  return count >= SEARCH_DEATHS || suspect !== undefined;
}

/** What a new owner makes of it. */
export function takenOver(last: Deaths): Deaths | undefined {
  const { open, suspect } = last;
  const suspectRan = open ? suspect?.state === 'running' : undefined;
  // Nothing ran, so something else ends these processes, and may have ended the earlier ones.
  const cleared = open && suspect?.state === 'waiting';
  const crashes = cleared ? 0 : (suspect?.crashes ?? 0) + Number(suspectRan === true);
  const count = last.count + Number(open);
  const kept = suspect && crashes > 0 ? ({ offset: suspect.offset, crashes, state: 'held' } as const) : undefined;
  return count > 0 || kept ? { ...last, count, suspect: kept, suspectRan } : undefined;
}

export function encodeDeaths(base: number, { open, count, fence, lifeMs, suspect }: Deaths): string {
  const named = suspect && suspect.offset >= base ? suspect : undefined;
  const capped = (value: number): number => Math.min(MOST_COUNTED, Math.ceil(value));
  const flags = Number(open) + (named ? 2 * (1 + STATES.indexOf(named.state)) : 0);
  const numbers = [flags, capped(count), Math.max(0, fence - base), capped(lifeMs / 1000)];
  return [...numbers, ...(named ? [named.offset - base, capped(named.crashes)] : [])].map(encodeNumber).join('');
}

export function decodeDeaths(base: number, reader: DigitReader): Deaths | undefined {
  const [flags, count, fence, seconds] = Array.from({ length: 4 }, () => reader.number());
  const state = flags >= 2 ? STATES.at((flags >> 1) - 1) : undefined;
  const [offset, crashes] = state ? [reader.number(), reader.number()] : [0, 0];
  if (![flags, count, fence, seconds, offset, crashes].every(Number.isSafeInteger)) return undefined;
  const suspect = state && { offset: base + offset, crashes, state };
  return { open: flags % 2 === 1, count, fence: base + fence, lifeMs: 1000 * seconds, ...(suspect && { suspect }) };
}
