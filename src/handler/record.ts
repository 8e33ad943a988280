import { isUtf8 } from 'node:buffer';
import { decodeHeaders, type Header } from '../protocol/headers.js';
import type { TopicPartition } from '../protocol/messages.js';
import { NONE, type Slab } from '../protocol/slab.js';
import { PermanentError } from './errors.js';
import { GROUP_MARK, TOPIC_RETENTION_MARK, type Marked } from './marks.js';
import { isStandardSchema, validated, type StandardSchema } from './standard-schema.js';
import type { KafkaRecord } from './types.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });
const ASCII = /^[ -~]*$/;

/** A dead letter is stamped when it is written, and keeps the original's stamp in this header. */
export const TIMESTAMP_HEADER = 'keylane-timestamp';

export interface Source extends TopicPartition {
  group: string;
  /** For how long its records can be kept, once that is known. */
  keptMs?: () => number | undefined;
}

/** A view of one record in a slab. It builds its buffers only when they are asked for. */
export class SlabRecord implements KafkaRecord, Marked {
  // Declared, so that each is written once: this constructor runs for every record.
  declare readonly topic: string;
  declare readonly partition: number;
  declare readonly offset: number;
  declare readonly timestamp: number;

  readonly #source: Source;
  readonly #slab: Slab;
  readonly #at: number;
  #key: Buffer | null | undefined;
  #value: Buffer | null | undefined;
  #headers: Header[] | undefined;

  constructor(source: Source, slab: Slab, at: number) {
    this.topic = source.topic;
    this.partition = source.partition;
    this.offset = slab.offset(at);
    this.timestamp = slab.hasHeaders(at) ? originalTimestamp(slab, at) : slab.timestamp(at);
    this.#source = source;
    this.#slab = slab;
    this.#at = at;
  }

  get [GROUP_MARK](): string {
    return this.#source.group;
  }

  get [TOPIC_RETENTION_MARK](): number | undefined {
    return this.#source.keptMs?.();
  }

  get key(): Buffer | null {
    return (this.#key ??= this.#slab.key(this.#at));
  }

  get value(): Buffer | null {
    return (this.#value ??= this.#slab.value(this.#at));
  }

  get headers(): readonly Header[] {
    return (this.#headers ??= decodeHeaders(this.#slab.headerBlock(this.#at)));
  }

  get id(): string {
    const given = [this.header('keylane-id'), this.header('event-id')].find((value) => value?.length);
    if (!given) return `${this.topic}:${this.partition}:${this.offset}:${this.#slab.timestamp(this.#at)}`;
    // Decoded as text, two binary ids could come out the same.
    return isUtf8(given) && !given.includes(0) ? given.toString() : `0x${given.toString('hex')}`;
  }

  header(name: string): Buffer | null | undefined {
    if (this.#headers === undefined) {
      const found = this.#slab.findHeader(this.#at, name);
      if (found !== NONE) return this.#slab.headerValue(found);
      if (ASCII.test(name)) return undefined;
    }
    return this.headers.findLast(({ key }) => key === name)?.value;
  }

  headerText(name: string): string | null | undefined {
    const value = this.header(name);
    return value && value.toString();
  }

  text(): string {
    const { value } = this;
    if (value === null) throw new PermanentError('the record is a tombstone: it has no value');
    try {
      return utf8.decode(value);
    } catch {
      throw new PermanentError("the record's value is not UTF-8 text");
    }
  }

  json<T = unknown>(schema?: StandardSchema): T {
    // By the count, so that a schema that is undefined by mistake does not let everything pass.
    if (arguments.length === 0) return this.#parse() as T;
    if (!isStandardSchema(schema)) {
      throw new TypeError('json() takes a Standard Schema, such as one of zod 3.24, valibot 1 or ArkType 2, or later');
    }
    return validated(schema, this.#parse(), "the record's value") as T;
  }

  #parse(): unknown {
    const text = this.text();
    try {
      return JSON.parse(text);
    } catch {
      // The parser's own message quotes the record, and would carry it into the logs.
      throw new PermanentError("the record's value is not valid JSON");
    }
  }
}

function originalTimestamp(slab: Slab, at: number): number {
  const stamp = slab.findHeader(at, TIMESTAMP_HEADER);
  if (stamp === NONE) return slab.timestamp(at);
  const text = String(slab.headerValue(stamp));
  return /^-?\d{1,19}$/.test(text) ? Number(text) : slab.timestamp(at);
}
