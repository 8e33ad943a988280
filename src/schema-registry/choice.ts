import { inspect } from 'node:util';
import { isObject } from '../protocol/is-object.js';
import { isReference, type Reference } from './request.js';

/** Which schema writes a value. With none of `version`, `id` and `schema`, it is the subject's latest version. */
export interface EncodeOptions {
  /** By default `TOPIC-value` or `TOPIC-key`. */
  subject?: string;
  version?: number | 'latest';
  id?: number;
  /** It is looked up under the subject. Avro and JSON Schema may be given as objects. */
  schema?: string | object;
  /** What `schema` is. */
  type?: 'AVRO' | 'PROTOBUF' | 'JSON';
  /** What `schema` refers to. They must be registered already. */
  references?: readonly Reference[];
  /** With `true`, `schema` is registered if the subject lacks it. */
  register?: boolean;
  /** The Protobuf message, such as `shop.Refund`. By default the schema's first. */
  message?: string;
}

export type Choice = { subject: string; message: string | undefined } & (
  | { by: 'version'; version: number | 'latest' }
  | { by: 'id'; id: number }
  | { by: 'schema'; text: string; type: string; references: Reference[]; register: boolean }
);

const isText = (value: unknown): boolean => typeof value === 'string' && value !== '';
const isFrom = (least: number, value: unknown): boolean => value === (Number(value) | 0) && Number(value) >= least;

const RULES = new Map<string, [fits: (value: unknown) => boolean, what: string]>([
  ['subject', [(value) => isText(value) && value !== '.' && value !== '..', "a subject's name"]],
  ['version', [(value) => value === 'latest' || isFrom(1, value), "a whole number from 1, or 'latest'"]],
  ['id', [(value) => isFrom(0, value), "a schema's id, which is a whole number"]],
  ['schema', [(value) => isText(value) || isObject(value) || Array.isArray(value), "a schema's text or object"]],
  ['type', [(value) => value === 'AVRO' || value === 'PROTOBUF' || value === 'JSON', "'AVRO', 'PROTOBUF' or 'JSON'"]],
  ['references', [(value) => Array.isArray(value) && value.every(isReference), 'a list of { name, subject, version }']],
  ['register', [(value) => typeof value === 'boolean', 'true or false']],
  ['message', [isText, "a Protobuf message's name"]],
]);

export function choiceOf(options: EncodeOptions = {}, topicSubject = ''): Choice {
  checkEach(options);
  const { subject = topicSubject, version, id, schema, type, references, register, message } = options;
  if ([version, id, schema].filter((each) => each !== undefined).length > 1) {
    throw new TypeError('version, id and schema each choose the schema: pass only one');
  }
  if (!subject && id === undefined) throw new TypeError('encode() needs a subject or an id: pass { subject }');
  if (schema === undefined) {
    if (type || references || register) throw new TypeError('type, references and register need schema: pass it too');
    return id === undefined
      ? { subject, message, by: 'version', version: version ?? 'latest' }
      : { subject, message, by: 'id', id };
  }
  if (!type) throw new TypeError("schema needs its type: pass type: 'AVRO', 'PROTOBUF' or 'JSON'");
  if (typeof schema !== 'string' && (type === 'PROTOBUF' || ArrayBuffer.isView(schema) || '~standard' in schema)) {
    throw new TypeError(`schema must be the text of ${type === 'PROTOBUF' ? 'a .proto file' : 'one, or its JSON'}`);
  }
  const text = typeof schema === 'string' ? schema : JSON.stringify(schema);
  return { subject, message, by: 'schema', text, type, references: [...(references ?? [])], register: !!register };
}

function checkEach(options: unknown): void {
  if (!isObject(options)) throw new TypeError("the encoder's last argument must be options, such as { version: 1 }");
  for (const [name, value] of Object.entries(options)) {
    const rule = RULES.get(name);
    if (!rule) throw new TypeError(`${name} is not an option for encoding: there are ${[...RULES.keys()].join(', ')}`);
    if (value !== undefined && !rule[0](value)) throw new TypeError(`${name}: ${inspect(value)} is not ${rule[1]}`);
  }
}
