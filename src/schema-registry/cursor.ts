import { Malformed } from './schema.js';

/** Nulls and empty records take no bytes, so the record's size does not bound how many an array claims. */
const MOST_EMPTY_ITEMS = 1_000_000;

/** Reads Avro's encodings from a buffer. It cannot move backwards or past the end. */
export class Cursor {
  readonly bytes: Buffer;
  #at = 0;
  #emptyItems = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  get left(): number {
    return this.bytes.length - this.#at;
  }

  /** Returns where it was. */
  skip(length: number): number {
    if (length < 0) throw new Malformed('it holds a negative length');
    if (length > this.left) throw new Malformed('it ends too soon');
    return (this.#at += length) - length;
  }

  byte(): number {
    return this.bytes[this.skip(1)];
  }

  copy(length: number): Buffer {
    return Buffer.from(this.bytes.subarray(this.skip(length), this.#at));
  }

  text(): string {
    return this.bytes.toString('utf8', this.skip(this.varint()), this.#at);
  }

  /** A zig-zag varint of up to 64 bits. It is rounded beyond 2^52, which no valid length or index reaches. */
  varint(): number {
    let value = 0;
    for (let count = 1, scale = 1; ; count++, scale *= 128) {
      const byte = this.byte();
      if (count === 10 && byte > 1) throw new Malformed('it holds a number of more than 64 bits');
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value % 2 ? -(value + 1) / 2 : value / 2;
    }
  }

  int(): number {
    const value = this.varint();
    if (value !== (value | 0)) throw new Malformed('an int has more than 32 bits');
    return value | 0;
  }

  long(): bigint {
    const start = this.#at;
    const rounded = this.varint();
    if (Math.abs(rounded) < 2 ** 52) return BigInt(rounded);
    let value = 0n;
    for (let at = this.#at - 1; at >= start; at--) value = (value << 7n) | BigInt(this.bytes[at] & 0x7f);
    return (value >> 1n) ^ -(value & 1n);
  }

  /** The items of an array or a map. */
  blocks(readItem: () => void): void {
    for (let count = this.varint(); count !== 0; count = this.varint()) {
      // A negative count is followed by the block's size.
      if (count < 0) this.varint();
      for (let item = Math.abs(count); item > 0; item--) {
        const start = this.#at;
        readItem();
        if (this.#at === start && ++this.#emptyItems > MOST_EMPTY_ITEMS) {
          throw new Malformed(`it claims over ${MOST_EMPTY_ITEMS} items that take no bytes`);
        }
      }
    }
  }
}
