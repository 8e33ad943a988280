import { PermanentError } from './errors.js';

/** A schema of zod, valibot, ArkType or any other library that follows standardschema.dev. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly version: 1;
    readonly validate: (value: unknown) => Result | PromiseLike<Result>;
    readonly types?: { readonly output: Output } | undefined;
  };
}

interface Result {
  readonly value?: unknown;
  readonly issues?: readonly Issue[] | undefined;
}

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

const MOST_PATHS = 10;
const FIELD_NAME = /^[\p{L}_$@][\p{L}\d_$-]{0,63}$/u;
const MOST_DIGITS_IN_A_NAME = 4;

/** ArkType's schemas are functions. */
export function isStandardSchema(given: unknown): given is StandardSchema {
  return typeof (given as Partial<StandardSchema> | null | undefined)?.['~standard']?.validate === 'function';
}

/** Gives the schema's output, or a promise of it if the schema validates asynchronously. */
export function validated(schema: StandardSchema, value: unknown, what: string): unknown {
  const result = schema['~standard'].validate(value);
  if (!('then' in result)) return outputOf(result, what);
  return onlyAwaitable(Promise.resolve(result).then((settled) => outputOf(settled, what)));
}

/** One step of a path. A map's keys are data, so a key that looks like an address or an id is not shown. */
export function stepOf(key: unknown): string {
  if (typeof key === 'number') return `[${key}]`;
  const isName = typeof key === 'string' && FIELD_NAME.test(key);
  return isName && key.replace(/\D/g, '').length <= MOST_DIGITS_IN_A_NAME ? `.${key}` : '[*]';
}

export function pathOf(steps: readonly string[]): string {
  return steps.join('').replace(/^\./, '') || 'the top level';
}

/** The issues are not kept even as the cause: their messages quote values, and would carry them into the logs. */
function outputOf({ value, issues }: Result, what: string): unknown {
  if (!issues) return value;
  // Not `map`: ArkType's lists are of its own classes.
  const paths = new Set(
    Array.from(issues, ({ path }) =>
      pathOf(Array.from(path ?? [], (part) => stepOf(typeof part === 'object' ? part.key : part))),
    ),
  );
  const shown = [...paths].slice(0, MOST_PATHS).join(', ') || pathOf([]);
  const more = paths.size > MOST_PATHS ? ` and ${paths.size - MOST_PATHS} more` : '';
  throw new PermanentError(`${what} does not match the schema at ${shown}${more}`);
}

/** Zod's types do not say that a schema is asynchronous. A plain promise would pass for a value whose fields are all missing. */
function onlyAwaitable(promise: Promise<unknown>): Promise<unknown> {
  const refuse = (): never => {
    // The call fails with the error below, so the other must not end the thread as well.
    promise.catch(() => {});
    throw new TypeError('the schema is asynchronous, or a function in it threw: write await record.json(schema)');
  };
  return new Proxy(promise, {
    get: (_, name) =>
      name === 'then' || name === 'catch' || name === 'finally' ? promise[name].bind(promise) : refuse(),
    has: (_, name) => name === 'then' || refuse(),
    ownKeys: refuse,
  });
}
