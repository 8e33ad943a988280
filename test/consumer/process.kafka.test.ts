// What a consumer leaves of itself in a process.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { LONG, scenario, until } from '../support/scenario.js';
import { project, service } from '../support/service.js';

const optionsOf = (s, more = {}) =>
  JSON.stringify({ topics: [s.topic], kafka: { 'bootstrap.servers': s.servers, 'group.id': s.group, ...more } });

test.for([
  ['CommonJS', 'main.cjs', "const { createConsumer } = require('keylane/consumer');", 'produce', {}],
  [
    'an ES module',
    'main.mjs',
    "import { createConsumer } from 'keylane/consumer';",
    'produce',
    { 'group.protocol': 'consumer' },
  ],
  [
    'CommonJS, with threads',
    'main.cjs',
    "const { createConsumer } = require('keylane/consumer');",
    "'./handler.cjs'",
    {},
  ],
])('a service in %s ends by itself after stop()', async ([, file, load, handler, kafka]) => {
  const s = await scenario();
  const out = await scenario();
  await s.produce(10);
  const produce = `({ value }, { produce }) => produce({ topic: '${out.topic}', value })`;
  const main = `${load}
    const produce = ${produce};
    const consumer = createConsumer({ ...${optionsOf(s, kafka)}, handler: ${handler}, shutdownTimeout: '10m' });
    process.once('SIGTERM', () => consumer.stop());
    consumer.start();`;
  project(s.dir, { [file]: main, 'handler.cjs': `module.exports = ${produce}` });
  const { child, exited } = service(s.dir, [file]);
  await s.caughtUp();
  child.kill('SIGTERM');
  expect(await exited).toBe(0);
  expect(await out.ends()).toEqual([10]);
});

test('a consumer that never reached a broker stops, and lets the process end', async () => {
  const s = await scenario({ create: false });
  const main = `import { createConsumer } from 'keylane/consumer';
    const consumer = createConsumer({ ...${optionsOf(s, { 'bootstrap.servers': '127.0.0.1:1' })}, handler() {} });
    const started = consumer.start().catch((error) => console.log(error.message));
    while (consumer.status().reason !== 'unreachable_broker') await new Promise((resolve) => setTimeout(resolve, 20));
    await Promise.all([consumer.stop(), started, consumer.closed]);`;
  project(s.dir, { 'main.mjs': main });
  const running = service(s.dir, ['main.mjs']);
  expect(await running.exited).toBe(0);
  expect(running.output).toContain('stopped before it had joined');
});

test.each(['cooperative-sticky', 'range'])(
  "after a bug of Keylane's own, closed rejects, the group is left, and the process ends (%s)",
  async (strategy) => {
    const s = await scenario();
    await s.produce(1);
    const main = `import { createConsumer } from 'keylane/consumer';
      import { Engine } from '${join(root, 'dist/src/core/index.js')}';
      const handler = (_, { signal }) => {
        Engine.prototype.tick = () => { throw new Error('staged'); };
        const timer = setInterval(() => undefined, 1000);
        return new Promise((resolve) => signal.addEventListener('abort', () => resolve(clearInterval(timer))));
      };
      const kafka = { 'partition.assignment.strategy': strategy, 'session.timeout.ms': 300000 };
      const options = ${optionsOf(s)};
      const consumer = createConsumer({ ...options, kafka: { ...options.kafka, ...kafka }, handler });
      await consumer.start();
      await consumer.closed.catch((error) => console.log(error.message));`.replace('strategy,', `'${strategy}',`);
    project(s.dir, { 'main.mjs': main });
    const running = service(s.dir, ['main.mjs']);
    expect(await running.exited).toBe(0);
    expect(running.output).toMatch(/^Keylane has hit a bug.*staged$/m);
    // With the member still in the group, this one would wait for its session to end.
    s.worker({ env: { KAFKA_PARTITION_ASSIGNMENT_STRATEGY: strategy } });
    await until('the next member to run the record', () => s.events('finish').length === 1);
  },
);

test.runIf(LONG).for([
  ["the caller's thread", 40, 100, 'handler'],
  ['a worker thread', 10, 20, "'./handler.mjs', workers: 1"],
])('starts and stops on %s leak no handle, thread or memory', async ([, warmUp, rounds, handler]) => {
  const s = await scenario();
  const out = await s.createTopic(`${s.topic}-out`);
  await s.produce(1, { bytes: 500_000 });
  const main = `import { readdirSync } from 'node:fs';
    import { setTimeout as sleep } from 'node:timers/promises';
    import { createConsumer } from 'keylane/consumer';
    import handler from './handler.mjs';
    // It also opens stdout, which is a handle.
    console.log('Warming up');
    const options = ${optionsOf(s, { 'fetch.wait.max.ms': 10 })};
    const handles = () => ({
      threads: readdirSync('/proc/self/task').length,
      files: readdirSync('/proc/self/fd').length,
      uv: process.report.getReport().libuv.length,
    });
    let collected = 0;
    const finalizer = new FinalizationRegistry(() => collected++);
    async function round(number) {
      const kafka = { ...options.kafka, 'group.id': options.kafka['group.id'] + number };
      const consumer = createConsumer({ ...options, kafka, logLevel: 'warn', commitInterval: '10ms', handler: ${handler} });
      finalizer.register(consumer.registry);
      await consumer.start();
      while (consumer.status().partitions[0].commitPoint !== 1) await sleep(5);
      await consumer.stop();
    }
    for (let number = 1; number <= ${warmUp + rounds}; number++) {
      await round(number);
      if (number !== ${warmUp} && number !== ${warmUp + rounds}) continue;
      // Timers that hold nothing alive may still refer to the last ones.
      while (collected < number) await sleep(100, gc());
      console.log(JSON.stringify({ handles: handles(), ...process.memoryUsage() }));
    }`;
  const source = `export default (_, { produce }) => produce({ topic: '${out}', value: 'x' });`;
  project(s.dir, { 'main.mjs': main, 'handler.mjs': source });
  const running = service(s.dir, ['--expose-gc', 'main.mjs'], { MALLOC_ARENA_MAX: '1' });
  expect(await running.exited).toBe(0);
  const [before, after] = running.lines.filter(({ handles }) => handles);
  expect(after.handles).toEqual(before.handles);
  expect(after.arrayBuffers - before.arrayBuffers).toBeLessThan(100_000);
  expect(after.heapUsed - before.heapUsed).toBeLessThan(3e6);
  expect(after.rss - before.rss).toBeLessThan(40e6);
});
