import { stepOf } from '../handler/standard-schema.js';
import { logicalOf } from './avro-logical.js';
import { avroTypeOf, type AvroType, type Primitive } from './avro-types.js';
import { branchPicker } from './avro-union.js';
import * as fit from './fit.js';
import { isLongFraction } from './json-text.js';
import { Misfit, within } from './misfit.js';
import type { Schema, Writer } from './schema.js';
import { Sink } from './sink.js';

/** A default is spelled as JSON: its bytes are text, and its union names no branch. */
type Write = (sink: Sink, value: unknown, isDefault: boolean) => void;
type Records = Map<AvroType, Write>;

const PRIMITIVES: Record<Primitive, Write> = {
  null: (_, value) => {
    if (value !== null) throw fit.wrongKind('null', value);
  },
  boolean: (sink, value) => sink.byte(Number(fit.fitBoolean(value))),
  int: (sink, value) => sink.varint(fit.fit32(value, true)),
  long: (sink, value) => sink.long(fit.fit64(value, true)),
  float: (sink, value, isDefault) => sink.float(isDefault ? defaultNumber(value) : fit.fitFloat(value)),
  double: (sink, value, isDefault) => sink.double(isDefault ? defaultNumber(value) : fit.fitDouble(value)),
  string: (sink, value) => sink.text(fit.fitText(value)),
  bytes: (sink, value, isDefault) => {
    const bytes = bytesOf(value, isDefault);
    sink.varint(bytes.length);
    sink.raw(bytes);
  },
};

export function avroWriter(schema: Schema): Writer {
  const root = avroTypeOf(schema);
  // Confluent's deserializers read a schema of plain bytes with no length.
  const write =
    root.type === 'bytes'
      ? withLogical(root, (sink, value) => sink.raw(fit.fitBytes(value)))
      : writerOf(root, new Map());
  return (value) => {
    const sink = new Sink();
    write(sink, value, false);
    return sink.written;
  };
}

function writerOf(type: AvroType, records: Records): Write {
  switch (type.type) {
    case 'fixed':
      return withLogical(type, fixedOf(type.size));
    case 'enum':
      return enumOf(type.name, type.symbols);
    case 'array':
      return arrayOf(writerOf(type.items, records));
    case 'map':
      return mapOf(writerOf(type.items, records));
    case 'union':
      return unionOf(type.branches, records);
    case 'record':
      return records.get(type) ?? recordOf(type, records);
    default:
      return withLogical(type, PRIMITIVES[type.type]);
  }
}

function withLogical(type: AvroType, write: Write): Write {
  const convert = logicalOf(type)?.convert;
  return convert ? (sink, value, isDefault) => write(sink, isDefault ? value : convert(value), isDefault) : write;
}

function fixedOf(size: number): Write {
  return (sink, value, isDefault) => {
    const bytes = bytesOf(value, isDefault);
    if (bytes.length !== size) throw new Misfit(`expected ${size} bytes, got ${bytes.length}`);
    sink.raw(bytes);
  };
}

function enumOf(name: string, symbols: unknown[]): Write {
  const indexes = new Map(symbols.map((symbol, index) => [symbol, index]));
  return (sink, value) => {
    const index = indexes.get(fit.fitText(value));
    if (index === undefined) throw new Misfit(`it is not a symbol of ${name}`);
    sink.varint(index);
  };
}

function arrayOf(writeItem: Write): Write {
  return (sink, value, isDefault) => {
    const items = fit.fitArray(value);
    if (items.length > 0) sink.varint(items.length);
    for (let at = 0; at < items.length; at++) {
      try {
        writeItem(sink, items[at], isDefault);
      } catch (error) {
        throw within(stepOf(at), error);
      }
    }
    sink.byte(0);
  };
}

function mapOf(writeValue: Write): Write {
  return (sink, value, isDefault) => {
    const entries = fit.fitEntries(value);
    if (entries.length > 0) sink.varint(entries.length);
    for (const [key, item] of entries) {
      try {
        if (typeof key !== 'string') throw fit.wrongKind('a string as the key', key);
        sink.text(fit.fitText(key));
        writeValue(sink, item, isDefault);
      } catch (error) {
        throw within(stepOf(String(key)), error);
      }
    }
    sink.byte(0);
  };
}

function recordOf(type: AvroType & { type: 'record' }, records: Records): Write {
  const keys = new Set(type.fields.map(({ key }) => key));
  const writeRecord: Write = (sink, value, isDefault) => {
    const record = fit.fitFields(value, keys, type.name);
    for (const member of members) {
      try {
        const given = fit.fieldOf(record, member.key);
        if (given !== undefined) member.write(sink, given, isDefault);
        else sink.raw((member.defaultBytes ??= defaultOf(member.write, member.default)));
      } catch (error) {
        throw within(`.${member.key}`, error);
      }
    }
  };
  // Before its fields, which may hold it.
  records.set(type, writeRecord);
  const members = type.fields.map((field) => ({
    ...field,
    write: writerOf(field.type, records),
    defaultBytes: undefined as Buffer | undefined,
  }));
  return writeRecord;
}

/** A registry does not check defaults, so a wrong one matters only when it is needed. */
function defaultOf(write: Write, json: unknown): Buffer {
  if (json === undefined) throw new Misfit('it is missing, and has no default');
  const bytes = tryDefault(write, json);
  if (!bytes) throw new Misfit('it is missing, and its default does not fit its type');
  return bytes;
}

function tryDefault(write: Write, json: unknown): Buffer | undefined {
  const sink = new Sink();
  try {
    write(sink, json, true);
    return Buffer.from(sink.written);
  } catch (error) {
    if (error instanceof Misfit) return undefined;
    throw error;
  }
}

function unionOf(branches: AvroType[], records: Records): Write {
  const writers = branches.map((branch) => writerOf(branch, records));
  const pick = branchPicker(branches);
  return (sink, value, isDefault) => {
    const { index, wrappedIn } = isDefault
      ? { index: writers.findIndex((each) => tryDefault(each, value)) }
      : pick(value);
    if (index < 0) throw new Misfit('it fits no branch');
    sink.varint(index);
    if (wrappedIn === undefined) return writers[index](sink, value, isDefault);
    try {
      writers[index](sink, (value as Record<string, unknown>)[wrappedIn], false);
    } catch (error) {
      throw within(`['${wrappedIn}']`, error);
    }
  };
}

function bytesOf(value: unknown, isDefault: boolean): Uint8Array {
  return isDefault ? Buffer.from(fit.fitText(value), 'latin1') : fit.fitBytes(value);
}

/** Java writes NaN and the infinities in quotes, and a long number is parsed to a bigint or to its text. */
function defaultNumber(json: unknown): number {
  const isText = typeof json === 'string' && (/^(NaN|-?Infinity)$/.test(json) || isLongFraction(json, 17));
  return fit.fitDouble(isText || typeof json === 'bigint' ? Number(json) : json);
}
