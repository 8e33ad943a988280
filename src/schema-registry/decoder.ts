import { PermanentError, RetryLaterError } from '../handler/errors.js';
import type { KafkaRecord } from '../handler/types.js';
import { compileAvro } from './avro.js';
import { Cache } from './cache.js';
import { readHeader, readPrefix, type Frame } from './framing.js';
import { compileJson } from './json-schema.js';
import { settingsOf, type DecoderOptions } from './options.js';
import { compileProtobuf } from './protobuf.js';
import { Registry } from './registry.js';
import { Malformed, type Codec, type Schema } from './schema.js';

/**
 * Each function rejects with a RetryLaterError if the schema cannot be fetched now, and with a PermanentError if the
 * bytes cannot be decoded. None checks `T`.
 */
export interface Decoder {
  /** Null for a tombstone. */
  readonly value: <T = unknown>(record: KafkaRecord) => Promise<T | null>;
  /** Null for a record with no key. */
  readonly key: <T = unknown>(record: KafkaRecord) => Promise<T | null>;
  /** For bytes from elsewhere, which must begin with the schema's id. */
  readonly decode: <T = unknown>(bytes: Uint8Array | null) => Promise<T | null>;
}

const CACHED_SCHEMAS = 1000;
const COMPILERS = new Map([
  ['AVRO', compileAvro],
  ['PROTOBUF', compileProtobuf],
  ['JSON', compileJson],
]);

/** Make one for each thread and keep it, since it holds the cache. It connects only when a record needs a schema. */
export function createDecoder(options: DecoderOptions): Decoder {
  const registry = new Registry(settingsOf(options));
  const codecs = new Cache<Frame['id'], Codec>(CACHED_SCHEMAS);

  async function decodeFrame<T>({ id, payload, indexes }: Frame, what: string): Promise<T> {
    const codec = await codecs.get(id, async () => compile(id, await registry.schema(id)));
    try {
      return codec(payload, indexes) as T;
    } catch (error) {
      // A library's error is not kept even as the cause: it may quote the record, and would carry it into the logs.
      const reason = error instanceof Malformed ? error.message : 'it is malformed, or nested too deeply';
      throw new PermanentError(`${what} cannot be decoded with schema ${id}: ${reason}`);
    }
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
      return decodeFrame<T>(header ? readHeader(header, headerName, bytes) : readPrefix(bytes, what), what);
    };
  }

  async function decode<T>(bytes: Uint8Array | null): Promise<T | null> {
    if (bytes === null) return null;
    if (!ArrayBuffer.isView(bytes)) throw new TypeError('decode() takes bytes: for a record, call value() or key()');
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    return decodeFrame<T>(readPrefix(buffer, 'the input'), 'the input');
  }

  return { value: decoderOf('value'), key: decoderOf('key'), decode };
}

/** A schema never changes, so one that cannot be compiled is not worth a retry. */
function compile(id: Frame['id'], schema: Schema): Codec {
  const compiler = COMPILERS.get(schema.type);
  if (!compiler) throw new PermanentError(`schema ${id} is of type ${schema.type}, not Avro, Protobuf or JSON Schema`);
  try {
    return compiler(schema);
  } catch (cause) {
    if (cause instanceof RetryLaterError) throw cause;
    throw new PermanentError(`schema ${id} cannot be compiled: ${(cause as Error).message}`, { cause });
  }
}
