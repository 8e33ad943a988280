import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { pages, proseOf, under } from '../support/doc-blocks.js';

/** As GitHub makes them. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function resolves(page, to) {
  const [path, anchor] = decodeURI(to).split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(join(root, target))) return false;
  return anchor === undefined || !target.endsWith('.md') || anchorsOf(target).includes(anchor);
}

test('every relative link in the docs leads to a file, and to a heading if it names one', () => {
  const links = [...pages(), 'CHANGELOG.md', 'bench/README.md'].flatMap((page) =>
    [
      ...proseOf(page)
        .replace(/`[^`\n]*`/g, '')
        .matchAll(/\]\((?![a-z]+:)([^)\s]+)/g),
    ].map(([, to]) => ({ page, to })),
  );
  expect(links).not.toEqual([]);
  expect(links.filter(({ page, to }) => !resolves(page, to))).toEqual([]);
});

test('every page that a message or a comment names exists', () => {
  const folders = ['src', 'workers', 'native', 'scripts', 'deploy', 'examples', 'bench'];
  const mentions = [...folders.flatMap(under), '.env.example', 'Dockerfile', 'binding.gyp'].flatMap((file) =>
    [...readFileSync(join(root, file), 'utf8').matchAll(/\bdocs\/[\w/-]+\.md(?:#[\w-]+)?/g)].map(([to]) => ({
      file,
      to,
    })),
  );
  expect(mentions).not.toEqual([]);
  expect(mentions.filter(({ to }) => !resolves('README.md', to))).toEqual([]);
});
