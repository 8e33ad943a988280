import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';

test('a worker loads when its packages are behind a link, as with pnpm, and its output is piped', () => {
  const folder = mkdtempSync(join(tmpdir(), 'keylane-linked-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ['package.json', 'dist/src', 'dist/workers'])
    cpSync(join(root, name), join(folder, name), { recursive: true });
  for (const name of ['node_modules', 'binaries', 'native']) symlinkSync(join(root, name), join(folder, name));

  const program = join(folder, 'dist/src/cli/main.js');
  const { stdout, stderr, status } = spawnSync(process.execPath, [program, 'run'], { env: {}, encoding: 'utf8' });
  expect({ stderr, status }).toEqual({ stderr: '', status: 2 });
  expect(JSON.parse(stdout)).toMatchObject({ event: 'bad-settings' });
});
