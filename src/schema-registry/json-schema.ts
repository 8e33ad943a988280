import type { Ajv, ErrorObject, ValidateFunction } from 'ajv';
import { isObject } from '../protocol/is-object.js';
import { adaptKeywords, adaptPart, limitConnectText, OPTIONS } from './json-rules.js';
import { parseJson, type ParsedJson } from './json-text.js';
import { loadPeer } from './peers.js';
import { Malformed, namedReferences, type Codec, type Schema } from './schema.js';

/** Ajv sees only numbers, and these can refuse a long one just because it was rounded. */
const UPSET_BY_ROUNDING = ['exclusiveMaximum', 'exclusiveMinimum', 'uniqueItems'];
const CONNECT_DECIMAL = /"connect\.type"\s*:\s*"bytes"/;

type Use = 'read' | 'write';

export function compileJson(schema: Schema, validates: boolean): Codec {
  const doubleDigits = doubleDigitsOf(schema);
  if (!validates) return (payload) => parseJson(payload, doubleDigits).exact;
  const check = checkerOf(schema, 'read');
  return (payload) => {
    const parsed = parseJson(payload, doubleDigits);
    const errors = check(parsed);
    // The path in the schema, since the path in the value holds the record's own keys.
    if (errors) throw new Malformed(`it breaks the rule at ${errors.at(-1)?.schemaPath}`);
    return parsed.exact;
  };
}

/** A double is printed with up to 17 digits, but of a decimal it is sure to hold only 15. */
export function doubleDigitsOf(schema: Schema): number {
  return [{ schema }, ...namedReferences(schema)].some((each) => CONNECT_DECIMAL.test(each.schema.text)) ? 15 : 17;
}

/** The check gives undefined for a value that fits. */
export function checkerOf(schema: Schema, use: Use): (parsed: ParsedJson) => ErrorObject[] | undefined {
  const validate = validatorOf(schema, [], use);
  let validateRounded: ValidateFunction | undefined;
  return ({ rounded, exact }) => {
    if (validate(rounded)) return undefined;
    if (exact !== rounded && (validateRounded ??= validatorOf(schema, UPSET_BY_ROUNDING, use))(rounded))
      return undefined;
    return validate.errors ?? [];
  };
}

function validatorOf(root: Schema, ignored: string[], use: Use): ValidateFunction {
  const { draft = '' } = headOf(root);
  const Validator = loadPeer<{ default: typeof Ajv }>('ajv', draft && `/dist/${draft}.js`).default;
  // Up to draft 7, what stands beside a $ref does not count.
  const ajv = new Validator({ ...OPTIONS, ignoreKeywordsWithRef: !draft, allErrors: use === 'write' });
  adaptKeywords(ajv);
  for (const keyword of ignored) ajv.removeKeyword(keyword);

  // Two references may have one name or one $id, so each gets an address of its own.
  const all = namedReferences(root);
  const addresses = new Map(
    all.map(({ name, schema }, at) => [schema, `reference://r${at}/${encodeURIComponent(name)}`]),
  );
  const ids = new Set<string>();
  const documentOf = (schema: Schema): object => {
    const { id, draft: ownDraft = draft } = headOf(schema);
    const fileOf = (name: string): string => ajv.opts.uriResolver.resolve(id, name).replace(/#.*/, '');
    const document = JSON.parse(schema.text, (_, part: unknown) => {
      if (!isObject(part)) return part;
      if (use === 'write') limitConnectText(part);
      adaptPart(part);
      // Drafts differ on tuples, and Ajv reads all by the root's.
      if (ownDraft !== draft && (Array.isArray(part.prefixItems) || Array.isArray(part.items)))
        part.items = part.prefixItems = undefined;
      const { $ref } = part;
      if (typeof $ref !== 'string' || $ref.startsWith('#')) return part;
      const target = [...schema.references, ...all].find(({ name }) => fileOf(name) === fileOf($ref));
      return target ? { ...part, $ref: addresses.get(target.schema) + $ref.replace(/^[^#]*/, '') } : part;
    }) as object;
    if (id && ids.has(id)) return { ...document, $id: undefined };
    ids.add(id);
    return document;
  };
  const document = documentOf(root);
  for (const [schema, address] of addresses) ajv.addSchema(documentOf(schema), address);
  return ajv.compile(document);
}

/** The draft is empty up to 7, and undefined if the schema names none. */
function headOf({ text }: Schema): { id: string; draft: string | undefined } {
  const { $id, $schema } = Object(JSON.parse(text)) as Record<string, unknown>;
  const draft = typeof $schema === 'string' ? (/2019|2020/.exec($schema)?.[0] ?? '') : undefined;
  return { id: typeof $id === 'string' ? $id : '', draft };
}
