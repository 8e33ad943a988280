/** Records on their way to Kafka, packed so that they cross a thread and enter the addon together. native/produce.cc reads this layout. */
import type { HeaderValue } from './headers.js';

/** A record begins with its timestamp as a double, and these int32 words. Its key, value and headers follow, padded to 8 bytes. */
export const [TOPIC, PARTITION, KEY_BYTES, VALUE_BYTES, HEADER_BYTES, TOTAL_BYTES] = [2, 3, 4, 5, 6, 7];
export const HEAD_BYTES = 32;
/** As a topic, a partition or a length. */
const NONE = -1;
/** A record's number is its slab's times this, plus its place there. */
export const SLAB_RECORDS = 1024;
const SLAB_BYTES = 256 * 1024;
/** UTF-8 takes no more for one of a string's units. */
const MOST_UNIT_BYTES = 3;

export interface OutgoingRecord {
  topic: string;
  key: Uint8Array | null;
  value: Uint8Array | null;
  headerBlock: Uint8Array;
  partition?: number;
  timestamp?: number;
}

/** Its text is not encoded yet, and its bytes are still the caller's. */
export interface Sendable extends Omit<OutgoingRecord, 'key' | 'value'> {
  key: HeaderValue;
  value: HeaderValue;
}

export interface OutgoingSlab {
  topics: string[];
  bytes: Uint8Array;
  count: number;
  /** What its largest record takes of the bytes. */
  largest: number;
  /** Its records may wait for others, for `linger.ms`. */
  patient?: boolean;
}

/** Memory for packed records. It begins at a multiple of 8. */
export class RecordSpace {
  readonly bytes: Buffer;
  readonly words: Int32Array;
  readonly #doubles: Float64Array;

  constructor(memory: ArrayBufferLike) {
    this.bytes = Buffer.from(memory);
    this.words = new Int32Array(memory);
    this.#doubles = new Float64Array(memory);
  }

  /** Returns how many bytes it takes, which is at most its `packedBytes`. `topic` is a place in some list. */
  put({ partition = NONE, timestamp = 0, key, value, headerBlock }: Sendable, topic: number, at: number): number {
    const { words } = this;
    const head = at >>> 2;
    this.#doubles[at >>> 3] = Math.max(0, timestamp);
    words[head + TOPIC] = topic;
    words[head + PARTITION] = partition;
    let end = at + HEAD_BYTES;
    end += Math.max(0, (words[head + KEY_BYTES] = this.#put(key, end)));
    end += Math.max(0, (words[head + VALUE_BYTES] = this.#put(value, end)));
    end += words[head + HEADER_BYTES] = headerBlock.length && this.#put(headerBlock, end);
    return (words[head + TOTAL_BYTES] = (end - at + 7) & ~7);
  }

  #put(part: HeaderValue, at: number): number {
    if (part === null) return NONE;
    if (typeof part === 'string') return this.bytes.write(part, at);
    this.bytes.set(part, at);
    return part.length;
  }
}

/** At most. */
export function packedBytes({ key, value, headerBlock }: Sendable): number {
  return (HEAD_BYTES + mostBytesOf(key) + mostBytesOf(value) + headerBlock.length + 7) & ~7;
}

/** Copies records into a slab. */
export class SlabWriter {
  count = 0;
  /** Where the next record begins. */
  length = 0;

  #topics: string[] = [];
  #largest = 0;
  #space = new RecordSpace(new ArrayBuffer(0));

  get full(): boolean {
    return this.count >= SLAB_RECORDS || this.length >= SLAB_BYTES;
  }

  /** Returns how many bytes it takes. */
  add(record: Sendable): number {
    this.#reserve(packedBytes(record));
    const total = this.#space.put(record, this.#indexOf(record.topic), this.length);
    this.#count(total);
    return total;
  }

  /** Takes packed records, whose topics are in `topics`, from `at` on and until it is full. Returns where it has stopped. */
  addPacked(packed: Buffer, at: number, topics: readonly string[]): number {
    let end = at;
    for (let left = SLAB_RECORDS - this.count; left > 0 && end < packed.length && end - at < SLAB_BYTES; left--)
      end += packed.readInt32LE(end + 4 * TOTAL_BYTES);
    this.#reserve(end - at);
    const { bytes, words } = this.#space;
    for (const stop = this.length + packed.copy(bytes, this.length, at, end); this.length < stop;) {
      const head = this.length >>> 2;
      words[head + TOPIC] = this.#indexOf(topics[words[head + TOPIC]]);
      this.#count(words[head + TOTAL_BYTES]);
    }
    return end;
  }

  /** Gives what was added, and begins the next slab. */
  take(): OutgoingSlab {
    const bytes = new Uint8Array(this.#space.bytes.subarray(0, this.length));
    const slab = { topics: this.#topics, bytes, count: this.count, largest: this.#largest };
    this.#topics = [];
    this.count = this.length = this.#largest = 0;
    if (this.#space.bytes.length > 2 * SLAB_BYTES) this.#resize(0);
    return slab;
  }

  #indexOf(topic: string): number {
    const index = this.#topics.indexOf(topic);
    return index < 0 ? this.#topics.push(topic) - 1 : index;
  }

  #count(total: number): void {
    this.#largest = Math.max(this.#largest, total);
    this.length += total;
    this.count++;
  }

  #reserve(bytes: number): void {
    const most = this.length + bytes;
    if (most > this.#space.bytes.length) this.#resize(Math.max(most, Math.min(2 * most, 2 * SLAB_BYTES)));
  }

  #resize(length: number): void {
    const space = new RecordSpace(new ArrayBuffer(length));
    space.bytes.set(this.#space.bytes.subarray(0, this.length));
    this.#space = space;
  }
}

function mostBytesOf(part: HeaderValue): number {
  if (typeof part !== 'string') return part?.length ?? 0;
  return part.length < SLAB_BYTES ? MOST_UNIT_BYTES * part.length : Buffer.byteLength(part);
}

/** Views of its records. One that was struck out has no topic. */
export function recordsOf({ topics, bytes }: OutgoingSlab): (OutgoingRecord & { strikeOut(): void })[] {
  const words = new Int32Array(bytes.buffer);
  const records = [];
  for (let head = 0; head < words.length; head += words[head + TOTAL_BYTES] >>> 2) {
    let at = 4 * head + HEAD_BYTES;
    const [key, value, headerBlock] = [KEY_BYTES, VALUE_BYTES, HEADER_BYTES].map((field) =>
      words[head + field] === NONE ? null : bytes.subarray(at, (at += words[head + field])),
    );
    const strikeOut = (): void => void (words[head + TOPIC] = NONE);
    const topic = topics[words[head + TOPIC]] ?? '';
    records.push({ topic, key, value, headerBlock: headerBlock ?? new Uint8Array(), strikeOut });
  }
  return records;
}

/** That of each record. */
export function topicsOf({ topics, bytes }: OutgoingSlab): string[] {
  const words = new Int32Array(bytes.buffer);
  const each = [];
  for (let head = 0; head < words.length; head += words[head + TOTAL_BYTES] >>> 2)
    each.push(topics[words[head + TOPIC]]);
  return each;
}
