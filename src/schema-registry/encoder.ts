import { PermanentError, RetryLaterError } from '../handler/errors.js';
import { pathOf } from '../handler/standard-schema.js';
import { avroWriter } from './avro-write.js';
import { Cache } from './cache.js';
import { choiceOf, type Choice, type EncodeOptions } from './choice.js';
import { prefixOf } from './framing.js';
import { jsonWriter } from './json-write.js';
import { Misfit } from './misfit.js';
import { settingsOf, type EncoderOptions } from './options.js';
import { protobufWriter } from './protobuf-write.js';
import { Registry, type Chosen } from './registry.js';
import { unusable, type Writer } from './schema.js';

/**
 * Each function gives null for null, which makes a tombstone. It rejects with a RetryLaterError if the schema cannot be fetched
 * or compiled, and with a PermanentError if the value does not fit it.
 */
export interface Encoder {
  readonly value: (topic: string, value: unknown, options?: EncodeOptions) => Promise<Buffer | null>;
  readonly key: (topic: string, key: unknown, options?: EncodeOptions) => Promise<Buffer | null>;
  /** For bytes that go elsewhere. It needs a subject or an id. */
  readonly encode: (value: unknown, options: EncodeOptions) => Promise<Buffer | null>;
}

interface Compiled {
  id: number;
  /** Zero unless it was chosen by version. */
  version: number;
  prefix: Buffer;
  write: Writer;
}

const CACHED_SCHEMAS = 5000;

/** Thrown, so that the cache keeps this answer for a second, and a flood of bad values is no flood of requests. */
const NO_NEWER = new Error('the subject has no newer version');

/** Make one for each thread and keep it, since it holds the cache. It connects only when a value needs a schema. */
export function createEncoder(options: EncoderOptions): Encoder {
  const settings = settingsOf(options, 'createEncoder');
  const registry = new Registry(settings);
  const schemas = new Cache<string, Compiled>(CACHED_SCHEMAS);

  async function encode(value: unknown, choice: Choice, what: string): Promise<Buffer | null> {
    if (value === null) return null;
    if (value === undefined) throw new TypeError(`${what} is undefined: pass null for none`);
    const load = async (): Promise<Compiled> => compile(await registry.choose(choice), choice, settings.validate);
    let schema = await schemas.get(JSON.stringify(choice), load);
    for (;;) {
      try {
        return Buffer.concat([schema.prefix, schema.write(value)]);
      } catch (error) {
        const under = choice.subject && ` of ${choice.subject}`;
        const refusal = `${what} does not fit schema ${schema.id}${under} ${reasonOf(error)}`;
        // A program stays with the latest version that it first saw, as long as its values fit that.
        if (choice.by !== 'version' || choice.version !== 'latest') throw new PermanentError(refusal);
        schema = await newerThan(schema, choice, refusal);
      }
    }
  }

  async function newerThan({ version }: Compiled, choice: Choice, refusal: string): Promise<Compiled> {
    try {
      return await schemas.get(`${JSON.stringify(choice)} after ${version}`, async () => {
        const latest = await registry.choose(choice);
        if (latest.version <= version) throw NO_NEWER;
        return compile(latest, choice, settings.validate);
      });
    } catch (error) {
      if (error === NO_NEWER) throw new PermanentError(refusal);
      throw new RetryLaterError(`${refusal}. A newer version may fit, but ${(error as Error).message}`);
    }
  }

  function encoderOf(part: 'key' | 'value'): Encoder['value'] {
    return async (topic, value, chosen) => {
      if (typeof topic !== 'string' || !/^[\w.-]{1,249}$/.test(topic)) {
        throw new TypeError(`${part}() takes a topic's name first: write ${part}('orders', ${part})`);
      }
      return encode(value, choiceOf(chosen, `${topic}-${part}`), `the ${part}`);
    };
  }

  return {
    value: encoderOf('value'),
    key: encoderOf('key'),
    encode: async (value, chosen) => encode(value, choiceOf(chosen), 'the value'),
  };
}

/** Any other error is from the value's own getter or toJSON, and passes as it is. */
function reasonOf(error: unknown): string {
  if (error instanceof Misfit) return `at ${pathOf(error.steps)}: ${error.message}`;
  const { name, message } = Object(error) as Partial<Error>;
  if (name === 'RangeError' && /call stack|too deep/.test(String(message))) {
    return 'as it holds itself, or is nested too deeply';
  }
  throw error;
}

function compile({ id, version, schema, transforms }: Chosen, { message }: Choice, validates: boolean): Compiled {
  const writerOf = (): Writer => {
    // Without them, a field that is to be encrypted would be written in the clear.
    if (transforms) throw new Error('its data contract encrypts or changes values, which the encoder cannot do');
    if (schema.type === 'PROTOBUF') return protobufWriter(schema, message);
    if (message !== undefined) throw new Error(`it is of type ${schema.type}, and message is only for Protobuf`);
    if (schema.type === 'AVRO') return avroWriter(schema);
    if (schema.type === 'JSON') return jsonWriter(schema, validates);
    throw new Error(`it is of type ${schema.type}, not Avro, Protobuf or JSON Schema`);
  };
  try {
    return { id, version, prefix: prefixOf(id), write: writerOf() };
  } catch (cause) {
    throw unusable(`schema ${id} cannot be used for encoding`, cause);
  }
}
