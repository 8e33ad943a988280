import Module, { createRequire, register } from 'node:module';
import { dirname } from 'node:path';
import { createFilesMatcher, getTsconfig, parseTsconfig, type TsConfigResult } from 'get-tsconfig';
import { register as registerForRequire } from 'tsx/cjs/api';
import { register as registerForImport } from 'tsx/esm/api';
import * as hooks from './decorator-hooks.js';
import { compile, type CompilerOptions } from './decorators.js';
import { orIfMissing } from './metadata-types.js';

/** The options without which a file does not load, beside `paths`. */
const NEEDED = ['baseUrl', 'experimentalDecorators', 'jsx', 'jsxFactory', 'jsxImportSource'] as const;

/** From these Nodes on, tsx's hooks run in this thread. Ours must be of the same kind, to come before them. */
const SYNC_HOOKS_SINCE: Partial<Record<number, string>> = { 22: '22.22.3', 24: '24.11.1', 25: '25.1' };

/** Lets this thread load TypeScript. */
export function registerTypeScript(path: string): void {
  const tsconfig = process.env.TSX_TSCONFIG_PATH ?? tsconfigOf(path);
  // Its hook for `require` takes no option. A thread's variables are its own copy.
  if (tsconfig) process.env.TSX_TSCONFIG_PATH = tsconfig;
  registerForImport({ tsconfig });
  registerForRequire();
  const options = tsconfig ? parseTsconfig(tsconfig).compilerOptions : undefined;
  if (options?.experimentalDecorators && options.emitDecoratorMetadata) registerDecorators(options);
}

/** The one nearest to the module, unless the working directory's has more that the module may need. */
function tsconfigOf(path: string): string | undefined {
  const [nearest, here] = [getTsconfig(dirname(path)), getTsconfig()];
  if (!nearest || !here) return (nearest ?? here)?.path;
  const own = neededIn(nearest);
  const hasMore = neededIn(here).some((name) => !own.includes(name));
  return (hasMore && (own.length === 0 || createFilesMatcher(here)(path)) ? here : nearest).path;
}

function neededIn({ config: { compilerOptions: options = {} } }: TsConfigResult): string[] {
  return [...NEEDED.filter((name) => options[name]), ...Object.keys(options.paths ?? {})];
}

/** tsx compiles with esbuild, which emits no metadata. So files with decorators are taken from it. */
function registerDecorators(options: CompilerOptions): void {
  Object.assign(globalThis, { keylaneOrIfMissing: orIfMissing });
  const { node } = process.versions;
  hooks.initialize([options, ['module', 'commonjs']]);
  if (node.localeCompare(SYNC_HOOKS_SINCE[parseInt(node)] ?? '26', 'en', { numeric: true }) >= 0)
    (Module as unknown as { registerHooks(given: typeof hooks): void }).registerHooks(hooks);
  else register('./decorator-hooks.js', import.meta.url, { data: [options, ['module']] });
  const { extensions } = createRequire(import.meta.url);
  const usual = extensions['.js'];
  for (const extension of ['.js', '.ts', '.tsx']) {
    const next = extensions[extension] ?? usual;
    // tsx has .cts files come by way of .js.
    const load = (module: NodeJS.Module, file: string): unknown => {
      const compiled = compile(file, false, options);
      if (compiled === undefined) return next?.(module, file);
      const compiling = module as NodeJS.Module & { _compile(code: string, file: string): unknown };
      return compiling._compile(compiled, file);
    };
    Object.defineProperty(extensions, extension, { value: load });
  }
}
