// Not avsc: it refuses names that Java writes, and believes an array's count, so six bytes could fill the heap.
import { isObject } from '../protocol/is-object.js';
import { definitionOf, NAMED_TYPES, nameOf, type Node, type Place } from './avro-names.js';
import { Cursor } from './cursor.js';
import { Malformed, type Codec, type Schema } from './schema.js';

interface Type {
  /** As a union names it. */
  name: string;
  /** A union with two branches of one kind must say which it holds. */
  kind: string;
  read: (cursor: Cursor) => unknown;
}

const PRIMITIVES: Type[] = [
  { name: 'null', kind: 'null', read: () => null },
  { name: 'boolean', kind: 'boolean', read: (cursor) => pick([false, true], cursor.byte(), 'boolean') },
  { name: 'int', kind: 'number', read: (cursor) => cursor.int() },
  { name: 'long', kind: 'bigint', read: (cursor) => cursor.long() },
  { name: 'float', kind: 'number', read: (cursor) => cursor.bytes.readFloatLE(cursor.skip(4)) },
  { name: 'double', kind: 'number', read: (cursor) => cursor.bytes.readDoubleLE(cursor.skip(8)) },
  { name: 'string', kind: 'string', read: (cursor) => cursor.text() },
  { name: 'bytes', kind: 'buffer', read: (cursor) => cursor.copy(cursor.varint()) },
];

export function compileAvro(schema: Schema): Codec {
  const root = definitionOf(schema);
  const named = new Map<Node, Type>();

  function typeOf(node: unknown, place: Place): Type {
    if (Array.isArray(node)) return unionOf(node.map((branch) => typeOf(branch, place)));
    if (isObject(node)) {
      if (node.type === 'array') return arrayOf(typeOf(node.items, place));
      if (node.type === 'map') return mapOf(typeOf(node.values, place));
      return NAMED_TYPES.includes(node.type) ? (named.get(node) ?? define(node, place)) : typeOf(node.type, place);
    }
    const primitive = PRIMITIVES.find(({ name }) => name === node);
    if (primitive) return primitive;
    // Java tries a name in the namespace around it, then in none. And any reference may use another's types.
    const names = [place.namespace, ''].map((namespace) => nameOf({ name: node }, namespace).name);
    const found = [place, root].flatMap((each) => names.map((name) => each.names.get(name))).find(Boolean);
    if (!found) throw new Error(`it uses the type ${JSON.stringify(node)}, which it does not define or refer to`);
    return typeOf(found.node, found);
  }

  function define(node: Node, place: Place): Type {
    const { name, namespace } = nameOf(node, place.namespace);
    const { type, size, symbols, fields } = node;
    if (type === 'fixed' && Number.isInteger(size)) {
      return { name, kind: 'buffer', read: (cursor) => cursor.copy(size as number) };
    }
    if (type === 'enum' && Array.isArray(symbols)) {
      return { name, kind: 'string', read: (cursor) => pick<unknown>(symbols, cursor.varint(), 'symbol') };
    }
    if (!Array.isArray(fields)) throw new Error(`the ${String(type)} ${name} lacks its fields, symbols or size`);
    const read = (cursor: Cursor): Node => {
      const record = {};
      for (const { key, type } of members) put(record, key, type.read(cursor));
      return record;
    };
    const record = { name, kind: 'object', read };
    // Before its fields, which may hold it.
    named.set(node, record);
    const inside = { namespace, names: place.names };
    const members = fields.map((field: Node) => ({ key: String(field.name), type: typeOf(field.type, inside) }));
    return record;
  }

  const { name, read } = typeOf(root.node, root);
  // Confluent's serializers write a schema of plain bytes with no length.
  if (name === 'bytes') return (payload) => Buffer.from(payload);
  return (payload) => {
    const cursor = new Cursor(payload);
    const value = read(cursor);
    if (cursor.left > 0) throw new Malformed('bytes are left over at its end');
    return value;
  };
}

function unionOf(branches: Type[]): Type {
  const ambiguous = new Set(branches.map(({ kind }) => kind)).size < branches.length;
  const read = (cursor: Cursor): unknown => {
    const branch = pick(branches, cursor.varint(), 'branch');
    return ambiguous && branch.kind !== 'null' ? { [branch.name]: branch.read(cursor) } : branch.read(cursor);
  };
  return { name: 'union', kind: 'union', read };
}

function arrayOf(items: Type): Type {
  const read = (cursor: Cursor): unknown[] => {
    const array: unknown[] = [];
    cursor.blocks(() => array.push(items.read(cursor)));
    return array;
  };
  return { name: 'array', kind: 'array', read };
}

function mapOf(values: Type): Type {
  const read = (cursor: Cursor): Node => {
    const map = {};
    cursor.blocks(() => put(map, cursor.text(), values.read(cursor)));
    return map;
  };
  return { name: 'map', kind: 'object', read };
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
