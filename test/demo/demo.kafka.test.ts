import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';

test('the demo shows its progress, ends by itself and says what it checked', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['dist/src/cli/main.js', 'demo'], { cwd: root });
  expect(stdout).toMatch(/rate .* lag .* held partitions .* poll interval/);
  expect(stdout).toMatch(/ok +none lost: of 75,000 orders, 0 lost.*\nok +keys in order.*\nok +commit at the log end/);
});
