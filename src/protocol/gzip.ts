import { gzipSync } from 'node:zlib';
import { decodeHeaders } from './headers.js';
import type { OutgoingRecord } from './messages.js';

/** Node's zlib and librdkafka's need not pack alike. */
const MARGIN = 0.99;

/** Whether gzip brings a record within a limit, of which `framingBytes` go to what is around it. Below `fromBytes` it is not used. */
export function fitsGzipped(
  record: OutgoingRecord,
  mostBytes: number,
  framingBytes: number,
  fromBytes: number,
): boolean {
  const content = Buffer.concat([record.key, record.value, record.headerBlock].filter((part) => part !== null));
  // librdkafka does not count the headers' lengths.
  if (content.length - 8 * decodeHeaders(Buffer.from(record.headerBlock)).length < fromBytes) return false;
  try {
    // It stops at the limit, so a record that is far too large costs no more than one that fits.
    gzipSync(content, { maxOutputLength: Math.floor(MARGIN * mostBytes) - framingBytes });
    return true;
  } catch {
    return false;
  }
}
