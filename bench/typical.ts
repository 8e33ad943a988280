/** Records as services send them. Each follows from its place, so the harness knows what a run must have read. */
import { createHash } from 'node:crypto';
import { encodeHeaders } from '../src/protocol/headers.js';
import { LAST_BYTE, placeHash, type Content } from './checksum.js';
import { orderOf } from './order.js';
import { READ_HEADER, type TopicShape } from './rows.js';

/** Far more than fit in a batch, so that compression finds no record twice. */
const DISTINCT_BODIES = 8192;
const KEY_BYTES = { least: 12, most: 40 };
const LARGEST_VALUE_BYTES = 16 * 1024;
const EVENT_TYPES = ['order.created', 'order.paid', 'order.shipped', 'order.cancelled', 'order.address-changed'];

export interface TypicalContent extends Content {
  headerBlock: Buffer;
}

export function typicalContents(shape: TopicShape): (partition: number, offset: number) => TypicalContent {
  const keysEach = Math.ceil(shape.keys / shape.partitions);
  const keys = Array.from({ length: keysEach * shape.partitions }, (_, index) => keyOf(index));
  const bodies = Array.from({ length: DISTINCT_BODIES }, (_, index) => bodyOf(index, shape.valueBytes));
  return (partition, offset) => {
    // Zipf's law: a partition's nth key comes about 1/n as often as its first.
    const rank = Math.floor((keysEach + 1) ** fractionOf(partition, offset)) - 1;
    const { value, header, headerBlock } = bodies[(offset + 683 * partition) % DISTINCT_BODIES];
    return { key: keys[partition + shape.partitions * rank], value, header, headerBlock };
  };
}

function keyOf(index: number): Buffer {
  const bytes = KEY_BYTES.least + Math.floor(fractionOf(-1, index) * (KEY_BYTES.most - KEY_BYTES.least + 1));
  const key = Buffer.from(`${index}-${hexOf(`key ${index}`)}`.slice(0, bytes));
  key[bytes - 1] = LAST_BYTE;
  return key;
}

/** Sizes follow Pareto's law: most are near the least, and a few are a hundred times that. */
function bodyOf(index: number, leastBytes: number): Omit<TypicalContent, 'key'> {
  const bytes = Math.min(LARGEST_VALUE_BYTES, Math.floor(leastBytes / (1 - fractionOf(-2, index)) ** (2 / 3)));
  const trace = hexOf(`trace ${index}`);
  const header = Buffer.from(`00-${trace.slice(0, 32)}-${trace.slice(32, 48)}-01`);
  const headerBlock = encodeHeaders({
    'content-type': 'application/json',
    [READ_HEADER]: header,
    'event-type': EVENT_TYPES[Math.floor(fractionOf(-3, index) * EVENT_TYPES.length)],
    'correlation-id': hexOf(`request ${index}`).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5'),
  });
  return { value: orderOf(index, bytes), header, headerBlock };
}

/** From 0 to just under 1. */
function fractionOf(series: number, index: number): number {
  return (placeHash(series, index) >>> 0) / 2 ** 32;
}

function hexOf(seed: string): string {
  return createHash('sha256').update(seed).digest('hex');
}
