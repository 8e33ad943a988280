import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { expectNestService, produceOrders, reserved } from '../support/nestjs.js';
import { scenario } from '../support/scenario.js';
import { project, service } from '../support/service.js';

async function example() {
  const s = await scenario();
  cpSync(join(root, 'examples/nestjs'), s.dir, { recursive: true });
  project(s.dir, {}, ['@nestjs', '@types', 'reflect-metadata', 'rxjs']);
  return s;
}

test('the service gets its providers, and stops before they close, with nothing repeated', async () => {
  const s = await example();
  expect(await service(s.dir, [join(root, 'node_modules/typescript/bin/tsc')]).exited).toBe(0);
  await expectNestService(s, s.dir);
});

test('its handler gets the same providers under keylane run, with no build', async () => {
  const s = await example();
  const dead = await produceOrders(s, 20);
  const worker = s.worker({ cwd: s.dir, env: { ...dead.env, KEYLANE_HANDLER: 'src/handler.ts' } });
  await worker.url();
  await Promise.race([s.caughtUp(), worker.exited]);
  expect(await worker.stop()).toBe(0);
  expect(reserved(worker.output.join('\n'))).toHaveLength(20);
  expect(worker.output.join('\n')).toContain('Closed after 20 entries');
});
