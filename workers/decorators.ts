import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { TsConfigJsonResolved } from 'get-tsconfig';
import type TS from 'typescript';
import { importedNames, optionalTypes, type Transformer } from './metadata-types.js';

export type CompilerOptions = NonNullable<TsConfigJsonResolved['compilerOptions']>;

/** Compiles a file as tsc does with `emitDecoratorMetadata`. Undefined for one without decorators. */
export function compile(file: string, esm: boolean, given: CompilerOptions): string | undefined {
  const source = /\.[cm]?tsx?$/.test(file) ? readFileSync(file, 'utf8') : '';
  if (!source.includes('@')) return undefined;
  // Only now: it costs a thread time and memory.
  const ts = createRequire(import.meta.url)('typescript') as typeof TS;
  const isDecorated = (node: TS.Node): boolean => ts.isDecorator(node) || !!ts.forEachChild(node, isDecorated);
  if (!isDecorated(ts.createSourceFile(file, source, ts.ScriptTarget.Latest))) return undefined;

  const { options } = ts.convertCompilerOptionsFromJson(given, '');
  const emit = (asEsm: boolean, emitDecoratorMetadata: boolean, after: Transformer): TS.TranspileOutput => {
    const impliedNodeFormat = asEsm ? ts.ModuleKind.ESNext : ts.ModuleKind.CommonJS;
    return ts.transpileModule(source, {
      fileName: file,
      reportDiagnostics: true,
      transformers: { before: [() => (root) => Object.assign(root, { impliedNodeFormat })], after: [after] },
      compilerOptions: {
        ...Object.fromEntries(Object.entries(options).filter(([name]) => /^(jsx|strict|verbatim)/.test(name))),
        ...(!given.jsx?.startsWith('react-jsx') && { jsx: ts.JsxEmit.React }),
        useDefineForClassFields:
          given.useDefineForClassFields ?? (options.target ?? ts.ScriptTarget.Latest) >= ts.ScriptTarget.ES2022,
        target: ts.ScriptTarget.ES2022,
        module: ts.ModuleKind.NodeNext,
        inlineSourceMap: true,
        experimentalDecorators: true,
        emitDecoratorMetadata,
      },
    });
  };
  let used: string[] = [];
  const { diagnostics } = emit(true, false, () => (root) => {
    used = root.statements.flatMap((each) => importedNames(ts, each).map(({ local }) => local));
    return root;
  });
  // The usual loader reports a syntax error.
  if (diagnostics?.some((each) => each.file)) return undefined;
  return emit(esm, true, optionalTypes(ts, used, esm)).outputText;
}
