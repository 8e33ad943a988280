import type protobuf from 'protobufjs';
import { Cursor } from './cursor.js';
import { loadPeer, readPeerFile } from './peers.js';
import { KNOWN_TYPES, SHIPPED_FILES } from './protobuf-known.js';
import { protoTextOf } from './protobuf-text.js';
import { Malformed, type Codec, type Schema } from './schema.js';

type Library = typeof protobuf;

const AS_OBJECT = { longs: BigInt, enums: String, defaults: true };

export function compileProtobuf(schema: Schema): Codec {
  const library = loadPeer<Library>('protobufjs');
  const root = new library.Root();
  const parse = (text: string): protobuf.IParserResult =>
    library.parse(protoTextOf(library, text), root, { keepCase: true });

  const file = parse(schema.text);
  // Listed before the imports, which may add messages to the same package.
  const topLevel = messagesIn(library, file.package ? root.define(file.package) : root);

  const names = new Set<string>();
  const texts = new Set([schema.text]);
  const imports = importsOf(file);
  const addReferences = ({ references }: Schema): void => {
    for (const { name, schema: target } of references) {
      if (names.has(name)) continue;
      names.add(name);
      if (texts.has(target.text)) continue;
      texts.add(target.text);
      imports.push(...importsOf(parse(target.text)));
      addReferences(target);
    }
  };
  addReferences(schema);

  // The list grows on the way. An import that nobody has is passed over: it may define only options.
  for (const name of imports) {
    if (names.has(name)) continue;
    names.add(name);
    const common = library.common.get(name);
    const text = SHIPPED_FILES.includes(name) ? readPeerFile('protobufjs', name) : KNOWN_TYPES.get(name);
    if (common?.nested) root.addJSON(common.nested);
    else if (text) imports.push(...importsOf(parse(text)));
  }
  restoreMaps(library, root);
  root.resolveAll();

  return (payload, indexes) => {
    const cursor = new Cursor(indexes ?? payload);
    const type = messageAt(library, topLevel, cursor);
    return type.toObject(type.decode(indexes ? payload : cursor.rest()), AS_OBJECT);
  };
}

function importsOf({ imports = [], weakImports = [] }: protobuf.IParserResult): string[] {
  return [...imports, ...weakImports];
}

function messagesIn(library: Library, parent: protobuf.NamespaceBase): protobuf.Type[] {
  return parent.nestedArray.filter((nested) => nested instanceof library.Type);
}

/** The indexes are a count, and then the message's place at each level of nesting. A lone 0 is the first message. */
function messageAt(library: Library, topLevel: protobuf.Type[], cursor: Cursor): protobuf.Type {
  const count = cursor.varint();
  let type: protobuf.Type | undefined = count < 0 ? undefined : topLevel[count === 0 ? 0 : cursor.varint()];
  for (let level = 1; type && level < count; level++) type = messagesIn(library, type)[cursor.varint()];
  if (!type) throw new Malformed('its message indexes name no message of the schema');
  return type;
}

/** A schema that was printed from a descriptor spells a map as a repeated message with the option `map_entry`. */
function restoreMaps(library: Library, parent: protobuf.NamespaceBase): void {
  for (const nested of parent.nestedArray) {
    if (nested instanceof library.Type || nested instanceof library.Namespace) restoreMaps(library, nested);
  }
  if (!(parent instanceof library.Type)) return;
  for (const field of [...parent.fieldsArray]) {
    const entry = field.repeated ? parent.lookup(field.type, [library.Type]) : null;
    if (!(entry instanceof library.Type) || !entry.getOption('map_entry')) continue;
    parent.remove(field);
    parent.add(new library.MapField(field.name, field.id, entry.fields.key.type, entry.fields.value.type));
  }
}
