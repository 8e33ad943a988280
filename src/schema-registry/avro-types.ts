import { isObject } from '../protocol/is-object.js';
import { definitionOf, NAMED_TYPES, nameOf, type Node, type Place } from './avro-names.js';
import type { Schema } from './schema.js';

/** The JavaScript type that each is decoded to. */
const KINDS = {
  null: 'null',
  boolean: 'boolean',
  int: 'number',
  long: 'bigint',
  float: 'number',
  double: 'number',
  string: 'string',
  bytes: 'buffer',
  fixed: 'buffer',
  enum: 'string',
  array: 'array',
  map: 'object',
  record: 'object',
  union: 'union',
};
const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'string', 'bytes'] as const;

export type Primitive = (typeof PRIMITIVES)[number];

export interface Field {
  key: string;
  type: AvroType;
  /** As the schema's JSON has it. */
  default: unknown;
}

/** A type with its names resolved. A record may hold itself. */
export type AvroType = {
  /** As a union names it. */
  name: string;
  /** What says its logical type. */
  node?: Node;
} & (
  | { type: Primitive }
  | { type: 'fixed'; size: number }
  | { type: 'enum'; symbols: unknown[] }
  | { type: 'array' | 'map'; items: AvroType }
  | { type: 'record'; fields: Field[] }
  | { type: 'union'; branches: AvroType[] }
);

export function decodedKind({ type }: AvroType): string {
  return KINDS[type];
}

/** A union with two branches of one kind must say which it holds. */
export function isAmbiguous(branches: AvroType[]): boolean {
  return new Set(branches.map(decodedKind)).size < branches.length;
}

export function avroTypeOf(schema: Schema): AvroType {
  const root = definitionOf(schema);
  const named = new Map<Node, AvroType>();

  function typeOf(node: unknown, place: Place): AvroType {
    if (Array.isArray(node)) return { type: 'union', name: 'union', branches: node.map((each) => typeOf(each, place)) };
    if (isObject(node)) {
      if (node.type === 'array') return { type: 'array', name: 'array', items: typeOf(node.items, place) };
      if (node.type === 'map') return { type: 'map', name: 'map', items: typeOf(node.values, place) };
      if (NAMED_TYPES.includes(node.type)) return named.get(node) ?? define(node, place);
      const inner = typeOf(node.type, place);
      return PRIMITIVES.some((name) => name === node.type) ? { ...inner, node } : inner;
    }
    const primitive = PRIMITIVES.find((name) => name === node);
    if (primitive) return { type: primitive, name: primitive };
    // Java tries a name in the namespace around it, then in none. And any reference may use another's types.
    const names = [place.namespace, ''].map((namespace) => nameOf({ name: node }, namespace).name);
    const found = [place, root].flatMap((each) => names.map((name) => each.names.get(name))).find(Boolean);
    if (!found) throw new Error(`it uses the type ${JSON.stringify(node)}, which it does not define or refer to`);
    return typeOf(found.node, found);
  }

  function define(node: Node, place: Place): AvroType {
    const { name, namespace } = nameOf(node, place.namespace);
    const { type, size, symbols, fields } = node;
    if (type === 'fixed' && Number.isInteger(size)) return { type, name, node, size: size as number };
    if (type === 'enum' && Array.isArray(symbols)) return { type, name, symbols };
    if (!Array.isArray(fields)) throw new Error(`the ${String(type)} ${name} lacks its fields, symbols or size`);
    const record: AvroType = { type: 'record', name, fields: [] };
    // Before its fields, which may hold it.
    named.set(node, record);
    const inside = { namespace, names: place.names };
    for (const field of fields as Node[]) {
      record.fields.push({ key: String(field.name), type: typeOf(field.type, inside), default: field.default });
    }
    return record;
  }

  return typeOf(root.node, root);
}
