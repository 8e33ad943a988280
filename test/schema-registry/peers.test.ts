import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { startRegistry } from './mock-registry.js';

const root = resolve(import.meta.dirname, '../..');

test('a CommonJS bundle needs only the peer of the format that it meets, and waits for one that is missing or old', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'keylane-peers-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'node_modules/ajv'), { recursive: true });
  writeFileSync(join(folder, 'node_modules/ajv/package.json'), '{"version":"6.12.6"}');
  await build({
    entryPoints: [join(root, 'src/schema-registry/index.ts')],
    outfile: join(folder, 'entry.cjs'),
    bundle: true,
    platform: 'node',
    define: { 'import.meta.url': '__filename' },
  });
  const { url } = await startRegistry({
    '/schemas/ids/1': { schema: '"int"' },
    '/schemas/ids/2': { schemaType: 'PROTOBUF', schema: 'message A {}' },
    '/schemas/ids/3': { schemaType: 'JSON', schema: '{}' },
  });
  const script = `const { decode } = require('./entry.cjs').createDecoder({ url: '${url}' });
    Promise.all([1, 2, 3].map((id) => decode(Buffer.of(0, 0, 0, 0, id, 2)).catch(String)))
      .then((results) => console.log(JSON.stringify(results)));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script], { cwd: folder, env: {} });
  expect(JSON.parse(stdout)).toEqual([
    1,
    expect.stringMatching(/^RetryLaterError.*npm install protobufjs@8/),
    expect.stringMatching(/^RetryLaterError.*needs ajv 8, not 6\.12\.6/),
  ]);
});
