import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const PLACES = ['cli', 'config', 'core', 'demo', 'drill', 'handler', 'kafka', 'observe', 'pool', 'runtime', 'tune'];
const NATIVE = { regex: '^node-rdkafka', message: 'Only src/kafka touches node-rdkafka.' };

/** The import rules of docs/architecture.md. Anyone may import src/protocol. */
function place(folder, mayImport, more = []) {
  const others = PLACES.filter((name) => !mayImport.includes(name) && folder !== `src/${name}`);
  const outside = {
    regex: `^(\\.\\./)+(src/)?(${others.join('|')}|workers)/`,
    message: `See what ${folder} may import.`,
  };
  const patterns = [outside, ...(folder === 'src/kafka' ? [] : [NATIVE]), ...more];
  return { files: [`${folder}/**/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  { ignores: ['dist', '.cache', 'build', '**/node_modules'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.ts', 'workers/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-non-null-assertion': 'error',
      'no-restricted-imports': ['error', { patterns: [NATIVE] }],
    },
  },
  place('src/core', [], [{ regex: '^(?!\\.|node:zlib$)|/(clock|logger)\\.js$', message: 'The core does no I/O.' }]),
  {
    files: ['src/core/**/*.ts'],
    rules: {
      'no-restricted-globals': [
        'error',
        'process',
        'console',
        'Date',
        'performance',
        'setTimeout',
        'setInterval',
        'setImmediate',
      ],
      'no-restricted-properties': [
        'error',
        { object: 'Math', property: 'random', message: 'Randomness is passed in.' },
      ],
    },
  },
  place('src/protocol', []),
  place('src/config', []),
  place('src/handler', []),
  place('src/kafka', ['core']),
  place('src/pool', ['core']),
  place('src/observe', ['core']),
  {
    files: ['src/observe/{browser/*,status-view,wording}.ts'],
    rules: { 'no-restricted-globals': ['error', ...Object.keys(globals.node).filter((n) => !(n in globals.browser))] },
  },
  place('workers', ['core', 'handler']),
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
);
