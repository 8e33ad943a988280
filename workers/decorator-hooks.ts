/** Node runs these hooks for `import`, on a thread of its own. */
import { readFile } from 'node:fs/promises';
import type { InitializeHook, LoadHook, ResolveHook } from 'node:module';
import { fileURLToPath } from 'node:url';
import { compile, type CompilerOptions } from './decorators.js';
import { isNotFound, OPTIONAL } from './metadata-types.js';

let options: CompilerOptions = {};

export const initialize: InitializeHook<CompilerOptions> = (given) => {
  options = given;
};

export const resolve: ResolveHook = async (specifier, context, next) => {
  if (!specifier.startsWith(OPTIONAL)) return next(specifier, context);
  try {
    return await next(specifier.slice(OPTIONAL.length), context);
  } catch (error) {
    if (isNotFound(error)) return { url: 'data:text/javascript,', shortCircuit: true };
    throw error;
  }
};

export const load: LoadHook = async (url, context, next) => {
  const file = url.startsWith('file:') && context.format?.startsWith('module') ? fileURLToPath(url) : '';
  const source = /\.m?tsx?$/.test(file) ? await readFile(file, 'utf8') : '';
  const compiled = compile(source, file, 'esm', options);
  if (compiled === undefined) return next(url, context);
  return { format: 'module', source: compiled, shortCircuit: true };
};
