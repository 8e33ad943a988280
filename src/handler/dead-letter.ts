/** A dead letter's own headers. docs/maintaining/formats.md specifies them. */
import { decodeHeaders, withoutHeaders } from '../protocol/headers.js';
import type { TopicPartition } from '../protocol/messages.js';
import { Slab } from '../protocol/slab.js';
import { SlabRecord, TIMESTAMP_HEADER } from './record.js';

const FIRST = 'keylane-id';
export const DEAD_LETTER_HEADERS = [
  'id',
  'topic',
  'partition',
  'offset',
  'group',
  'attempts',
  'error',
  'timestamp',
].map((name) => `keylane-${name}`);
/** A header's two lengths. */
const HEAD_BYTES = 8;

/** The place and the timestamp are the original's. */
export interface Origin extends TopicPartition {
  id: string;
  offset: number;
  timestamp: number;
  group: string;
  attempts: number;
  error: string;
  /** Where its own headers begin in its header block. */
  ownHeadersAt: number;
}

/** By its last set of headers. Undefined for a record that is no dead letter of Keylane's. */
export function originOf(slab: Slab, at: number): Origin | undefined {
  const block = slab.headerBlock(at);
  const headers = decodeHeaders(block);
  const own = headers.slice(headers.findLastIndex(({ key }) => key === FIRST));
  const first = own.at(0);
  if (first?.key !== FIRST || !first.value) return undefined;
  const [id, topic, partition, offset, group, attempts, error = ''] = DEAD_LETTER_HEADERS.map((name) =>
    own.find(({ key }) => key === name)?.value?.toString(),
  );
  const isCount = (text = ''): boolean => /^\d{1,16}$/.test(text);
  if (id === undefined || !topic || group === undefined || !isCount(partition) || !isCount(offset)) return undefined;
  // A dead letter of the first release has no such header, and carries the original's stamp itself.
  const stamp = own.find(({ key }) => key === TIMESTAMP_HEADER)?.value?.toString() ?? '';
  return {
    id,
    topic,
    partition: Number(partition),
    offset: Number(offset),
    timestamp: /^-?\d{1,19}$/.test(stamp) ? Number(stamp) : slab.timestamp(at),
    group,
    attempts: isCount(attempts) ? Number(attempts) : 0,
    error,
    ownHeadersAt: first.value.byteOffset - block.byteOffset - FIRST.length - HEAD_BYTES,
  };
}

/** The record that a dead letter was made of. */
export class OriginalRecord extends SlabRecord {
  readonly #id: string;
  readonly #headerBlock: Buffer;

  constructor(slab: Slab, at: number) {
    const origin = originOf(slab, at);
    if (!origin) throw new Error(`offset ${slab.offset(at)} is no dead letter`);
    const { topic, partition, offset, timestamp, group, ownHeadersAt } = origin;
    const block = slab.headerBlock(at);
    // Tracing headers follow Keylane's, in place of the record's own.
    const headers = Buffer.concat([
      block.subarray(0, ownHeadersAt),
      withoutHeaders(block.subarray(ownHeadersAt), DEAD_LETTER_HEADERS),
    ]);
    super({ topic, partition, group }, Slab.of(offset, timestamp, slab.key(at), slab.value(at), headers), 0);
    this.#id = origin.id;
    this.#headerBlock = headers;
  }

  static headerBlockOf(record: OriginalRecord): Buffer {
    return record.#headerBlock;
  }

  override get id(): string {
    return this.#id;
  }
}
