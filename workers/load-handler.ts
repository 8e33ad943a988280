import { pathToFileURL } from 'node:url';
import type { Handler } from '../src/handler/types.js';

const OPTIONAL_FUNCTIONS = ['setup', 'teardown', 'onAssigned', 'onRevoked', 'onLost', 'startOffset'] as const;

export async function loadHandler(path: string): Promise<Handler<unknown>> {
  process.setSourceMapsEnabled(true);
  if (/\.[cm]?tsx?$/.test(path)) {
    // Only now: the loader costs each thread time and memory.
    const [esm, cjs] = await Promise.all([import('tsx/esm/api'), import('tsx/cjs/api')]);
    esm.register();
    cjs.register();
  }
  const module = (await import(pathToFileURL(path).href)) as { default?: { default?: unknown } };
  // A module that was compiled to CommonJS has its default export one level down.
  const exported: unknown = module.default?.default ?? module.default;
  const handler = (typeof exported === 'function' ? { handle: exported } : exported) as
    Record<string, unknown> | undefined;
  if (typeof handler?.handle !== 'function') {
    throw new TypeError(`the default export of ${path} must be a function, or an object with a handle() function`);
  }
  const wrong = OPTIONAL_FUNCTIONS.find((name) => handler[name] !== undefined && typeof handler[name] !== 'function');
  if (wrong) throw new TypeError(`${wrong} in ${path} must be a function, not ${typeof handler[wrong]}`);
  return handler as unknown as Handler<unknown>;
}
