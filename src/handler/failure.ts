import { types } from 'node:util';
import type { Failure } from '../protocol/messages.js';
import { KIND } from './errors.js';

const LONGEST_TEXT = 8192;
const DEEPEST_CAUSE = 3;

/** Anything can be thrown, and looking at it can throw too. */
export function toFailure(thrown: unknown): Failure {
  try {
    if (!isError(thrown)) return { kind: 'error', name: typeof thrown, message: String(thrown).slice(0, LONGEST_TEXT) };
    const { [KIND]: mark, delayMs } = thrown as { [KIND]?: unknown; delayMs?: unknown };
    const kind = mark === 'permanent' || mark === 'retry-later' ? mark : 'error';
    const delayed = kind === 'retry-later' && typeof delayMs === 'number' && delayMs >= 0 && delayMs < Infinity;
    return {
      kind,
      name: String(thrown.name === 'Error' ? thrown.constructor.name : thrown.name).slice(0, 100),
      message: String(thrown.message).slice(0, LONGEST_TEXT),
      stack: stackOf(thrown, 0),
      delayMs: delayed ? delayMs : undefined,
    };
  } catch {
    return { kind: 'error', name: typeof thrown, message: 'the handler threw something that cannot be shown' };
  }
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

function stackOf(error: Error, depth: number): string {
  const own = String(error.stack).slice(0, LONGEST_TEXT);
  return isError(error.cause) && depth < DEEPEST_CAUSE ? `${own}\nCaused by: ${stackOf(error.cause, depth + 1)}` : own;
}
