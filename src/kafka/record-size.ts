import { gzipSync } from 'node:zlib';
import type { OutgoingRecord } from '../protocol/messages.js';

/** At most what a request, a batch and a record add to the names and bytes in them. */
const FRAME_BYTES = 128;
/** Node's zlib and librdkafka's need not pack alike. */
const GZIP_MARGIN = 0.99;

/** librdkafka has two names for it. */
export function codecOf(properties: Record<string, string | undefined>): string | undefined {
  return (properties['compression.type'] ?? properties['compression.codec'])?.toLowerCase();
}

/** Of a request that holds only this record, uncompressed. It errs on the high side. */
export function requestBytes(record: OutgoingRecord, properties: Record<string, string | undefined>): number {
  const { topic, key, value, headerBlock } = record;
  const names = topic.length + Buffer.byteLength(properties['client.id'] ?? 'rdkafka');
  return FRAME_BYTES + names + (key?.length ?? 0) + (value?.length ?? 0) + headerBlock.length;
}

/** Whether its request is within this limit once compressed. Only gzip can be tried here: other codecs are left to the broker. */
export function fits(record: OutgoingRecord, mostBytes: number, properties: Record<string, string>): boolean {
  const bytes = requestBytes(record, properties);
  if (bytes <= mostBytes) return true;
  const codec = codecOf(properties);
  if (codec !== 'gzip') return codec !== 'none';
  const content = Buffer.concat([record.key, record.value, record.headerBlock].filter((part) => part !== null));
  try {
    // It stops at the limit, so a record that is far too large costs no more than one that fits.
    gzipSync(content, { maxOutputLength: Math.floor(GZIP_MARGIN * mostBytes) - (bytes - content.length) });
    return true;
  } catch {
    return false;
  }
}
