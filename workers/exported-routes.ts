import { types } from 'node:util';
import { CLAIMS_MARK, LIMIT_MARK } from '../src/handler/marks.js';
import type { BatchHandler, Handler } from '../src/handler/types.js';
import { filterText } from '../src/protocol/header-filter.js';
import { isObject } from '../src/protocol/is-object.js';
import type { RouteDescription } from '../src/protocol/messages.js';

const OPTIONAL_FUNCTIONS = ['setup', 'teardown', 'onAssigned', 'onRevoked', 'onLost', 'startOffset'] as const;

/** A boolean would pass for the name "false". */
const NAMES = ['name', 'deadLetterTopic'];

export type AnyHandler = Handler<unknown> | BatchHandler<unknown>;

export interface ExportedRoute {
  /** Routes that were given the same one have the same object. */
  handler: AnyHandler;
  description: RouteDescription;
}

export function isBatchHandler(handler: AnyHandler): handler is BatchHandler<unknown> {
  return typeof (handler as Partial<Handler>).handle !== 'function';
}

/** One handler gives one route. `what` says where it came from. */
export function routesOf(exported: unknown, what: string): ExportedRoute[] {
  if (!Array.isArray(exported)) {
    const handler = handlerOf(exported, what, ', or an array of routes');
    return [{ handler, description: kindOfHandler(handler) }];
  }
  if (exported.length === 0) throw new TypeError(`${what} is an array with no route in it`);
  const limits: unknown[] = [];
  return Array.from(exported, (route, index) => routeOf(route, index, limits));
}

/** The main thread reads the options, with the variables' own rules. `limits` collects those that routes share. */
function routeOf(route: unknown, index: number, limits: unknown[]): ExportedRoute {
  if (typeof route !== 'object' || route === null) {
    throw new TypeError(`route ${index + 1} must be an object with topics and a handler, not ${kindOf(route)}`);
  }
  const { topics: listed = [], handler: given, ...rest } = route as Record<string, unknown>;
  const topics = [listed].flat().map((entry) => {
    if (typeof entry === 'string' || types.isRegExp(entry)) return String(entry);
    throw new TypeError(`route ${index + 1}: topics must hold names and patterns, not ${kindOf(entry)}`);
  });
  const name = typeof rest.name === 'string' ? rest.name : topics.join(',');
  const handler = handlerOf(given, `the handler of route ${index + 1} (${name})`);
  if (!isBatchHandler(handler) && (handler as Partial<BatchHandler>).handleBatch !== undefined) {
    throw new TypeError(`the handler of route ${index + 1} (${name}) has both handle and handleBatch: keep one`);
  }
  const options: Record<string, string> = {};
  const unreadable: Record<string, string> = {};
  const limit = isObject(rest.rateLimit) && LIMIT_MARK in rest.rateLimit ? rest.rateLimit : undefined;
  if (limit && !limits.includes(limit)) limits.push(limit);
  // An empty one must not pass for no limit.
  if (limit) rest.rateLimit = String(limit.rate).trim() || "''";
  if (isObject(rest.filter)) rest.filter = filterText(rest.filter);
  for (const [option, value] of Object.entries(rest)) {
    if (typeof value === 'boolean' ? !NAMES.includes(option) : typeof value === 'string' || typeof value === 'number') {
      // As with a variable, an empty one is not set.
      if (String(value).trim() !== '') options[option] = String(value);
    } else if (value !== undefined) {
      unreadable[option] = kindOf(value);
    }
  }
  const shared = limit && { sharedLimit: limits.indexOf(limit) };
  return { handler, description: { ...kindOfHandler(handler), topics, options, unreadable, ...shared } };
}

function kindOfHandler(handler: AnyHandler): RouteDescription {
  return isBatchHandler(handler) ? { batches: true, claims: CLAIMS_MARK in handler.handleBatch } : { batches: false };
}

function handlerOf(given: unknown, what: string, orElse = ''): AnyHandler {
  const handler = (typeof given === 'function' ? { handle: given } : given) as Record<string, unknown> | undefined;
  if (typeof handler?.handle !== 'function' && typeof handler?.handleBatch !== 'function') {
    throw new TypeError(`${what} must be a function, or an object with a handle() or handleBatch() function${orElse}`);
  }
  const call = handler.handle ?? handler.handleBatch;
  // Calling one runs nothing, so every record would count as finished.
  if (types.isGeneratorFunction(call)) throw new TypeError(`${what} is a generator: take the * off`);
  if (/^class\b[^(]/.test(String(call))) throw new TypeError(`${what} is a class: give an instance of it`);
  const wrong = OPTIONAL_FUNCTIONS.find((name) => handler[name] !== undefined && typeof handler[name] !== 'function');
  if (wrong) throw new TypeError(`${wrong} in ${what} must be a function, not ${typeof handler[wrong]}`);
  return handler as unknown as AnyHandler;
}

function kindOf(value: unknown): string {
  return value === null || value === undefined
    ? String(value)
    : Array.isArray(value)
      ? 'an array'
      : `of type ${typeof value}`;
}
