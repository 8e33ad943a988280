import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { blocksOf, pages } from '../support/doc-blocks.js';

const EXTENSIONS = { ts: 'mts', typescript: 'mts', js: 'mjs', javascript: 'mjs', mjs: 'mjs', cjs: 'cjs' };
/** They are too large to install for three recipes. */
const CLOUD_SDK = /^Cannot find module '(aws-msk-iam-sasl-signer-js|google-auth-library|@azure\/identity)'/;
const OPTIONS = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.es2023.d.ts'],
  types: ['node'],
  typeRoots: [join(root, 'node_modules/@types')],
  paths: { 'node-rdkafka': [join(root, 'binaries/node-rdkafka/index.d.ts')] },
  strict: true,
  allowJs: true,
  checkJs: true,
  skipLibCheck: true,
  allowImportingTsExtensions: true,
  noEmit: true,
};

/** Each block is a module beside its page, so `keylane` resolves through the package's exports, as it does for users. */
function typeErrors(blocks) {
  const files = new Map(blocks.map((b) => [join(root, `${b.page}.${b.line}.${EXTENSIONS[b.language]}`), b]));
  const host = ts.createCompilerHost(OPTIONS);
  host.fileExists = (path) => files.has(path) || ts.sys.fileExists(path);
  host.readFile = (path) => files.get(path)?.code ?? ts.sys.readFile(path);
  const program = ts.createProgram([...files.keys()], OPTIONS, host);
  const errors = ts.getPreEmitDiagnostics(program).filter(({ messageText }) => !CLOUD_SDK.test(String(messageText)));
  return errors.map(({ file, start, messageText }) => {
    const block = files.get(file?.fileName);
    const place = block
      ? `${block.page}:${block.line + file.getLineAndCharacterOfPosition(start).line}`
      : file?.fileName;
    return `${place}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`;
  });
}

test('every code sample in the docs type-checks, and a wrong one would not', () => {
  const samples = pages()
    .flatMap(blocksOf)
    .filter(({ language }) => language in EXTENSIONS);
  const code = "import { defineHandler } from 'keylane';\nexport default defineHandler((record) => record.key.length);";
  const wrong = ['ts', 'js'].map((language, i) => ({ page: 'docs/wrong.md', line: 10 * i, language, code }));
  expect(samples).not.toEqual([]);
  expect(typeErrors([...samples, ...wrong]).sort()).toEqual([
    "docs/wrong.md:11: 'record.key' is possibly 'null'.",
    "docs/wrong.md:1: 'record.key' is possibly 'null'.",
  ]);
});
