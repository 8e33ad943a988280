import type { Ajv, AnySchema, Options, ValidateFunction } from 'ajv';
import { parseJson } from './json-text.js';
import { isObject } from '../protocol/is-object.js';
import { loadPeer } from './peers.js';
import { Malformed, type Codec, type Schema } from './schema.js';

/** Ajv sees only numbers, and these can refuse a large integer just because it was rounded. */
const UPSET_BY_ROUNDING = ['exclusiveMaximum', 'exclusiveMinimum', 'multipleOf', 'uniqueItems'];

/** In draft 4 the first of each pair is a flag on the second. */
const DRAFT_4_BOUNDS = [
  ['exclusiveMinimum', 'minimum'],
  ['exclusiveMaximum', 'maximum'],
];

/** The registry has accepted the schema, so Ajv is not to find fault with it. */
const OPTIONS: Options = {
  strict: false,
  validateSchema: false,
  validateFormats: false,
  logger: false,
  ownProperties: true,
  // Else 19.99 is no multiple of 0.01.
  multipleOfPrecision: 4,
  code: { regExp: Object.assign(regExpOf, { code: 'regExpOf' }) },
};

export function compileJson(schema: Schema): Codec {
  const validate = validatorOf(schema, []);
  let validateRounded: ValidateFunction | undefined;
  return (payload) => {
    const { rounded, exact } = parseJson(payload);
    if (validate(rounded)) return exact;
    if (exact !== rounded && (validateRounded ??= validatorOf(schema, UPSET_BY_ROUNDING))(rounded)) return exact;
    // The path in the schema, since the path in the value holds the record's own keys.
    throw new Malformed(`it breaks the rule at ${validate.errors?.at(-1)?.schemaPath}`);
  };
}

function validatorOf(root: Schema, ignored: string[]): ValidateFunction {
  const documents = new Map<Schema, AnySchema>([[root, documentOf(root)]]);
  const rootDocument = documents.get(root) as AnySchema;
  const draft = /2019-09|2020-12/.exec(isObject(rootDocument) ? String(rootDocument.$schema) : '')?.[0];
  const path = draft ? `/dist/${draft.slice(0, 4)}.js` : '';
  const ajv = new (loadPeer<{ default: typeof Ajv }>('ajv', path).default)(OPTIONS);
  // Ajv throws at draft 4's `id`.
  for (const keyword of ['id', ...ignored]) ajv.removeKeyword(keyword);

  const addReferences = (schema: Schema, document: AnySchema, place: string): void => {
    const base = isObject(document) && typeof document.$id === 'string' ? document.$id : place;
    for (const { name, schema: target } of schema.references) {
      const known = documents.get(target);
      const targetDocument = known ?? documentOf(target);
      documents.set(target, targetDocument);
      // A reference is named as its $ref is written, and Ajv looks that up relative to the $id around it.
      const key = ajv.opts.uriResolver.resolve(base, name).replace(/#.*/, '');
      if (!ajv.schemas[key] && !ajv.refs[key]) ajv.addSchema(targetDocument, key);
      if (known === undefined) addReferences(target, targetDocument, key);
    }
  };
  addReferences(root, rootDocument, '');
  return ajv.compile(rootDocument as object);
}

/** Rewrites the few keywords that a registry accepts and Ajv would throw at, or misread. */
function documentOf({ text }: Schema): AnySchema {
  return JSON.parse(text, (_, part: unknown) => {
    if (!isObject(part)) return part;
    // Ajv's own keyword: the validator would return a promise, which is always truthy.
    if (part.$async === true) delete part.$async;
    // OpenAPI's, which Ajv allows only beside a type.
    if (typeof part.nullable === 'boolean' && part.type === undefined) delete part.nullable;
    for (const [flag, bound] of DRAFT_4_BOUNDS) {
      if (typeof part[flag] === 'boolean') part[flag] = part[flag] ? part[bound] : undefined;
    }
    return part;
  }) as AnySchema;
}

/** Patterns that were written for Java often have escapes, such as `\_`, that the u flag forbids. */
function regExpOf(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}
