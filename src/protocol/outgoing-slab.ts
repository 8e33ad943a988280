/** Records on their way to Kafka, packed so that they cross a thread and enter the addon together. native/produce.cc reads this layout. */
import type { HeaderValue } from './headers.js';

/** A record begins with its timestamp as a double, and these int32 words. Its key, value and headers follow, padded to 8 bytes. */
const [TOPIC, PARTITION, KEY_BYTES, VALUE_BYTES, HEADER_BYTES, TOTAL_BYTES] = [2, 3, 4, 5, 6, 7];
const HEAD_BYTES = 32;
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

/** Copies records into a slab. */
export class SlabWriter {
  count = 0;
  /** Where the next record begins. */
  length = 0;

  #topics: string[] = [];
  #largest = 0;
  #bytes = Buffer.alloc(0);
  #words = new Int32Array(0);
  #doubles = new Float64Array(0);

  get full(): boolean {
    return this.count >= SLAB_RECORDS || this.length >= SLAB_BYTES;
  }

  /** Returns how many bytes it takes. */
  add({ topic, partition = NONE, timestamp = 0, key, value, headerBlock }: Sendable): number {
    const at = this.length;
    const most = at + HEAD_BYTES + mostBytesOf(key) + mostBytesOf(value) + headerBlock.length + 8;
    if (most > this.#bytes.length) this.#resize(Math.max(most, Math.min(2 * most, 2 * SLAB_BYTES)));
    const words = this.#words;
    const head = at >>> 2;
    const index = this.#topics.lastIndexOf(topic);
    this.#doubles[at >>> 3] = Math.max(0, timestamp);
    words[head + TOPIC] = index < 0 ? this.#topics.push(topic) - 1 : index;
    words[head + PARTITION] = partition;
    let end = at + HEAD_BYTES;
    end += Math.max(0, (words[head + KEY_BYTES] = this.#put(key, end)));
    end += Math.max(0, (words[head + VALUE_BYTES] = this.#put(value, end)));
    end += words[head + HEADER_BYTES] = headerBlock.length && this.#put(headerBlock, end);
    const total = (words[head + TOTAL_BYTES] = (end - at + 7) & ~7);
    this.#largest = Math.max(this.#largest, total);
    this.length += total;
    this.count++;
    return total;
  }

  /** Gives what was added, and begins the next slab. */
  take(): OutgoingSlab {
    const bytes = new Uint8Array(this.#bytes.subarray(0, this.length));
    const slab = { topics: this.#topics, bytes, count: this.count, largest: this.#largest };
    this.#topics = [];
    this.count = this.length = this.#largest = 0;
    if (this.#bytes.length > 2 * SLAB_BYTES) this.#resize(0);
    return slab;
  }

  #put(part: HeaderValue, at: number): number {
    if (part === null) return NONE;
    if (typeof part === 'string') return this.#bytes.write(part, at);
    this.#bytes.set(part, at);
    return part.length;
  }

  #resize(length: number): void {
    const bytes = Buffer.alloc(8 * Math.ceil(length / 8));
    bytes.set(this.#bytes.subarray(0, this.length));
    this.#bytes = bytes;
    this.#words = new Int32Array(bytes.buffer);
    this.#doubles = new Float64Array(bytes.buffer);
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
