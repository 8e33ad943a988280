import type avsc from 'avsc';
import { checkAvro } from './avro-check.js';
import { isObject } from '../protocol/is-object.js';
import { loadPeer } from './peers.js';
import type { Codec, Schema } from './schema.js';

export function compileAvro(root: Schema): Codec {
  const { Type, types } = loadPeer<typeof avsc>('avsc');
  const long = bigintLong(types);
  const registry = Object.create(null) as Record<string, avsc.Type>;

  const typeHook = (schema: unknown): avsc.Type | undefined => {
    if (schema === 'long' || (isObject(schema) && schema.type === 'long')) return long;
    // Reading with the writer's schema needs no default, and registries accept some that avsc refuses.
    if (isObject(schema) && Array.isArray(schema.fields)) {
      for (const field of schema.fields) if (isObject(field)) delete field.default;
    }
    return undefined;
  };
  const parse = (text: string): avsc.Type =>
    Type.forSchema(JSON.parse(text) as avsc.Schema, { registry, typeHook, wrapUnions: 'auto' });

  // By text, because a name may be defined only once, and one schema can be registered under two subjects.
  const defined = new Set([root.text]);
  const defineReferences = ({ references }: Schema): void => {
    for (const { schema } of references) {
      if (defined.has(schema.text)) continue;
      defined.add(schema.text);
      defineReferences(schema);
      parse(schema.text);
    }
  };
  defineReferences(root);
  const type = parse(root.text);

  // Confluent's serializers write a schema of plain bytes with no length.
  if (type.typeName === 'bytes') return (payload) => Buffer.from(payload);
  return (payload) => {
    checkAvro(type, payload);
    return type.fromBuffer(payload) as unknown;
  };
}

/** By itself avsc throws for a long beyond 2^53. */
function bigintLong(types: typeof avsc.types): avsc.Type {
  return types.LongType.__with({
    fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
    toBuffer: (value: bigint) => {
      const bytes = Buffer.alloc(8);
      bytes.writeBigInt64LE(value);
      return bytes;
    },
    fromJSON: BigInt,
    toJSON: String,
    isValid: (value: unknown) => typeof value === 'bigint',
    compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
  });
}
