/** Between Keylane's records and KafkaJS's messages, which Nest's parser and serializer work on. */
import { isUtf8 } from 'node:buffer';
import type { KafkaRecord, ProducedRecord } from '../handler/types.js';
import type { HeaderValue } from '../protocol/headers.js';

type Bytes = Buffer | null;

export interface IncomingMessage {
  topic: string;
  partition: number;
  offset: string;
  timestamp: string;
  key: Bytes;
  value: Bytes;
  /** A repeated header is a list. */
  headers: Record<string, Bytes | Bytes[]>;
  magicByte: number;
  attributes: number;
  isControlRecord: boolean;
}

export interface OutgoingMessage {
  key?: HeaderValue;
  value?: HeaderValue;
  headers?: Record<string, HeaderValue | HeaderValue[] | undefined>;
  partition?: number | null;
  timestamp?: string | number | null;
}

export function toMessage(record: KafkaRecord): IncomingMessage {
  const headers = new Map<string, Bytes | Bytes[]>();
  for (const { key, value } of record.headers) {
    const before = headers.get(key);
    if (Array.isArray(before)) before.push(value);
    else headers.set(key, before === undefined ? value : [before, value]);
  }
  return {
    topic: record.topic,
    partition: record.partition,
    offset: String(record.offset),
    timestamp: String(record.timestamp),
    key: record.key,
    value: record.value,
    headers: Object.fromEntries(headers),
    magicByte: 2,
    attributes: 0,
    isControlRecord: false,
  };
}

/** What `getMetadata()` gives: the headers that are one piece of text. */
export function metadataOf({ headers }: IncomingMessage): Record<string, string> | undefined {
  const texts = Object.entries(headers).flatMap(([name, value]) =>
    Buffer.isBuffer(value) && isUtf8(value) ? [[name, value.toString()] as const] : [],
  );
  return texts.length > 0 ? Object.fromEntries(texts) : undefined;
}

export function toRecord(topic: string, message: OutgoingMessage): ProducedRecord {
  const { key, value = null, headers, partition, timestamp } = message;
  return {
    topic,
    key,
    value,
    headers: Object.entries(headers ?? {}).flatMap(([name, values]) =>
      [values].flat().map((each) => ({ key: name, value: each ?? null })),
    ),
    partition: partition ?? undefined,
    timestamp: timestamp === undefined || timestamp === null ? undefined : Number(timestamp),
  };
}
