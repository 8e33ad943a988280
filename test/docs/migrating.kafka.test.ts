import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { addon } from '../../src/kafka/addon.js';
import { blocksOf, proseOf } from '../support/doc-blocks.js';
import { range } from '../support/ownership.js';
import { readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { project, service } from '../support/service.js';

const [kafkajs, rdkafka, after, oldProducer, newProducer, integration] = blocksOf('docs/learning/migrating.md').map(
  ({ code }) => code,
);

test.for([
  ['KafkaJS', kafkajs],
  ['node-rdkafka', rdkafka],
])("the page's program takes over a group from its %s one, and goes on where that stopped", async ([, before]) => {
  const s = await scenario({ partitions: 2 });
  const local = (code) =>
    code.replace('localhost:9092', s.servers).replace("'stock'", `'${s.group}'`).replace("'orders'", `'${s.topic}'`);
  project(s.dir, { 'before.mjs': local(before), 'after.mjs': local(after) }, ['kafkajs', 'node-rdkafka']);
  for (const [round, file] of ['before.mjs', 'after.mjs'].entries()) {
    const ids = range(50 * round, 50 * round + 50);
    await s.produce(50, {
      make: (i) => ({ value: JSON.stringify({ id: ids[i] }), headers: { tenant: `t${ids[i]}` } }),
    });
    const running = service(s.dir, [file]);
    const reserved = () => running.output.match(/^reserved .*/gm) ?? [];
    await until(`${file} to do its work`, () => reserved().length >= 50);
    await s.caughtUp();
    running.child.kill('SIGTERM');
    expect(await running.exited).toBe(0);
    expect(reserved().sort()).toEqual(ids.map((id) => `reserved ${id} for t${id}`).sort());
  }
});

test("the page's two producers write the same records to the same partitions", async () => {
  const s = await scenario({ create: false });
  project(s.dir, {}, ['kafkajs']);
  const written = async (name, code) => {
    const topic = await s.createTopic(`${s.topic}.${name}`, 5);
    const local = code.replace('localhost:9092', s.servers).replace("'orders'", `'${topic}'`);
    expect(await service(s.dir, ['--input-type=module', '-e', local]).exited).toBe(0);
    const records = await readTopic(s, topic, 5);
    return records.map(({ partition, key, value, headers }) => `${partition} ${key} ${value} ${headers}`).sort();
  };
  const before = await written('before', oldProducer);
  expect(before).toHaveLength(3);
  expect(await written('after', newProducer)).toEqual(before);
});

test("the page's test passes", async () => {
  const { dir } = await scenario({ create: false });
  project(dir, { 'orders.test.mjs': integration });
  const running = service(dir, ['--test-reporter=tap', 'orders.test.mjs']);
  expect(await running.exited).toBe(0);
  expect(running.output).toContain('# pass 1');
});

test("the page names each of KafkaJS's consumer options, and only properties that librdkafka has", () => {
  const page = proseOf('docs/learning/migrating.md');
  const types = readFileSync(join(root, 'node_modules/kafkajs/types/index.d.ts'), 'utf8');
  const options = [...types.matchAll(/^export \w+ (?:KafkaConfig|ConsumerConfig|ConsumerRunConfig) [^]*?^\}/gm)]
    .flatMap(([block]) => [...block.matchAll(/^ {2}(\w+)\??:/gm)])
    .map(([, name]) => name);
  expect(options.length).toBeGreaterThan(30);
  expect(options.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
  const tables = page.slice(page.indexOf("## KafkaJS's options"));
  const properties = [...tables.matchAll(/`([a-z]+(?:\.[a-z]+)+)`/g)].map(([, name]) => name);
  expect(properties.filter((name) => !addon.checkProperty(name, '').known)).toEqual([]);
});
