const LARGEST_SMALL = 2n ** 51n;

/** Writes Avro's encodings to a buffer that grows. */
export class Sink {
  #bytes = Buffer.allocUnsafe(128);
  #at = 0;

  get written(): Buffer {
    return this.#bytes.subarray(0, this.#at);
  }

  byte(value: number): void {
    const at = this.#reserve(1);
    this.#bytes[at] = value;
  }

  raw(bytes: Uint8Array): void {
    const at = this.#reserve(bytes.length);
    this.#bytes.set(bytes, at);
  }

  text(text: string): void {
    const length = Buffer.byteLength(text);
    this.varint(length);
    const at = this.#reserve(length);
    this.#bytes.write(text, at);
  }

  float(value: number): void {
    const at = this.#reserve(4);
    this.#bytes.writeFloatLE(value, at);
  }

  double(value: number): void {
    const at = this.#reserve(8);
    this.#bytes.writeDoubleLE(value, at);
  }

  /** A zig-zag varint, which is exact up to 2^52. */
  varint(value: number): void {
    let rest = value < 0 ? -2 * value - 1 : 2 * value;
    for (; rest > 127; rest = Math.floor(rest / 128)) this.byte((rest % 128) + 128);
    this.byte(rest);
  }

  long(value: bigint): void {
    if (value < LARGEST_SMALL && value > -LARGEST_SMALL) return this.varint(Number(value));
    let rest = (value << 1n) ^ (value >> 63n);
    for (; rest > 127n; rest >>= 7n) this.byte(Number(rest & 127n) + 128);
    this.byte(Number(rest));
  }

  /** Returns where to write. It may replace the buffer, so call it first. */
  #reserve(length: number): number {
    if (this.#at + length > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(2 * this.#bytes.length + length);
      larger.set(this.written);
      this.#bytes = larger;
    }
    return (this.#at += length) - length;
  }
}
