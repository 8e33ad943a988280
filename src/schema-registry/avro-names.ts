import { isObject } from '../protocol/is-object.js';
import { parseSchema } from './json-text.js';
import type { Schema } from './schema.js';

export type Node = Record<string, unknown>;

/** Where a part of a schema stands. */
export interface Place {
  namespace: string;
  /** The types that its schema defines or refers to, by their full names. */
  names: Map<string, Definition>;
}

export interface Definition extends Place {
  node: unknown;
}

export const NAMED_TYPES: unknown[] = ['record', 'error', 'enum', 'fixed'];

/** No name is checked: writers differ in what they allow, and Debezium's come from a database. */
export function nameOf(node: Node, around: string): { name: string; namespace: string } {
  const given = String(node.name);
  const space = typeof node.namespace === 'string' ? node.namespace : around;
  const name = space && !given.includes('.') ? `${space}.${given}` : given.replace(/^\./, '');
  return { name, namespace: name.slice(0, Math.max(0, name.lastIndexOf('.'))) };
}

/** References may overlap, and in different versions. So each schema has its own names, and the nearest wins. */
export function definitionOf(schema: Schema, seen = new Map<Schema, Definition>()): Definition {
  const known = seen.get(schema);
  if (known) return known;
  const names: Place['names'] = new Map();
  // The default of a long may have more digits than JSON.parse keeps.
  const whole = { node: parseSchema(schema.text), namespace: '', names };
  seen.set(schema, whole);
  const references = schema.references.map((reference) => definitionOf(reference.schema, seen));
  for (const reference of references) for (const entry of reference.names) names.set(...entry);
  for (const reference of references)
    if (isObject(reference.node)) names.set(nameOf(reference.node, '').name, reference);

  const collect = (node: unknown, around: string): void => {
    if (Array.isArray(node)) return node.forEach((each) => collect(each, around));
    if (!isObject(node)) return;
    if (!NAMED_TYPES.includes(node.type)) return collect([node.type, node.items, node.values], around);
    const { name, namespace } = nameOf(node, around);
    names.set(name, { node, namespace: around, names });
    collect(node.fields, namespace);
  };
  collect(whole.node, '');
  return whole;
}
