import { fitsGzipped } from '../protocol/gzip.js';
import type { OutgoingRecord } from '../protocol/messages.js';

/** At most what a request, a batch and a record add to the names and bytes in them. */
const FRAME_BYTES = 128;

/** Unless the user names a codec, only a batch that has a record of this size is compressed. */
const COMPRESS_FROM_BYTES = 16 * 1024;

export function compressFromBytes(properties: Record<string, string | undefined>): number {
  return codecOf(properties) === undefined ? COMPRESS_FROM_BYTES : 0;
}

/** librdkafka has two names for it. */
export function codecOf(properties: Record<string, string | undefined>): string | undefined {
  return (properties['compression.type'] ?? properties['compression.codec'])?.toLowerCase();
}

/** Of a request that holds only this record, uncompressed. It errs on the high side. */
export function requestBytes(record: OutgoingRecord, properties: Record<string, string | undefined>): number {
  const { key, value, headerBlock } = record;
  return framingBytes(record, properties) + (key?.length ?? 0) + (value?.length ?? 0) + headerBlock.length;
}

function framingBytes({ topic }: OutgoingRecord, properties: Record<string, string | undefined>): number {
  return FRAME_BYTES + topic.length + Buffer.byteLength(properties['client.id'] ?? 'rdkafka');
}

/** Whether its request is within this limit once compressed. Only gzip can be tried here: other codecs are left to the broker. */
export function fits(
  record: OutgoingRecord,
  mostBytes: number,
  properties: Record<string, string>,
  fromBytes: number,
): boolean {
  if (requestBytes(record, properties) <= mostBytes) return true;
  const codec = codecOf(properties);
  return codec === 'gzip'
    ? fitsGzipped(record, mostBytes, framingBytes(record, properties), fromBytes)
    : codec !== 'none';
}
