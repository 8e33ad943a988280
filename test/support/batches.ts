// Record batches as Kafka's protocol guide lays them out, and a log of them that a proxy serves in a real broker's place.
import { crc32 } from 'node:zlib';
import { onTestFinished } from 'vitest';
import { Admin } from '../../src/kafka/admin.js';
import { dequeueFrom } from '../../src/kafka/answers.js';
import { READER_PROPERTIES, unpack } from '../../src/kafka/log-reader.js';
import { createRecordColumns } from '../../src/protocol/record-columns.js';
import { API, kafkaProxy } from './proxy.js';

export const CODECS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];
/** Where the fields of a batch begin. */
export const AT = {
  length: 8,
  epoch: 12,
  format: 16,
  checksum: 17,
  attributes: 21,
  lastDelta: 23,
  count: 57,
  records: 61,
};

/** In a response to Fetch, version 16, that has one partition. */
const [END_AT, ABORTED_AT] = [43, 67];

function unsigned(number) {
  const bytes = [];
  for (; number >= 128; number = Math.floor(number / 128)) bytes.push((number % 128) + 128);
  return Buffer.from([...bytes, number]);
}

const varint = (number) => unsigned(number < 0 ? -2 * number - 1 : 2 * number);

function recordsIn(frame) {
  // Each aborted transaction takes 17 bytes, and the preferred replica follows them.
  const lengthAt = ABORTED_AT + 1 + 17 * Math.max(0, frame[ABORTED_AT] - 1) + 4;
  let [at, length] = [lengthAt, -1];
  do length += (frame[at] & 127) * 128 ** (at - lengthAt);
  while (frame[at++] >= 128);
  return { lengthAt, from: at, to: at + Math.max(0, length) };
}

/** The whole batches of a response to Fetch, as views of it. */
export function batchesIn(frame) {
  if (frame.length < ABORTED_AT) return [];
  const { from, to } = recordsIn(frame);
  const batches = [];
  for (let at = from, end; at + AT.epoch <= to; at = end) {
    end = at + AT.epoch + frame.readInt32BE(at + AT.length);
    if (end <= to) batches.push(frame.subarray(at, end));
  }
  return batches;
}

/** That response with other records, and perhaps another end of the log. */
export function withRecords(frame, records, end) {
  const { lengthAt, to } = recordsIn(frame);
  const other = Buffer.concat([frame.subarray(0, lengthAt), unsigned(records.length + 1), records, frame.subarray(to)]);
  other.writeInt32BE(other.length - 4);
  if (end !== undefined) for (const at of [END_AT, END_AT + 8]) other.writeBigInt64BE(BigInt(end), at);
  return other;
}

export const offsetOf = (batch) => Number(batch.readBigInt64BE(0));

/** Gives a batch that was changed its right checksum, CRC-32C. */
export function seal(batch) {
  let crc = -1;
  for (const byte of batch.subarray(AT.attributes)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  batch.writeInt32BE(~crc, AT.checksum);
  return batch;
}

/** A record with no key. Its `headers` have neither name nor value. */
export function recordOf(delta, value, headers = 0) {
  const fields = [Buffer.alloc(2), varint(delta), varint(-1), varint(value.length), value];
  const body = Buffer.concat([...fields, varint(headers), Buffer.alloc(2 * headers)]);
  return Buffer.concat([varint(body.length), body]);
}

/** A batch from `first` to `last`, of which compaction has left `offsets`. Each record's value is its offset. */
export function batchOf(first, last, { offsets, codec = 'none', pack = (bytes) => bytes, records, epoch = 0 } = {}) {
  offsets ??= Array.from({ length: last - first + 1 }, (_, i) => first + i);
  records ??= offsets.map((offset) => recordOf(offset - first, Buffer.from(String(offset))));
  const batch = Buffer.concat([Buffer.alloc(AT.records), pack(Buffer.concat(records))]);
  batch.writeBigInt64BE(BigInt(first));
  batch.writeInt32BE(batch.length - AT.epoch, AT.length);
  batch.writeInt32BE(epoch, AT.epoch);
  batch[AT.format] = 2;
  batch.writeInt16BE(CODECS.indexOf(codec), AT.attributes);
  batch.writeInt32BE(last - first, AT.lastDelta);
  batch.writeInt32BE(records.length, AT.count);
  return seal(batch);
}

/** A message of format 1, from before Kafka 0.11. */
export function oldMessageOf(offset, value = Buffer.from(String(offset)), codec = 'none') {
  const message = Buffer.concat([Buffer.alloc(34), value]);
  message.writeBigInt64BE(BigInt(offset));
  message.writeInt32BE(message.length - AT.epoch, AT.length);
  message.set([1, CODECS.indexOf(codec)], AT.format);
  message.writeInt32BE(-1, 26);
  message.writeInt32BE(value.length, 30);
  message.writeUInt32BE(crc32(message.subarray(AT.format)), AT.epoch);
  return message;
}

const lastOf = (batch) => offsetOf(batch) + (batch[AT.format] === 2 ? batch.readInt32BE(AT.lastDelta) : 0);

/**
 * Has the proxy answer fetches of one partition from these batches. As Kafka does, it begins at the batch that reaches the
 * offset asked for, and cuts off at the size asked for, but never within the first, and where a segment ends.
 * `spoil` may change the copies: on their way, or `onDisk`, where that misleads the broker's search too.
 */
export function serveLog(
  proxy,
  log,
  { spoil = () => undefined, onDisk = false, segments = [], end = lastOf(log.at(-1)) + 1 } = {},
) {
  proxy.onResponse = (api, frame, request) => {
    if (api !== API.fetch || frame.length < ABORTED_AT) return undefined;
    // The one partition is followed only by its tags, its topic's, no forgotten topics, no rack and the request's tags.
    const [offset, most] = [
      Number(request.readBigInt64BE(request.length - 29)),
      request.readInt32BE(request.length - 9),
    ];
    const copies = log.map((batch) => Buffer.from(batch));
    spoil(copies);
    const segment = segments.findLast((start) => start <= offset) ?? 0;
    const from = (onDisk ? copies : log).findIndex(
      (batch, i) => offsetOf(log[i]) >= segment && lastOf(batch) >= offset,
    );
    const until = segments.find((start) => from >= 0 && start > offsetOf(log[from])) ?? Infinity;
    const sent = copies.filter((_, i) => from >= 0 && i >= from && offsetOf(log[i]) < until);
    return withRecords(frame, Buffer.concat(sent).subarray(0, Math.max(most, sent[0]?.length ?? 0)), end);
  };
}

/** A client of the first partition, behind a proxy. `read` goes up to an offset or the first error. */
export async function readerBehindProxy(s, properties = {}) {
  const proxy = await kafkaProxy(s.servers);
  const quick = { 'fetch.error.backoff.ms': '1', 'fetch.wait.max.ms': '1' };
  const admin = new Admin({ ...READER_PROPERTIES, ...quick, 'bootstrap.servers': proxy.servers, ...properties });
  onTestFinished(() => admin.close());
  const { client } = admin;
  const columns = createRecordColumns(1000);
  async function read(from, until, givesUp = () => false) {
    const records = [];
    client.open(0, s.topic, 0);
    client.startReading(0, from);
    try {
      for (const endsAtMs = Date.now() + 60_000; Date.now() < endsAtMs;) {
        const { count, position, error } = dequeueFrom(client, 0, 2 ** 20, columns);
        const ids = columns.ids.subarray(0, count);
        const { slab, places = [] } = count > 0 ? unpack(client, ids) : {};
        client.release(ids);
        const textOf = (bytes) => (bytes?.length > 1000 ? `${bytes.length} bytes` : bytes?.toString());
        records.push(...places.map((at) => [slab.offset(at), textOf(slab.value(at))]));
        if (error || position?.offset >= until || (count === 0 && givesUp())) return { records, error: error?.message };
        await new Promise((resolve) => setTimeout(resolve, 1));
      }
      throw new Error(`neither offset ${until} nor an error came, after ${records.length} records`);
    } finally {
      client.close(0);
    }
  }
  return { proxy, admin, read };
}
