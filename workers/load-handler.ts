import { pathToFileURL } from 'node:url';
import { routesOf, type ExportedRoute } from './exported-routes.js';

/** Gets the thread ready to import these modules. */
export async function prepareLoading(paths: readonly string[]): Promise<void> {
  process.setSourceMapsEnabled(true);
  const typed = paths.find((path) => /\.[cm]?tsx?$/.test(path));
  // Only now: the loader costs each thread time and memory.
  if (typed) (await import('./typescript.js')).registerTypeScript(typed);
}

export async function loadRoutes(path: string): Promise<ExportedRoute[]> {
  const module = (await import(pathToFileURL(path).href)) as { default?: { default?: unknown } };
  // A module that was compiled to CommonJS has its default export one level down.
  return routesOf(module.default?.default ?? module.default, `the default export of ${path}`);
}
