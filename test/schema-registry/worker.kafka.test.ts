import { expect, test } from 'vitest';
import { logged, range } from '../support/ownership.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario } from '../support/scenario.js';
import { project } from '../support/service.js';
import { framed, reply, startRegistry } from './mock-registry.js';

test('in a worker, a registry that is down is an outage, and only bad bytes are dead-lettered', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 1 });
  const registry = await startRegistry({ '/schemas/ids/1': { schema: '"int"' } });
  registry.respond = reply(503, '');
  await s.produce(60, { make: (i) => ({ value: i === 59 ? 'not framed' : framed(1, [2 * i]) }) });
  const handler = `const { createDecoder } = require('keylane/schema-registry');
    const decoder = createDecoder({ url: '${registry.url}' });
    module.exports = async (record, { log }) => log.info({ event: 'decoded', number: await decoder.value(record) }, '');`;
  project(s.dir, { 'handler.cjs': handler });
  const worker = s.worker({ cwd: s.dir, env: { ...dead.env, KEYLANE_HANDLER: 'handler.cjs' } });
  await logged(worker, 'outage', { active: true });
  registry.respond = undefined;
  await s.caughtUp();
  const numbers = worker.events('decoded').map(({ number }) => number);
  expect(numbers.sort((a, b) => a - b)).toEqual(range(0, 59));
  expect(await dead.offsets()).toEqual([59]);
});
