// Not avsc: it refuses names that Java writes, and believes an array's count, so six bytes could fill the heap.
import type { Node } from './avro-names.js';
import { avroTypeOf, isAmbiguous, type AvroType, type Primitive } from './avro-types.js';
import { Cursor } from './cursor.js';
import { Malformed, type Codec, type Schema } from './schema.js';

type Read = (cursor: Cursor) => unknown;

const PRIMITIVES: Record<Primitive, Read> = {
  null: () => null,
  boolean: (cursor) => pick([false, true], cursor.byte(), 'boolean'),
  int: (cursor) => cursor.int(),
  long: (cursor) => cursor.long(),
  float: (cursor) => cursor.bytes.readFloatLE(cursor.skip(4)),
  double: (cursor) => cursor.bytes.readDoubleLE(cursor.skip(8)),
  string: (cursor) => cursor.text(),
  bytes: (cursor) => cursor.copy(cursor.varint()),
};

export function compileAvro(schema: Schema): Codec {
  const root = avroTypeOf(schema);
  // Confluent's serializers write a schema of plain bytes with no length.
  if (root.type === 'bytes') return (payload) => Buffer.from(payload);
  const read = readerOf(root, new Map());
  return (payload) => {
    const cursor = new Cursor(payload);
    const value = read(cursor);
    if (cursor.left > 0) throw new Malformed('bytes are left over at its end');
    return value;
  };
}

function readerOf(type: AvroType, records: Map<AvroType, Read>): Read {
  switch (type.type) {
    case 'fixed':
      return (cursor) => cursor.copy(type.size);
    case 'enum':
      return (cursor) => pick(type.symbols, cursor.varint(), 'symbol');
    case 'array':
      return arrayOf(readerOf(type.items, records));
    case 'map':
      return mapOf(readerOf(type.items, records));
    case 'union':
      return unionOf(type.branches, records);
    case 'record':
      return records.get(type) ?? recordOf(type, records);
    default:
      return PRIMITIVES[type.type];
  }
}

function recordOf(type: AvroType & { type: 'record' }, records: Map<AvroType, Read>): Read {
  const readRecord: Read = (cursor) => {
    const record = {};
    for (const { key, read } of members) put(record, key, read(cursor));
    return record;
  };
  // Before its fields, which may hold it.
  records.set(type, readRecord);
  const members = type.fields.map((field) => ({ key: field.key, read: readerOf(field.type, records) }));
  return readRecord;
}

function unionOf(branches: AvroType[], records: Map<AvroType, Read>): Read {
  const ambiguous = isAmbiguous(branches);
  const readers = branches.map((branch): Read => {
    const read = readerOf(branch, records);
    return ambiguous && branch.type !== 'null' ? (cursor) => ({ [branch.name]: read(cursor) }) : read;
  });
  return (cursor) => pick(readers, cursor.varint(), 'branch')(cursor);
}

function arrayOf(readItem: Read): Read {
  return (cursor) => {
    const array: unknown[] = [];
    cursor.blocks(() => array.push(readItem(cursor)));
    return array;
  };
}

function mapOf(readValue: Read): Read {
  return (cursor) => {
    const map = {};
    cursor.blocks(() => put(map, cursor.text(), readValue(cursor)));
    return map;
  };
}

function pick<Choice>(choices: Choice[], index: number, what: string): Choice {
  if (choices[index] === undefined) throw new Malformed(`it holds a ${what} that its type does not have`);
  return choices[index];
}

/** To assign `__proto__` would replace the prototype. */
function put(object: Node, key: string, value: unknown): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}
