import type protobuf from 'protobufjs';
import type { IDescriptorProto, IFileDescriptorProto } from 'protobufjs/ext/descriptor.js';
import { loadPeer } from './peers.js';

export type Library = typeof protobuf;

/** The messages of a file in their order, which is what message indexes count. */
export interface Outline {
  name: string;
  /** The `map<>` fields that stand before it in its parent. */
  mapsBefore: number;
  nested: Outline[];
}

export interface File {
  package: string;
  imports: string[];
  publicImports: string[];
  messages: Outline[];
}

/** Adds a file's types to the root. Some serializers register a descriptor in base64, which Apicurio gives back as it came. */
export function addFile(library: Library, root: protobuf.Root, schema: string): File {
  if (/^[A-Za-z\d+/]+={0,2}$/.test(schema)) return addDescriptor(library, root, Buffer.from(schema, 'base64'));
  const {
    package: name = '',
    imports = [],
    weakImports = [],
  } = library.parse(withPlainPackages(schema), root, { keepCase: true });
  return { package: name, imports: [...imports, ...weakImports], ...scan(library, schema) };
}

/** Connect names a package after its source, such as `my-server.2024.t`. The parser refuses that, and no value shows it. */
function withPlainPackages(text: string): string {
  const stringOrName =
    /"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|((?<=\bpackage\s+)[\w.-]+|(?<![\w.-])[\w.-]+(?=\s+\w+\s*=))/g;
  return text.replace(stringOrName, (all, name?: string) => name?.replace(/-|(?<=^|\.)(?=\d)/g, '_') ?? all);
}

function addDescriptor({ Root, Type, Enum }: Library, root: protobuf.Root, bytes: Buffer): File {
  const descriptors = loadPeer<Record<string, protobuf.Type>>('protobufjs', '/ext/descriptor.js');
  const file = descriptors.FileDescriptorProto.decode(bytes) as unknown as Required<IFileDescriptorProto>;
  const { edition } = descriptors.FileDescriptorProto.toObject(file as never, { enums: String }) as {
    edition?: string;
  };
  // Root.fromDescriptor cannot take the types, as it needs all their imports to be descriptors too.
  const features: unknown = Root.fromDescriptor({ file: [{ options: file.options }] }).getOption('features');
  const context = { edition: edition?.replace('EDITION_', '') ?? file.syntax, features, keepCase: true } as never;
  const parent = file.package ? root.define(file.package) : root;
  for (const each of file.messageType) parent.add(Type.fromDescriptor(each, context));
  for (const each of file.enumType) parent.add(Enum.fromDescriptor(each, context));
  const outline = ({ name = '', nestedType = [] }: IDescriptorProto): Outline => ({
    name,
    mapsBefore: 0,
    nested: nestedType.map(outline),
  });
  const imports = file.dependency as string[];
  const publicImports = (file.publicDependency as number[]).map((at) => imports[at]);
  return { package: file.package, imports, publicImports, messages: file.messageType.map(outline) };
}

/** What the parser does not keep: which imports are public, and where the maps stand among the messages. */
function scan(library: Library, text: string): Pick<File, 'publicImports' | 'messages'> {
  const tokens = library.tokenize(text, false);
  const publicImports: string[] = [];
  const blocks = [{ maps: 0, nested: [] as Outline[] }];
  for (
    let [first, second, token] = ['', '', tokens.next()];
    token !== null;
    [first, second, token] = [second, token, tokens.next()]
  ) {
    const block = blocks[blocks.length - 1];
    if (token === '"' || token === "'") {
      const [content] = [tokens.next(), tokens.next()];
      if (first === 'import' && second === 'public') publicImports.push(String(content));
    } else if (token === '{') {
      const nested: Outline[] = [];
      if (first === 'message') block.nested.push({ name: second, mapsBefore: block.maps, nested });
      blocks.push({ maps: 0, nested });
    } else if (token === '}') blocks.pop();
    else if (token === '<' && second === 'map') block.maps++;
  }
  return { publicImports, messages: blocks[0].nested };
}
