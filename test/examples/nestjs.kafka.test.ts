// test/nestjs builds the example's service, and runs it on both transports.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { produceOrders, reserved } from '../support/nestjs.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario } from '../support/scenario.js';
import { project } from '../support/service.js';

test("the example's handler gets the same providers under keylane run, with no build", async () => {
  const s = await scenario();
  cpSync(join(root, 'examples/nestjs'), s.dir, { recursive: true });
  project(s.dir, {}, ['@nestjs', '@types', 'class-validator', 'reflect-metadata', 'rxjs']);
  const dead = await deadLetters(s);
  await produceOrders(s, 0, 20);
  const worker = s.worker({ cwd: s.dir, env: { ...dead.env, KEYLANE_HANDLER: 'src/handler.ts' } });
  await worker.url();
  await Promise.race([s.caughtUp(), worker.exited]);
  expect(await worker.stop()).toBe(0);
  expect(reserved(worker.output.join('\n'))).toHaveLength(20);
  expect(worker.output.join('\n')).toContain('Closed after 20 entries');
  expect(await dead.offsets()).toEqual([0]);
});
