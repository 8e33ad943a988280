import { dirname, relative, resolve } from 'node:path';
import { ESLint } from 'eslint';
import ts from 'typescript';
import tseslint from 'typescript-eslint';
import { describe, expect, test } from 'vitest';

const root = resolve(import.meta.dirname, '..');
const { config } = ts.readConfigFile(resolve(root, 'tsconfig.json'), ts.sys.readFile);
const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, root);

test('no file imports itself by way of others, even for a type', () => {
  const imports = new Map(
    fileNames.map((file) => [
      file,
      ts
        .preProcessFile(ts.sys.readFile(file))
        .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
        .map(({ fileName }) => resolve(dirname(file), fileName.replace(/\.js$/, '.ts'))),
    ]),
  );
  const circles = [];
  const done = new Set();
  const visit = (file, path) => {
    if (path.includes(file))
      return circles.push([...path.slice(path.indexOf(file)), file].map((f) => relative(root, f)));
    if (done.has(file)) return;
    for (const next of imports.get(file) ?? []) visit(next, [...path, file]);
    done.add(file);
  };
  for (const file of fileNames) visit(file, []);
  expect([...imports.values()].flat().length).toBeGreaterThan(fileNames.length);
  expect(circles).toEqual([]);
});

test("each field of the core's classes is written in one file", () => {
  const core = fileNames.filter((file) => file.includes('/src/core/'));
  const program = ts.createProgram(core, options);
  const checker = program.getTypeChecker();
  const { FirstAssignment, LastAssignment, PlusPlusToken, MinusMinusToken } = ts.SyntaxKind;
  const targetOf = (node) => {
    const kind = ts.isBinaryExpression(node) && node.operatorToken.kind;
    if (kind >= FirstAssignment && kind <= LastAssignment) return node.left;
    return [PlusPlusToken, MinusMinusToken].includes(node.operator) ? node.operand : undefined;
  };
  const writers = new Map();
  for (const file of core) {
    const visit = (node) => {
      let target = targetOf(node);
      while (target && ts.isElementAccessExpression(target)) target = target.expression;
      const field = target && ts.isPropertyAccessExpression(target) && checker.getSymbolAtLocation(target.name);
      const owner = field?.valueDeclaration?.parent;
      if (owner && ts.isClassDeclaration(owner)) {
        const name = `${owner.name.text}.${field.name}`;
        writers.set(name, new Set(writers.get(name)).add(relative(root, file)));
      }
      ts.forEachChild(node, visit);
    };
    visit(program.getSourceFile(file));
  }
  expect([...writers.get('Partition.bytes')]).toEqual(['src/core/records/record-buffer.ts']);
  expect([...writers].filter(([, files]) => files.size > 1)).toEqual([]);
});

describe('the linter', () => {
  const eslint = new ESLint({ cwd: root, overrideConfig: tseslint.configs.disableTypeChecked });

  test.each([
    ['src/core/schedule/a.ts', '../group/index.js', true],
    ['src/core/schedule/a.ts', '../group/partition.js', false],
    ['src/core/schedule/a.ts', '../failure/index.js', false],
    ['src/core/group/a.ts', '../records/index.js', false],
    ['src/core/fetch/a.ts', '../engine.js', false],
    ['src/core/fetch/a.ts', 'node:fs', false],
    ['src/observe/a.ts', '../core/snapshot.js', false],
    ['src/tune/a.ts', '../drill/fleet.js', false],
    ['workers/a.ts', '../src/core/threads/runner.js', false],
  ])('says whether %s may import %s: %s', async (filePath, path, allowed) => {
    const [{ messages }] = await eslint.lintText(`export * from '${path}';\n`, { filePath });
    expect(messages.map(({ ruleId }) => ruleId)).toEqual(allowed ? [] : ['no-restricted-imports']);
  });
});
