import type { ErrorObject } from 'ajv';
import { stepOf } from '../handler/standard-schema.js';
import { fitDate, kindOf, wrongKind } from './fit.js';
import { checkerOf, doubleDigitsOf } from './json-schema.js';
import { isLongFraction, parseJson } from './json-text.js';
import { Misfit, within } from './misfit.js';
import type { Schema, Writer } from './schema.js';

/** Says whether the string at a path is written without its quotes. */
type IsNumber = (text: string, path: (string | number)[]) => boolean;

export function jsonWriter(schema: Schema, validates: boolean): Writer {
  if (!validates) return (value) => Buffer.from(textOf(value, [], () => false));
  const doubleDigits = doubleDigitsOf(schema);
  const check = checkerOf(schema, 'write');
  return (value) => {
    // The decoder gives a long fraction as a string. It is a number again wherever the schema refuses the string.
    const numbers = new Set<string>();
    for (;;) {
      const strings = new Set<string>();
      const text = textOf(value, [], (string, path) => {
        if (!isLongFraction(string, doubleDigits)) return false;
        const pointer = path.map((key) => `/${String(key).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
        if (!numbers.has(pointer)) strings.add(pointer);
        return numbers.has(pointer);
      });
      const payload = Buffer.from(text);
      const parsed = parseJson(payload, doubleDigits);
      const errors = check(parsed);
      if (!errors) return payload;
      const refused = errors.filter(({ instancePath }) => strings.has(instancePath));
      if (refused.length === 0) throw misfitOf(errors, parsed.rounded);
      for (const { instancePath } of refused) numbers.add(instancePath);
    }
  };
}

/** Not JSON.stringify: it throws for a bigint, writes NaN as null and a Map as {}, and drops functions. */
function textOf(given: unknown, path: (string | number)[], isNumber: IsNumber): string {
  const value = replaced(given);
  const inner = (item: unknown, key: string | number): string => {
    path.push(key);
    try {
      return textOf(item, path, isNumber);
    } catch (error) {
      throw within(stepOf(key), error);
    } finally {
      path.pop();
    }
  };
  switch (kindOf(value)) {
    case 'null':
    case 'boolean':
    case 'bigint':
      return String(value);
    case 'number':
      return numberOf(value as number);
    case 'string':
      return isNumber(value as string, path) ? (value as string) : JSON.stringify(value);
    case 'array':
      return `[${Array.from(value as unknown[], inner).join()}]`;
    case 'object': {
      const entries = Object.entries(value as object).filter(([, item]) => item !== undefined);
      return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${inner(item, key)}`).join()}}`;
    }
    default:
      throw wrongKind('a value that JSON can hold', value);
  }
}

/** A Buffer's toJSON gives a form that only Node.js knows. */
function replaced(value: unknown): unknown {
  if (typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON !== 'function') return value;
  const kind = kindOf(value);
  if (kind === 'Date') fitDate(value as Date);
  return kind === 'buffer' ? value : (value as { toJSON(): unknown }).toJSON();
}

function numberOf(number: number): string {
  if (!Number.isFinite(number)) throw new Misfit('JSON has no NaN or Infinity');
  if (Object.is(number, -0)) return '-0';
  // Written out, its last digits would be zeros that pass for exact.
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential() : String(number);
}

/** Each branch of a union has an error, and the deepest is of the branch that came nearest. */
function misfitOf(errors: ErrorObject[], root: unknown): Misfit {
  const misfits = errors.map(({ instancePath, params, message, schemaPath }) => {
    const keys = instancePath.split('/').slice(1);
    let value = root;
    const steps = keys.map((escaped) => {
      const key = escaped.replaceAll('~1', '/').replaceAll('~0', '~');
      const step = stepOf(Array.isArray(value) ? Number(key) : key);
      value = (value as Record<string, unknown>)[key];
      return step;
    });
    const { missingProperty, additionalProperty, unevaluatedProperty, type } = params as Record<string, unknown>;
    const extra = additionalProperty ?? unevaluatedProperty;
    if (typeof missingProperty === 'string') steps.push(`.${missingProperty}`);
    else if (extra !== undefined) steps.push(stepOf(extra));
    const reason = missingProperty ? 'it is missing' : extra ? 'the schema has no such property' : `it ${message}`;
    return { reason: `${reason} (${schemaPath})`, steps, rank: 2 * steps.length - Number(type === 'null') };
  });
  const { reason, steps } = misfits.reduce((best, each) => (each.rank > best.rank ? each : best));
  return new Misfit(reason, steps);
}
