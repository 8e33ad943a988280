/** Hooks for `import`. Where Node runs them on a thread of its own, `next` returns a promise. */
import type { LoadHook, ResolveHook } from 'node:module';
import { fileURLToPath } from 'node:url';
import { compile, type CompilerOptions } from './decorators.js';
import { OPTIONAL, orIfMissing } from './metadata-types.js';

let [options, formats]: [CompilerOptions, string[]] = [{}, []];

export function initialize(given: [CompilerOptions, string[]]): void {
  [options, formats] = given;
}

export const resolve: ResolveHook = (specifier, context, next) => {
  if (!specifier.startsWith(OPTIONAL)) return next(specifier, context);
  const empty = { url: 'data:text/javascript,', shortCircuit: true };
  return orIfMissing(() => next(specifier.slice(OPTIONAL.length), context), empty);
};

export const load: LoadHook = (url, context, next) => {
  const format = formats.find((each) => context.format?.startsWith(each));
  const file = format && url.startsWith('file:') ? fileURLToPath(url) : '';
  const source = compile(file, format === 'module', options);
  if (source === undefined) return next(url, context);
  // Without that flag, Node 22 gives CommonJS a `require` that has no cache and skips the hooks for it.
  return { format, source, shortCircuit: true, shouldBeReloadedByCJSLoader: format === 'commonjs' };
};
