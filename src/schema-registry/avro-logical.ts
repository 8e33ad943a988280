import { isNumber, splitNumber } from 'lossless-json';
import type { AvroType } from './avro-types.js';
import { fit64, fitBytes, fitDate, fitText, kindOf } from './fit.js';
import { Misfit } from './misfit.js';

export interface Logical {
  /** The kinds that it takes beside its underlying type's. */
  kinds: string[];
  /** Gives the underlying value. */
  convert: (value: unknown) => unknown;
}

const DAY_MS = 86_400_000;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** By the logical type and the underlying one. */
const LOGICALS: Record<string, Logical | undefined> = {
  'date int': fromDate((ms) => {
    if (ms % DAY_MS !== 0) throw new Misfit('a date has no time of day: give a Date at midnight in UTC');
    return ms / DAY_MS;
  }),
  'timestamp-millis long': fromDate((ms) => ms),
  'timestamp-micros long': fromDate((ms) => BigInt(ms) * 1000n),
  'timestamp-nanos long': fromDate((ms) => BigInt(ms) * 1_000_000n),
  'time-millis int': timeOfDay(DAY_MS),
  'time-micros long': timeOfDay(DAY_MS * 1000),
  'uuid string': { kinds: [], convert: fitUuid },
  'uuid fixed': {
    kinds: ['string'],
    convert: (value) => (typeof value === 'string' ? Buffer.from(fitUuid(value).replaceAll('-', ''), 'hex') : value),
  },
};

/** As the specification says, a logical type that is unknown or invalid counts as its underlying type. */
export function logicalOf(type: AvroType): Logical | undefined {
  const { logicalType, precision, scale = 0 } = type.node ?? {};
  if (logicalType !== 'decimal') return LOGICALS[`${String(logicalType)} ${type.type}`];
  if (type.type !== 'bytes' && type.type !== 'fixed') return undefined;
  if (!isCount(precision) || !isCount(scale) || precision < Math.max(1, scale)) return undefined;
  return decimal(precision, scale, type.type === 'fixed' ? type.size : undefined);
}

function isCount(value: unknown): value is number {
  return Number.isInteger(value) && (value as number) >= 0;
}

function fromDate(convert: (ms: number) => unknown): Logical {
  return { kinds: ['Date'], convert: (value) => (kindOf(value) === 'Date' ? convert(fitDate(value as Date)) : value) };
}

function timeOfDay(perDay: number): Logical {
  const convert = (value: unknown): bigint => {
    const time = fit64(value, true);
    if (time < 0 || time >= perDay) throw new Misfit('it is not within a day');
    return time;
  };
  return { kinds: [], convert };
}

function fitUuid(value: unknown): string {
  const text = fitText(value);
  if (!UUID.test(text)) throw new Misfit('it is not a UUID');
  return text;
}

function decimal(precision: number, scale: number, size: number | undefined): Logical {
  const tooLong = (): Misfit => new Misfit(`it has more digits than the precision of ${precision} allows`);
  const convert = (value: unknown): Uint8Array => {
    if (typeof value !== 'string' && typeof value !== 'number') {
      const bytes = fitBytes(value);
      if (bytes.length === 0) throw new Misfit('a decimal takes at least one byte');
      const unscaled = BigInt.asIntN(8 * bytes.length, BigInt(`0x${Buffer.from(bytes).toString('hex')}`));
      if (String(unscaled < 0 ? -unscaled : unscaled).length > precision) throw tooLong();
      return bytes;
    }
    if (!isNumber(String(value))) throw new Misfit("it is not a decimal number, such as '12.34'");
    const { sign, digits, exponent } = splitNumber(String(value));
    if (digits === '0') return bytesOf(0n, size);
    if (typeof value === 'number' && digits.length > 15 && !Number.isSafeInteger(value)) {
      throw new Misfit('a number with this many digits may have been rounded already: give a string');
    }
    // The exponent is that of the first digit.
    const length = exponent + 1 + scale;
    if (length < digits.length) throw new Misfit(`it has more decimal places than the scale of ${scale} allows`);
    if (length > precision) throw tooLong();
    return bytesOf(BigInt(sign + digits.padEnd(length, '0')), size);
  };
  return { kinds: ['string', 'number'], convert };
}

/** In two's complement, with the highest byte first. */
function bytesOf(unscaled: bigint, size = 1): Buffer {
  let length = size;
  while (BigInt.asIntN(8 * length, unscaled) !== unscaled) length++;
  const hex = BigInt.asUintN(8 * length, unscaled).toString(16);
  return Buffer.from(hex.padStart(2 * length, '0'), 'hex');
}
