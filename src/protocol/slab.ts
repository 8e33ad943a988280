/**
 * A slab carries many records to a thread in one transferred buffer: a count and their route, one entry for each
 * record, then the records. The addon packs it (native/dequeue.cc, native/record-store.h); all of it is little-endian.
 */

// The global is a getter, which costs a call for each record.
import { Buffer } from 'node:buffer';

/** What `subarray` calls. `Buffer.from` would first ask the engine what kind of thing it was given. */
const View = Reflect.get(Buffer, Symbol.species) as new (buffer: ArrayBuffer, start: number, length: number) => Buffer;

/** The words of an entry. The first is the record's id when it is given to the addon, and its position afterwards. */
export const ENTRY_RECORD = 0;
export const ENTRY_TICKET = 1;
/** The ticket that must finish first, or NONE. */
export const ENTRY_AFTER = 2;
/** In a batch, whose entries share one ticket and wait for none, that word holds the record's lane. */
export const ENTRY_LANE = 2;
export const ENTRY_ATTEMPT = 3;
export const ENTRY_ASSIGNMENT = 4;
export const ENTRY_WORDS = 5;

export const NONE = -1;

export const KEY_WORD = 4;
export const VALUE_WORD = 5;
export const HEADERS_WORD = 6;
export const RECORD_HEAD_BYTES = 32;

/** Reads records by their byte position, and builds nothing until it is asked. */
export class Slab {
  readonly words: Int32Array;
  readonly #numbers: Float64Array;
  readonly #buffer: ArrayBuffer;

  constructor(buffer: ArrayBuffer) {
    this.#buffer = buffer;
    this.words = new Int32Array(buffer);
    this.#numbers = new Float64Array(buffer);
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
    new Uint8Array(slab.#buffer).set(body, RECORD_HEAD_BYTES);
    return slab;
  }

  /** The addon leaves this word to us. */
  static address(buffer: ArrayBuffer, route: number): ArrayBuffer {
    if (route > 0) new Int32Array(buffer)[1] = route;
    return buffer;
  }

  get route(): number {
    return this.words[1];
  }

  get count(): number {
    return this.words[0];
  }

  /** Where an entry starts in `words`. */
  entry(index: number): number {
    return 2 + index * ENTRY_WORDS;
  }

  offset(at: number): number {
    return this.#numbers[at >> 3];
  }

  timestamp(at: number): number {
    return this.#numbers[(at >> 3) + 1];
  }

  key(at: number): Buffer | null {
    return this.#bytes(at + RECORD_HEAD_BYTES, this.words[(at >> 2) + KEY_WORD]);
  }

  value(at: number): Buffer | null {
    return this.#bytes(this.#valueAt(at), this.words[(at >> 2) + VALUE_WORD]);
  }

  headerBlock(at: number): Buffer {
    const start = this.#valueAt(at) + Math.max(0, this.words[(at >> 2) + VALUE_WORD]);
    return Buffer.from(this.#buffer, start, this.words[(at >> 2) + HEADERS_WORD]);
  }

  #valueAt(at: number): number {
    return at + RECORD_HEAD_BYTES + Math.max(0, this.words[(at >> 2) + KEY_WORD]);
  }

  #bytes(start: number, length: number): Buffer | null {
    return length < 0 ? null : new View(this.#buffer, start, length);
  }
}
