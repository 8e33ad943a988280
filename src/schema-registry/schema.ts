import { RetryLaterError, WAITS_FOR } from '../handler/errors.js';

/** A schema with all that it refers to. One that is reached by two ways is the same object both times. */
export interface Schema {
  type: string;
  text: string;
  references: { name: string; schema: Schema }[];
}

/** Decodes what follows the schema's id. Only Protobuf has `indexes`, and they are apart only when a header held the id. */
export type Codec = (payload: Buffer, indexes: Buffer | undefined) => unknown;

/** Encodes what follows the schema's id, or throws a Misfit. */
export type Writer = (value: unknown) => Uint8Array;

/** Says what is wrong with a record's bytes, and never quotes them. A library's own errors may. */
export class Malformed extends Error {}

/** A schema that cannot be compiled is no fault of its records, and would send them all to the dead-letter topic. */
export function unusable(what: string, cause: unknown, advice = ''): Error {
  const error = new RetryLaterError(`${what}: ${(cause as Error).message}${advice}`, { cause });
  return Object.assign(error, { [WAITS_FOR]: what });
}

/** All that a schema refers to, the nearest first. */
export function namedReferences({ references }: Schema): Schema['references'] {
  const all = new Set(references);
  for (const { schema } of all) for (const reference of schema.references) all.add(reference);
  return [...all];
}
