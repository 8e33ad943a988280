import type { Failure } from '../protocol/messages.js';
import { isError, messageOf, wordsIn } from '../protocol/thrown.js';
import { KIND, WAITS_FOR } from './errors.js';

const LONGEST_TEXT = 8192;
const DEEPEST_CAUSE = 3;
const MOST_LISTED = 10;
/** No request was sent, so the record cannot be the cause. A reset connection is left out, since there it can. */
const NO_CONNECTION: readonly unknown[] = [
  'ECONNREFUSED',
  'ENOTFOUND',
  'EAI_AGAIN',
  'EHOSTUNREACH',
  'EHOSTDOWN',
  'ENETUNREACH',
  'ENETDOWN',
  'EADDRNOTAVAIL',
  'UND_ERR_CONNECT_TIMEOUT',
];

/** Anything can be thrown, and looking at it can throw too. */
export function toFailure(thrown: unknown): Failure {
  try {
    const message = messageOf(thrown).slice(0, LONGEST_TEXT);
    const reach = cannotConnect(thrown, 0) && { unreachable: true };
    if (!isError(thrown)) return { kind: 'error', message, ...likeAnError(thrown), ...reach };
    const { [KIND]: mark, [WAITS_FOR]: waitsFor, delayMs } = thrown as unknown as Record<string | symbol, unknown>;
    const kind = mark === 'permanent' || mark === 'retry-later' ? mark : 'error';
    const delayed = kind === 'retry-later' && typeof delayMs === 'number' && delayMs >= 0 && delayMs < Infinity;
    return {
      kind,
      name: String(thrown.name === 'Error' ? thrown.constructor.name : thrown.name).slice(0, 100),
      message,
      stack: stackOf(thrown, 0),
      delayMs: delayed ? delayMs : undefined,
      ...reach,
      ...(typeof waitsFor === 'string' && { name: `${thrown.name}, ${waitsFor}`, blameless: true }),
    };
  } catch {
    return { kind: 'error', name: typeof thrown, message: 'the handler threw something that cannot be shown' };
  }
}

/** A name with several addresses fails with a list of errors. */
function cannotConnect(thrown: unknown, depth: number): boolean {
  if (typeof thrown !== 'object' || thrown === null || depth > 2 * DEEPEST_CAUSE) return false;
  const { code, syscall, cause, errors } = thrown as Record<string, unknown>;
  if (NO_CONNECTION.includes(code) || syscall === 'connect') return true;
  const listed: unknown[] = Array.isArray(errors) && depth <= DEEPEST_CAUSE ? errors.slice(0, MOST_LISTED) : [];
  return [cause, ...listed].some((each) => cannotConnect(each, depth + 1));
}

/** An error that has been through JSON keeps its name and its stack. */
function likeAnError(thrown: unknown): Pick<Failure, 'name' | 'stack'> {
  const { name, stack } = (thrown ?? {}) as { name?: unknown; stack?: unknown };
  // The name shows in the status, so it must not be a customer's.
  const isClass = typeof name === 'string' && /^\w{0,90}(Error|Exception)$/.test(name);
  return {
    name: isClass ? name : typeof thrown,
    ...(typeof stack === 'string' && { stack: stack.slice(0, LONGEST_TEXT) }),
  };
}

function stackOf(error: Error, depth: number): string {
  const own = String(error.stack).slice(0, LONGEST_TEXT);
  const { cause } = error;
  if (depth >= DEEPEST_CAUSE) return own;
  if (isError(cause)) return `${own}\nCaused by: ${stackOf(cause, depth + 1)}`;
  // Any other cause may be a record's data, so only what it says as an error is shown.
  const words = typeof cause === 'object' ? wordsIn(cause) : '';
  return words ? `${own}\nCaused by: ${words.slice(0, LONGEST_TEXT)}` : own;
}
