import { countOf, type Range, type Tally } from './job.js';

export const KEY_BYTES = 8;
/** Every key ends in this byte, and so does every value. */
export const LAST_BYTE = '}'.charCodeAt(0);

export interface Content {
  key: Buffer;
  value: Buffer;
  /** The value of the one header that the handler reads, on a row that has headers. */
  header?: Buffer;
}

/** A hash of a record's place. It is not linear, so that one record twice does not make up for another's absence. */
export function placeHash(partition: number, offset: number): number {
  const mixed = Math.imul(offset + 1 + Math.imul(partition, 0x3c6ef372), 0x9e3779b1);
  return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
}

export function addRecord(checksum: number, partition: number, offset: number, key: Buffer, value: Buffer): number {
  const read = key.length + key[key.length - 1] + value.length + value[value.length - 1];
  return (checksum + placeHash(partition, offset) + read) | 0;
}

export function addHeader(checksum: number, header: Buffer | undefined): number {
  return header ? (checksum + header.length + header[header.length - 1]) | 0 : checksum;
}

/** Throws unless the threads together handled each record of the ranges once. */
export function checkHandled(
  tallies: readonly Pick<Tally, 'count' | 'checksum'>[],
  ranges: readonly Range[],
  contentAt: (partition: number, offset: number) => Content,
): void {
  const count = tallies.reduce((sum, tally) => sum + tally.count, 0);
  if (count !== countOf(ranges)) throw new Error(`it handled ${count} records of ${countOf(ranges)}`);
  let expected = 0;
  ranges.forEach(({ from, to }, partition) => {
    for (let offset = from; offset < to; offset++) {
      const { key, value, header } = contentAt(partition, offset);
      expected = addHeader(addRecord(expected, partition, offset, key, value), header);
    }
  });
  if (tallies.reduce((sum, tally) => (sum + tally.checksum) | 0, 0) !== expected) {
    throw new Error(`it handled ${count} records, but not the right ones: the checksum differs`);
  }
}
