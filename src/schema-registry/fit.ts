// What Avro and Protobuf take for each type. Each function gives a value that is written whole, or throws a Misfit.
import { stepOf } from '../handler/standard-schema.js';
import { Misfit } from './misfit.js';

const BUILT_IN_KINDS: Record<string, string | undefined> = {
  '[object Object]': 'object',
  '[object Uint8Array]': 'buffer',
};

/** As `typeof`, but an array is 'array', bytes are 'buffer', and other built-in objects go by their class, as in 'Date'. */
export function kindOf(value: unknown): string {
  if (typeof value !== 'object') return typeof value;
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'array';
  // Not `instanceof`: Jest has classes of its own.
  const tag = Object.prototype.toString.call(value);
  return BUILT_IN_KINDS[tag] ?? tag.slice(8, -1);
}

export function wrongKind(expected: string, value: unknown): Misfit {
  return new Misfit(
    value === undefined ? `it is missing: give ${expected}` : `expected ${expected}, got ${kindOf(value)}`,
  );
}

export function fitBoolean(value: unknown): boolean {
  if (typeof value !== 'boolean') throw wrongKind('a boolean', value);
  return value;
}

export function fitText(value: unknown): string {
  if (typeof value !== 'string') throw wrongKind('a string', value);
  if (/\p{Surrogate}/u.test(value)) {
    throw new Misfit('it has half of a surrogate pair, which UTF-8 cannot hold: call toWellFormed()');
  }
  return value;
}

export function fitBytes(value: unknown): Uint8Array {
  if (kindOf(value) !== 'buffer') throw wrongKind('a Buffer', value);
  return value as Uint8Array;
}

export function fit32(value: unknown, signed: boolean): number {
  const number = Number(fitWhole(value));
  if (number !== (signed ? number | 0 : number >>> 0)) throw outOfRange(32, signed);
  return number;
}

export function fit64(value: unknown, signed: boolean): bigint {
  const whole = fitWhole(value);
  if (typeof whole === 'number' && !Number.isSafeInteger(whole)) {
    throw new Misfit('a number this large may have been rounded already: give a bigint');
  }
  const long = BigInt(whole);
  if (long !== (signed ? BigInt.asIntN(64, long) : BigInt.asUintN(64, long))) throw outOfRange(64, signed);
  return long;
}

function fitWhole(value: unknown): number | bigint {
  if (typeof value === 'bigint') return value;
  if (typeof value !== 'number') throw wrongKind('an integer', value);
  if (!Number.isInteger(value)) throw new Misfit('it is not a whole number');
  return value;
}

function outOfRange(bits: number, signed: boolean): Misfit {
  return new Misfit(`it is out of the range of ${signed ? 'a signed' : 'an unsigned'} ${bits}-bit integer`);
}

export function fitDouble(value: unknown): number {
  if (typeof value !== 'number') throw wrongKind('a number', value);
  return value;
}

/** No float is 0.1, and no double either. It fits if the nearest float gives back every digit. */
export function fitFloat(value: unknown): number {
  const number = fitDouble(value);
  const float = Math.fround(number);
  if (Object.is(float, number)) return float;
  const digits = number.toExponential().replace(/e.*|\D/g, '').length;
  if (!Number.isSafeInteger(number) && Number(float.toPrecision(digits)) === number) return float;
  throw new Misfit('a 32-bit float would round it: call Math.fround(), or make the field a double');
}

/** Milliseconds since 1970. */
export function fitDate(date: Date): number {
  if (Number.isNaN(date.getTime())) throw new Misfit('it is an invalid Date');
  return date.getTime();
}

export function fitArray(value: unknown): unknown[] {
  if (!Array.isArray(value)) throw wrongKind('an array', value);
  return value;
}

export function fitEntries(value: unknown): [unknown, unknown][] {
  const kind = kindOf(value);
  if (kind === 'Map') return [...(value as Map<unknown, unknown>)];
  if (kind !== 'object') throw wrongKind('an object or a Map', value);
  return Object.entries(value as object);
}

/** A field that the schema lacks would be lost. */
export function fitFields(value: unknown, fields: ReadonlySet<string>, typeName: string): Record<string, unknown> {
  if (kindOf(value) !== 'object') throw wrongKind(`an object for ${typeName}`, value);
  const object = value as Record<string, unknown>;
  for (const key of Object.keys(object)) {
    if (!fields.has(key) && object[key] !== undefined) throw new Misfit(`${typeName} has no such field`, [stepOf(key)]);
  }
  return object;
}

/** A class's getters count, but what every object inherits does not. */
export function fieldOf(object: Record<string, unknown>, key: string): unknown {
  return key in Object.prototype && !Object.hasOwn(object, key) ? undefined : object[key];
}
