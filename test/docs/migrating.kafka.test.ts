import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { addon } from '../../src/kafka/addon.js';
import { blocksOf, proseOf } from '../support/doc-blocks.js';
import { range } from '../support/ownership.js';
import { scenario, until } from '../support/scenario.js';
import { project, service } from '../support/service.js';

const [kafkajs, rdkafka, after] = blocksOf('docs/learning/migrating.md').map(({ code }) => code);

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
