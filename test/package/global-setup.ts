import { join } from 'node:path';
import { root, run } from '../../scripts/lib/shell.mjs';

export default function pack(project) {
  const made = run(process.execPath, ['scripts/package.mjs', '--out', join(root, 'build/package')]);
  project.provide('tarball', made.trim());
}
