/**
 * A slab carries many records to a thread in one transferred buffer: a head, one entry for each
 * record, then the records. The addon packs it (native/dequeue.cc, native/record-store.h); all of it is little-endian.
 */

// The global is a getter, which costs a call for each record.
import { Buffer } from 'node:buffer';

/** What `subarray` calls. `Buffer.from` would first ask the engine what kind of thing it was given. */
const View = Reflect.get(Buffer, Symbol.species) as {
  new (buffer: ArrayBuffer, start: number, length: number): Buffer;
  new (length: number): Buffer;
};
/** Up to this length, a loop copies faster than a call, and V8 keeps the bytes in its own heap. */
const SHORT_BYTES = 64;

/** The words of an entry. The first is the record's id when it is given to the addon, and its position afterwards. */
export const ENTRY_RECORD = 0;
/** The ticket that must finish first, or NONE. */
export const ENTRY_AFTER = 1;
/** In a batch, whose entries share one ticket and wait for none, that word holds the record's lane. */
export const ENTRY_LANE = 1;
export const ENTRY_TICKET = 2;
export const ENTRY_ATTEMPT = 3;
export const ENTRY_ASSIGNMENT = 4;
export const ENTRY_WORDS = 5;

export const NONE = -1;

/** What the records of a run have in common, so that their entries can be short. Each is at its first attempt. */
export interface RunHead {
  entryWords: number;
  ticket: number;
  assignmentId: number;
  /** Its place in the call table's `runTimesMs`. */
  slot: number;
  /** The run that must end first, or NONE. */
  after: number;
}

/** The count of entries, the route, and a RunHead or zeros. */
const HEAD_WORDS = 7;

const KEY_WORD = 4;
const VALUE_WORD = 5;
const HEADERS_WORD = 6;
const RECORD_HEAD_BYTES = 32;

/** Reads records by their byte position, and builds nothing until it is asked. */
export class Slab {
  readonly words: Int32Array;
  readonly #numbers: Float64Array;
  readonly #bytes: Uint8Array;
  readonly #buffer: ArrayBuffer;

  constructor(buffer: ArrayBuffer) {
    this.#buffer = buffer;
    this.words = new Int32Array(buffer);
    this.#numbers = new Float64Array(buffer);
    this.#bytes = new Uint8Array(buffer);
  }

  /** A slab of one record, at position 0. */
  static of(
    offset: number,
    timestamp: number,
    key: Uint8Array | null,
    value: Uint8Array | null,
    headers: Buffer,
  ): Slab {
    const body = Buffer.concat([key, value, headers].filter((part) => part !== null));
    const slab = new Slab(new ArrayBuffer(8 * Math.ceil((RECORD_HEAD_BYTES + body.length) / 8)));
    slab.#numbers.set([offset, timestamp]);
    slab.words.set([key?.length ?? -1, value?.length ?? -1, headers.length], KEY_WORD);
    slab.#bytes.set(body, RECORD_HEAD_BYTES);
    return slab;
  }

  /** The addon leaves these words to us. */
  static address(buffer: ArrayBuffer, route: number, run?: RunHead): ArrayBuffer {
    if (run) new Int32Array(buffer).set([route, run.entryWords, run.ticket, run.assignmentId, run.slot, run.after], 1);
    else if (route > 0) new Int32Array(buffer)[1] = route;
    return buffer;
  }

  get route(): number {
    return this.words[1];
  }

  get run(): RunHead | undefined {
    const { words } = this;
    if (words[2] === 0) return undefined;
    return { entryWords: words[2], ticket: words[3], assignmentId: words[4], slot: words[5], after: words[6] };
  }

  get count(): number {
    return this.words[0];
  }

  /** Where an entry starts in `words`. */
  entry(index: number): number {
    return HEAD_WORDS + index * (this.words[2] || ENTRY_WORDS);
  }

  ticket(entry: number): number {
    return this.words[this.words[2] === 0 ? entry + ENTRY_TICKET : 3];
  }

  assignmentId(entry: number): number {
    return this.words[this.words[2] === 0 ? entry + ENTRY_ASSIGNMENT : 4];
  }

  attempt(entry: number): number {
    return this.words[2] === 0 ? this.words[entry + ENTRY_ATTEMPT] : 1;
  }

  offset(at: number): number {
    return this.#numbers[at >> 3];
  }

  timestamp(at: number): number {
    return this.#numbers[(at >> 3) + 1];
  }

  /** A copy, since handlers keep keys in caches, where a view would pin the whole slab. */
  key(at: number): Buffer | null {
    const length = this.words[(at >> 2) + KEY_WORD];
    if (length < 0) return null;
    const bytes = this.#bytes;
    const start = at + RECORD_HEAD_BYTES;
    const key = new View(length);
    if (length > SHORT_BYTES) key.set(bytes.subarray(start, start + length));
    else for (let i = 0; i < length; i++) key[i] = bytes[start + i];
    return key;
  }

  value(at: number): Buffer | null {
    const length = this.words[(at >> 2) + VALUE_WORD];
    return length < 0 ? null : new View(this.#buffer, this.#valueAt(at), length);
  }

  hasHeaders(at: number): boolean {
    return this.words[(at >> 2) + HEADERS_WORD] > 0;
  }

  headerBlock(at: number): Buffer {
    return new View(this.#buffer, this.#headersAt(at), this.words[(at >> 2) + HEADERS_WORD]);
  }

  /**
   * Where a record's last header of this name is, or NONE. It allocates nothing, so it can be asked of every record. It
   * finds only a name that is ASCII.
   */
  findHeader(at: number, name: string): number {
    // Apart from the search, so that this much is inlined.
    return this.words[(at >> 2) + HEADERS_WORD] > name.length ? this.#search(at, name) : NONE;
  }

  /** Takes what `findHeader` has found. */
  headerValue(header: number): Buffer | null {
    const length = int32At(this.#bytes, header + 4);
    return length < 0 ? null : new View(this.#buffer, header + 8 + int32At(this.#bytes, header), length);
  }

  #search(at: number, name: string): number {
    const bytes = this.#bytes;
    let found = NONE;
    let next = this.#headersAt(at);
    for (const end = next + this.words[(at >> 2) + HEADERS_WORD]; next < end;) {
      const nameBytes = int32At(bytes, next);
      if (nameBytes === name.length && spells(bytes, next + 8, name)) found = next;
      next += 8 + nameBytes + Math.max(0, int32At(bytes, next + 4));
    }
    return found;
  }

  #headersAt(at: number): number {
    return this.#valueAt(at) + Math.max(0, this.words[(at >> 2) + VALUE_WORD]);
  }

  #valueAt(at: number): number {
    return at + RECORD_HEAD_BYTES + Math.max(0, this.words[(at >> 2) + KEY_WORD]);
  }
}

/** Headers are not aligned. */
function int32At(bytes: Uint8Array, at: number): number {
  return bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
}

function spells(bytes: Uint8Array, start: number, name: string): boolean {
  for (let i = 0; i < name.length; i++) {
    if (bytes[start + i] !== name.charCodeAt(i) || bytes[start + i] > 127) return false;
  }
  return true;
}
