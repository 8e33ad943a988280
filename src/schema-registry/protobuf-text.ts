import type protobuf from 'protobufjs';
import { loadPeer } from './peers.js';

interface Field {
  name: string;
  number: number;
  label?: string;
  type?: string;
  typeName?: string;
  defaultValue?: string;
  oneofIndex?: number;
  proto3Optional?: boolean;
}

interface Enum {
  name: string;
  value: { name: string; number: number }[];
}

interface Message {
  name: string;
  field: Field[];
  nestedType: Message[];
  enumType: Enum[];
  oneofDecl: { name: string }[];
  options?: { mapEntry?: boolean };
}

interface File {
  syntax?: string;
  package?: string;
  dependency: string[];
  messageType: Message[];
  enumType: Enum[];
}

/**
 * Some serializers register a descriptor in base64, and Apicurio gives it back as it came. Printed as far as decoding
 * needs, it can import files that are text, and they can import it.
 */
export function protoTextOf(library: typeof protobuf, schema: string): string {
  if (!/^[A-Za-z\d+/]+={0,2}$/.test(schema)) return schema;
  const descriptors = library.Root.fromJSON(loadPeer('protobufjs', '/google/protobuf/descriptor.json'));
  const type = descriptors.lookupType('google.protobuf.FileDescriptorProto');
  const file = type.toObject(type.decode(Buffer.from(schema, 'base64')), { enums: String, arrays: true }) as File;
  const syntax = file.syntax || 'proto2';
  if (syntax === 'editions') throw new Error('it is a descriptor that uses editions: register it as text');
  return [
    `syntax = "${syntax}";`,
    file.package ? `package ${file.package};` : '',
    ...file.dependency.map((name) => `import ${JSON.stringify(name)};`),
    ...file.enumType.map(printEnum),
    ...file.messageType.map((message) => printMessage(message, syntax)),
  ].join('\n');
}

function printEnum({ name, value }: Enum): string {
  const symbols = value.map((symbol) => `${symbol.name} = ${symbol.number};`);
  return `enum ${name} { option allow_alias = true; ${symbols.join(' ')} }`;
}

function printMessage(message: Message, syntax: string): string {
  // A descriptor gives each proto3 optional field a oneof of its own.
  const fieldsOf = (oneof: number | undefined): Field[] =>
    message.field.filter((field) => (field.proto3Optional ? undefined : field.oneofIndex) === oneof);
  const oneofs = message.oneofDecl.map(({ name }, at) => {
    const members = fieldsOf(at).map(printField);
    return members.length > 0 ? `oneof ${name} { ${members.join(' ')} }` : '';
  });
  return [
    `message ${message.name} {`,
    message.options?.mapEntry ? 'option map_entry = true;' : '',
    ...fieldsOf(undefined).map((field) => `${labelOf(field, syntax)} ${printField(field)}`),
    ...oneofs,
    ...message.enumType.map(printEnum),
    ...message.nestedType.map((nested) => printMessage(nested, syntax)),
    '}',
  ].join('\n');
}

function labelOf({ label, proto3Optional }: Field, syntax: string): string {
  if (label === 'LABEL_REPEATED') return 'repeated';
  if (label === 'LABEL_REQUIRED') return 'required';
  return proto3Optional || syntax === 'proto2' ? 'optional' : '';
}

function printField({ name, number, type = '', typeName, defaultValue }: Field): string {
  if (type === 'TYPE_GROUP') throw new Error('it is a descriptor that has a group: register it as text');
  const declaration = `${typeName || type.replace('TYPE_', '').toLowerCase()} ${name} = ${number}`;
  if (!defaultValue) return `${declaration};`;
  // The default of a bytes field is escaped already.
  const quoted = type === 'TYPE_BYTES' ? `"${defaultValue}"` : JSON.stringify(defaultValue);
  return `${declaration} [default = ${type === 'TYPE_STRING' || type === 'TYPE_BYTES' ? quoted : defaultValue}];`;
}
