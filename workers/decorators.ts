import { pathToFileURL } from 'node:url';
import { transformSync as finish } from 'esbuild';
import type { TsConfigJsonResolved } from 'get-tsconfig';
import { transformSync, type HelperMode, type TransformResult } from 'oxc-transform';
import { __decorate, __metadata, __param } from 'tslib';
import { TYPE_HELPERS, withOptionalTypes } from './metadata-types.js';

export type CompilerOptions = NonNullable<TsConfigJsonResolved['compilerOptions']>;

/** The globals that the compiled code calls. It cannot import them, since it lies outside this package. */
export const HELPERS = {
  keylaneDecorators: { decorate: __decorate, decorateMetadata: __metadata, decorateParam: __param, ...TYPE_HELPERS },
};

/** Compiles a file as tsc does with `emitDecoratorMetadata`. Undefined for one without decorators. */
export function compile(
  source: string,
  file: string,
  format: 'cjs' | 'esm',
  options: CompilerOptions,
): string | undefined {
  if (!source.includes('@')) return undefined;
  const plain = stripTypes(source, file, options, false);
  // The usual loader reports a syntax error.
  if (
    plain.errors.some(({ severity }) => String(severity) === 'Error') ||
    !plain.code.includes('babelHelpers.decorate')
  )
    return undefined;
  const { code, map } = stripTypes(source, file, options, true);
  const mapUrl = `data:application/json;base64,${Buffer.from(JSON.stringify(map)).toString('base64')}`;
  const url = format === 'cjs' && { 'import.meta.url': JSON.stringify(pathToFileURL(file).href) };
  return finish(`${withOptionalTypes(code, plain.code, format)}\n//# sourceMappingURL=${mapUrl}`, {
    format,
    loader: 'jsx',
    tsconfigRaw: JSON.stringify({ compilerOptions: options }),
    platform: 'node',
    target: `node${process.versions.node}`,
    define: { babelHelpers: 'keylaneDecorators', ...url },
    keepNames: true,
    sourcemap: 'inline',
    sourcefile: file,
  }).code;
}

function stripTypes(source: string, file: string, options: CompilerOptions, withMetadata: boolean): TransformResult {
  const assignsFields = !(options.useDefineForClassFields ?? !/^es(\d|201\d|202[01])$/i.test(options.target ?? ''));
  return transformSync(file, source, {
    sourcemap: withMetadata,
    jsx: 'preserve',
    decorator: { legacy: true, emitDecoratorMetadata: withMetadata },
    helpers: { mode: 'External' as HelperMode },
    assumptions: { setPublicClassFields: assignsFields },
    typescript: {
      removeClassFieldsWithoutInitializer: assignsFields,
      onlyRemoveTypeImports: options.verbatimModuleSyntax,
      jsxPragma: options.jsxFactory,
      jsxPragmaFrag: options.jsxFragmentFactory,
    },
  });
}
