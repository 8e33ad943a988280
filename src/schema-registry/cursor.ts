import { Malformed } from './schema.js';

/** A place in a buffer, which cannot move backwards or past the end. */
export class Cursor {
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get left(): number {
    return this.#bytes.length - this.#at;
  }

  rest(): Buffer {
    return this.#bytes.subarray(this.#at);
  }

  skip(length: number): void {
    if (length < 0) throw new Malformed('it holds a negative length');
    if (length > this.left) throw new Malformed('it ends too soon');
    this.#at += length;
  }

  byte(): number {
    this.skip(1);
    return this.#bytes[this.#at - 1];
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
}
