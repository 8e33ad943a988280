// Keeps Ajv from refusing what a schema's writer meant to allow.
import type { Ajv, CodeKeywordDefinition, KeywordCxt, Options } from 'ajv';
import { isObject } from '../protocol/is-object.js';

/** The registry has accepted the schema, so Ajv is not to find fault with it. */
export const OPTIONS: Options = {
  strict: false,
  validateSchema: false,
  validateFormats: false,
  logger: false,
  ownProperties: true,
  code: { regExp: Object.assign(matcherOf, { code: 'matcherOf' }) },
};

/** To Java, `$` also matches before a last line break, and only ASCII has spaces. Either reading passes. */
function matcherOf(pattern: string): { test(text: string): boolean; toString(): string } {
  const regExp = regExpOf(pattern) ?? /(?:)/;
  const asInJava = (text: string): string => text.replace(/\r?\n$/, '').replace(/[^\S\t-\r ]/g, '\ufffd');
  // Ajv tells patterns apart by their text.
  return { test: (text) => regExp.test(text) || regExp.test(asInJava(text)), toString: () => pattern };
}

/** Undefined unless it means the same in Java and here. Most of what is Java's alone does not compile. */
function regExpOf(pattern: string): RegExp | undefined {
  // Java lets any sign be escaped, as in `\_`, and a hyphen follow a class, as in `[\w-.]`.
  const plain = pattern
    .replace(/\\([^A-Za-z\d])/gu, (_, sign: string) => `\\u{${sign.codePointAt(0)?.toString(16)}}`)
    .replace(/(?<=\\[dsw])-/gi, '\\x2d');
  try {
    return /\\v|&&|\\[pP]\{(?![A-Z][a-z]?\})/.test(plain) ? undefined : new RegExp(plain, 'u');
  } catch {
    return undefined;
  }
}

const hasForeignKeys = (patterns: unknown): boolean => isObject(patterns) && !Object.keys(patterns).every(regExpOf);

/** Whether it may match more here than its writer meant. Connect tells a union's branches apart by its own keywords. */
function isLoose(schema: unknown): boolean {
  return Object.entries(typeof schema === 'object' ? (schema ?? {}) : {}).some(([key, value]) => {
    if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return true;
    if (key === 'pattern' && typeof value === 'string') return !regExpOf(value);
    if (key === 'patternProperties' && hasForeignKeys(value)) return true;
    return (/^(format|\$ref|connect\..*)$/.test(key) && typeof value !== 'object') || isLoose(value);
  });
}

export function adaptKeywords(ajv: Ajv): void {
  const anyOf = ajv.getKeyword('anyOf') as CodeKeywordDefinition;
  const replaceIf = (keyword: string, applies: (context: KeywordCxt) => boolean, other?: typeof anyOf): void => {
    // Each Ajv has its own copy of a definition. To add it anew would change the order of the keywords.
    const definition = ajv.getKeyword(keyword) as CodeKeywordDefinition | false;
    if (!definition) return;
    const { code } = definition;
    // The other code would not fill in the keyword's own error.
    if (other) definition.error = { message: `must match a branch of ${keyword}` };
    definition.code = (context, type) => (applies(context) ? other?.code : code)?.(context, type);
  };
  replaceIf('oneOf', ({ schema }) => isLoose(schema), anyOf);
  for (const keyword of ['not', 'if']) replaceIf(keyword, ({ schema }) => isLoose(schema));
  for (const keyword of ['patternProperties', 'additionalProperties', 'unevaluatedProperties']) {
    replaceIf(keyword, ({ parentSchema }) => hasForeignKeys(parentSchema.patternProperties));
  }
  // Ajv throws at draft 4's `id`. And in binary, 19.99 is no multiple of 0.01.
  ajv.removeKeyword('id').removeKeyword('multipleOf');
  const validate = (step: number, value: number): boolean =>
    Math.abs(value / step - Math.round(value / step)) <= Math.max(1e-4, Math.abs(value / step) * 1e-15);
  ajv.addKeyword({ keyword: 'multipleOf', type: 'number', validate });
}

/** Where Connect's number may be a string, it reads only these back. */
export function limitConnectText(part: Record<string, unknown>): void {
  if (part.type !== 'number' || !('connect.type' in part)) return;
  const base64 = '^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$';
  part.pattern = part['connect.type'] === 'bytes' ? base64 : '^(?:NaN|-?Infinity)$';
}

/** Rewrites the few keywords that a registry accepts and Ajv would throw at, or misread. */
export function adaptPart(part: Record<string, unknown>): void {
  // Ajv's own keyword: the validator would return a promise, which is always truthy.
  if (part.$async === true) delete part.$async;
  // OpenAPI's, which Ajv allows only beside a type. And draft 3's.
  if (part.nullable === false || (part.nullable === true && part.type === undefined)) delete part.nullable;
  if (typeof part.required === 'boolean') delete part.required;
  // Generators write a part's path as its $id, and copies of the part keep it.
  if (typeof part.$id === 'string' && part.$id.startsWith('#/')) delete part.$id;
  // Connect calls these numbers, but writes a decimal in base64, and NaN in quotes.
  if (part.type === 'number' && 'connect.type' in part) part.type = ['number', 'string'];
  // In draft 4 these are flags on the bounds.
  if (typeof part.exclusiveMinimum === 'boolean')
    part.exclusiveMinimum = part.exclusiveMinimum ? part.minimum : undefined;
  if (typeof part.exclusiveMaximum === 'boolean')
    part.exclusiveMaximum = part.exclusiveMaximum ? part.maximum : undefined;
}
