import { inspect } from 'node:util';
import type { Handler, HookContext } from '../src/handler/types.js';
import type { Call, CallName } from '../src/protocol/messages.js';

const CALLS: readonly CallName[] = ['onAssigned', 'onRevoked', 'onLost', 'startOffset', 'teardown'];

/** The calls that the main thread need make. */
export function callsOf(handler: Handler<unknown>): CallName[] {
  return CALLS.filter((name) => handler[name] !== undefined);
}

/** Returns the offset, for `startOffset`. */
export async function answer(
  handler: Handler<unknown>,
  call: Call,
  context: HookContext<unknown>,
): Promise<number | undefined> {
  if (call.name === 'startOffset') {
    const offset: unknown = (await handler.startOffset?.(call.partition, context)) ?? undefined;
    if (offset === undefined || (typeof offset === 'number' && Number.isSafeInteger(offset) && offset >= 0))
      return offset;
    throw new TypeError(`startOffset must return a whole number from 0, or undefined; it gave ${inspect(offset)}`);
  }
  if (call.name === 'teardown') await handler.teardown?.(context);
  else await handler[call.name]?.(call.partitions, context);
  return undefined;
}
