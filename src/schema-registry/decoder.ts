import { PermanentError } from '../handler/errors.js';
import { validated } from '../handler/standard-schema.js';
import type { KafkaRecord } from '../handler/types.js';
import { compileAvro } from './avro.js';
import { Cache } from './cache.js';
import { readHeader, readPrefix, type Frame } from './framing.js';
import { compileJson } from './json-schema.js';
import { settingsOf, type DecoderOptions } from './options.js';
import { compileProtobuf } from './protobuf.js';
import { Registry } from './registry.js';
import { Malformed, unusable, type Codec, type Schema } from './schema.js';

/**
 * Each function rejects with a RetryLaterError if the schema cannot be fetched or compiled, and with a PermanentError if the
 * bytes cannot be decoded. None checks `T`: the option `validate` checks values, and gives their type.
 */
export interface Decoder<Value = unknown> {
  /** Null for a tombstone. */
  readonly value: <T = Value>(record: KafkaRecord) => Promise<T | null>;
  /** Null for a record with no key. */
  readonly key: <T = unknown>(record: KafkaRecord) => Promise<T | null>;
  /** For bytes from elsewhere, which must begin with the schema's id. The subject says in which context that is. */
  readonly decode: <T = Value>(bytes: Uint8Array | null, options?: { subject?: string }) => Promise<T | null>;
}

const ORIGIN = 'keylane-topic';
const CACHED_SCHEMAS = 5000;
const COMPILERS = new Map<string, (schema: Schema, validates: boolean) => Codec>([
  ['AVRO', compileAvro],
  ['PROTOBUF', compileProtobuf],
  ['JSON', compileJson],
]);

/** Make one for each thread and keep it, since it holds the cache. It connects only when a record needs a schema. */
export function createDecoder<Value = unknown>(options: DecoderOptions<Value>): Decoder<Value> {
  const settings = settingsOf(options, 'createDecoder');
  const registry = new Registry(settings);
  const codecs = new Cache<string, Codec>(CACHED_SCHEMAS);

  async function decodeFrame<T>({ id, payload, indexes }: Frame, what: string, subject = ''): Promise<T> {
    const load = async (): Promise<Codec> => compile(id, await registry.schema(id, subject), settings.validate);
    // Each context numbers its own schemas.
    const codec = await codecs.get(typeof id === 'number' ? `${id} ${subject}` : id, load);
    try {
      return codec(payload, indexes) as T;
    } catch (error) {
      // A library's error is not kept even as the cause: it may quote the record, and would carry it into the logs.
      const reason = error instanceof Malformed ? error.message : 'it is malformed, or nested too deeply';
      throw new PermanentError(`${what} cannot be decoded with schema ${id}: ${reason}`);
    }
  }

  async function decodeValue<T>(frame: Frame, what: string, subject?: string): Promise<T> {
    const value = await decodeFrame<T>(frame, what, subject);
    return settings.standardSchema ? (validated(settings.standardSchema, value, what) as T) : value;
  }

  function decoderOf(part: 'key' | 'value'): Decoder['value'] {
    const what = `the record's ${part}`;
    const headerName = `__${part}_schema_id`;
    return async <T>(record: KafkaRecord) => {
      if (typeof record?.header !== 'function') {
        throw new TypeError(`${part}() takes the whole record: for bytes, call decode()`);
      }
      const bytes = record[part];
      if (bytes === null) return null;
      const header = record.header(headerName);
      const frame = header ? readHeader(header, headerName, bytes) : readPrefix(bytes, what);
      return (part === 'key' ? decodeFrame : decodeValue)<T>(frame, what, `${topicOf(record)}-${part}`);
    };
  }

  async function decode<T>(bytes: Uint8Array | null, from?: { subject?: string }): Promise<T | null> {
    if (bytes === null) return null;
    if (!ArrayBuffer.isView(bytes)) throw new TypeError('decode() takes bytes: for a record, call value() or key()');
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    return decodeValue<T>(readPrefix(buffer, 'the input'), 'the input', from?.subject);
  }

  return { value: decoderOf('value'), key: decoderOf('key'), decode };
}

/** A dead letter was serialized for the topic that it first came from. */
function topicOf(record: KafkaRecord): string {
  const origin = record.header(ORIGIN) && record.headers.find(({ key }) => key === ORIGIN)?.value;
  return origin?.toString() || record.topic;
}

function compile(id: Frame['id'], schema: Schema, validates: boolean): Codec {
  try {
    const compiler = COMPILERS.get(schema.type);
    if (!compiler) throw new Error(`it is of type ${schema.type}, not Avro, Protobuf or JSON Schema`);
    return compiler(schema, validates);
  } catch (cause) {
    const remedy = schema.type === 'JSON' ? 'pass validate: false' : 'pass over them with keylane skip';
    throw unusable(`schema ${id} cannot be compiled`, cause, `. Its records wait: fix that, or ${remedy}`);
  }
}
