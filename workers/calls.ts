import { inspect } from 'node:util';
import type { HookContext, Hooks } from '../src/handler/types.js';
import { callClean } from '../src/protocol/clean-context.js';
import type { Call, CallName } from '../src/protocol/messages.js';
import type { Lifecycle } from './shared-setups.js';

const CALLS: readonly CallName[] = ['onAssigned', 'onRevoked', 'onLost', 'startOffset', 'teardown'];

/** A handler that has been set up in this thread. Routes with the same handler share one. */
export interface SetUp<Handler extends Hooks<unknown> = Hooks<unknown>> {
  handler: Handler;
  /** Whose `teardown` to call. */
  lifecycle: Lifecycle;
  context: HookContext<unknown>;
}

/** The calls that the main thread need make. Spans are flushed at every teardown. */
export function callsOf(routes: readonly SetUp[]): CallName[] {
  return CALLS.filter((name) => name === 'teardown' || routes.some(({ handler }) => handler[name] !== undefined));
}

/** Returns the offset, for `startOffset`. Each handler hears only of its own routes' partitions. */
export async function answer(routes: readonly SetUp[], call: Call): Promise<number | undefined> {
  if (call.name === 'startOffset') {
    const { route, ...partition } = call.partition;
    const { handler, context } = routes[route];
    const offset: unknown = (await callClean(() => handler.startOffset?.(partition, context))) ?? undefined;
    if (offset === undefined || (typeof offset === 'number' && Number.isSafeInteger(offset) && offset >= 0))
      return offset;
    throw new TypeError(`startOffset must return a whole number from 0, or undefined; it gave ${inspect(offset)}`);
  }
  // One that throws must not cut another's short.
  const results = await Promise.allSettled(
    [...new Set(routes)].map(async (setUp) => {
      const { handler, context } = setUp;
      if (call.name === 'teardown') return callClean(() => setUp.lifecycle.teardown?.(context));
      const own = call.partitions
        .filter(({ route }) => routes[route] === setUp)
        .map(({ topic, partition }) => ({ topic, partition }));
      if (own.length > 0) await callClean(() => handler[call.name]?.(own, context));
    }),
  );
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  return undefined;
}
