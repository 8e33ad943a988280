import { join } from 'node:path';
import { expect, test } from 'vitest';
import { letterOf } from '../support/dead-letters.js';
import { keylane } from '../support/oncall.js';
import { logged, range } from '../support/ownership.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { project } from '../support/service.js';
import { statusOf } from '../support/status.js';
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

test('records outwait their attempts and time for a schema that cannot be compiled, but a replay ends', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 1 });
  const registry = await startRegistry({
    '/schemas/ids/7': { schema: '"Nothing"' },
    '/schemas/ids/8': { schema: '"Nothing"' },
  });
  await s.produce(3, { make: (i) => ({ value: framed(7, [2 * i]) }) });
  const handler = `const { createDecoder } = require('keylane/schema-registry');
    const decoder = createDecoder({ url: '${registry.url}' });
    module.exports = async (record, { log }) => log.info({ event: 'decoded', number: await decoder.value(record) }, '');`;
  project(s.dir, { 'handler.cjs': handler });
  const env = { ...dead.env, KEYLANE_HANDLER: join(s.dir, 'handler.cjs'), KEYLANE_GIVE_UP_AFTER: '100ms' };
  const worker = s.worker({ cwd: s.dir, env });
  // A failed lookup is kept for a second, so the third comes long after the time to give up.
  await until('a third lookup', () => worker.events('record-failed').length > 0 && registry.requests.length > 2);
  await until('the status to name the schema', async () =>
    JSON.stringify(await statusOf(worker)).includes('schema 7 cannot be compiled'),
  );
  expect(await dead.offsets()).toEqual([]);
  registry.answers['/schemas/ids/7'] = { schema: '"int"' };
  await s.caughtUp();
  expect(
    worker
      .events('decoded')
      .map(({ number }) => number)
      .sort(),
  ).toEqual([0, 1, 2]);
  expect(await dead.offsets()).toEqual([]);

  await s.cluster.produceAll([{ ...letterOf(s, dead.topic, 9), value: framed(8) }]);
  const replay = await keylane(s, 'dead-letters replay', env);
  expect(replay.stdout).toMatch(/schema 8 cannot be compiled.*\n0 succeeded, and 1 failed again/);
  expect(registry.requests.at(-1)?.url).toBe(`/schemas/ids/8?subject=${s.topic}-value`);
});
