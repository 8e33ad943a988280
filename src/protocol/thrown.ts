import { inspect, types } from 'node:util';

/** Where frameworks and APIs put the words of an error, the best first. */
const WORDS = ['message', 'error_description', 'detail', 'details', 'msg', 'reason', 'error', 'errors', 'err', 'cause'];
const DEEPEST = 4;
const MOST_LISTED = 10;

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** What a thrown value says, be it an error or not. Looking at it can throw. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown !== 'object' || thrown === null) return String(thrown);
  if (isError(thrown)) return wordsIn(thrown);
  return wordsIn(thrown) || summaryOf(thrown);
}

/** Empty when it has none. */
export function wordsIn(value: unknown, depth = 0): string {
  if (typeof value === 'string') return value;
  if (typeof value !== 'object' || value === null || depth > DEEPEST) return '';
  if (Array.isArray(value)) {
    const listed = value.slice(0, MOST_LISTED).map((each) => wordsIn(each, depth + 1));
    return listed.filter(Boolean).join('; ');
  }
  for (const name of WORDS) {
    const field: unknown = Reflect.get(value, name);
    const words = wordsIn(field, depth + 1);
    if (words) return words;
    if (name === 'message' && field) return summaryOf(field);
  }
  return '';
}

/** Only the first level: below it, a thrown response holds its request, with the credentials. */
function summaryOf(value: unknown): string {
  const own = typeof (value as object).toString === 'function' ? String(value) : '';
  return own && !own.includes('[object ') ? own : inspect(value, { depth: 0, breakLength: Infinity });
}
