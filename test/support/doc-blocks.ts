import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/lib/shell.mjs';

const FENCED = /^( *)(`{3,})(\w*).*\n([^]*?)^\1\2 *$/gm;

/** The paths of the files in a folder, from the root. */
export function under(folder) {
  if (!existsSync(join(root, folder))) return [];
  return readdirSync(join(root, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = `${folder}/${entry.name}`;
    return !entry.isDirectory() ? [path] : entry.name === 'node_modules' ? [] : under(path);
  });
}

/** The paths of the manual's pages, from the root. */
export function pages() {
  return ['README.md', ...under('docs'), ...under('examples')].filter((path) => path.endsWith('.md'));
}

/** `line` is that of the code's first line. */
export function blocksOf(page) {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(FENCED)].map((match) => ({
    page,
    line: text.slice(0, match.index).split('\n').length + 1,
    language: match[3],
    code: match[4],
  }));
}

export function proseOf(page) {
  return readFileSync(join(root, page), 'utf8').replace(FENCED, '');
}
