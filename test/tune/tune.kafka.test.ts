import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { command } from '../support/command.js';
import { leftovers } from '../support/leftovers.js';
import { scenario } from '../support/scenario.js';

/** Leaves two or three settings to try. */
const BRIEF = ['--trial-time', '1s', '--max-threads', '1', '--max-concurrency', '2', '--max-buffer', '8MiB'];
const SETTINGS = /\nKEYLANE_WORKERS=1\nKEYLANE_CONCURRENCY=[12]\nKEYLANE_BUFFER_BYTES=8MiB\n$/;

function tune(s, args, env) {
  const all = ['tune', '--prefix', `tune-${s.topic}`, ...BRIEF, ...args];
  return command(all, { KAFKA_BOOTSTRAP_SERVERS: s.servers, ...env }).ended;
}

/** The user's settings, with a handler that notes each record's group and rejects the first. */
async function userEnv(s) {
  const handler = join(s.dir, 'handler.mjs');
  writeFileSync(
    handler,
    `import { appendFileSync } from 'node:fs';
     import { setTimeout as sleep } from 'node:timers/promises';
     export default async (record) => {
       appendFileSync(${JSON.stringify(join(s.dir, 'groups'))}, process.env.KAFKA_GROUP_ID + '\\n');
       await sleep(20, record.offset === 0 && record.json());
     };`,
  );
  return {
    KAFKA_GROUP_ID: s.group,
    KAFKA_AUTO_OFFSET_RESET: 'latest',
    KEYLANE_TOPICS: s.topic,
    KEYLANE_HANDLER: handler,
    KEYLANE_DEAD_LETTER_TOPIC: await s.createTopic(`${s.topic}-dead`),
  };
}

test("a synthetic workload is measured on a scratch topic, and the user's handler does not run", async () => {
  const s = await scenario();
  const run = await tune(s, ['--latency', '20 ms', '--cpu', '100us', '--partitions', '2'], await userEnv(s));
  expect(run).toMatchObject({ status: 0, stdout: expect.stringMatching(SETTINGS) });
  expect(run.stdout).toContain('Bottleneck: ');
  const means = [...run.stderr.matchAll(/handler mean ([\d.]+)ms/g)].map((match) => Number(match[1]));
  expect(means).toHaveLength(2);
  expect(Math.min(...means)).toBeGreaterThan(18);
  expect(() => readFileSync(join(s.dir, 'groups'))).toThrow('ENOENT');
  const stem = /Filling (\S+)-records/.exec(run.stderr)[1];
  expect(await leftovers(s.cluster, stem, [`${stem}-1`, `${stem}-2`])).toEqual([]);
});

test("the user's handler runs in throwaway groups, and their group and dead-letter topic stay as they were", async () => {
  const s = await scenario();
  await s.produce(20_000);
  const env = await userEnv(s);
  const run = await tune(s, ['--run-my-handler'], env);
  expect(run).toMatchObject({ status: 0, stdout: expect.stringMatching(SETTINGS) });
  expect(run.stdout).toContain('Some records were dead letters');
  const groups = [...new Set(readFileSync(join(s.dir, 'groups'), 'utf8').trim().split('\n'))];
  expect(groups).toEqual([1, 2].map(() => expect.stringContaining(`tune-${s.topic}`)));
  expect(await leftovers(s.cluster, `tune-${s.topic}`, [...groups, s.group])).toEqual([]);
  expect(await s.cluster.offsets([{ topic: env.KEYLANE_DEAD_LETTER_TOPIC, partition: 0 }])).toEqual([0]);
});

test('a topic with too few records gives no figure, and the remedy', async () => {
  const s = await scenario();
  await s.produce(3);
  const run = await tune(s, ['--run-my-handler'], await userEnv(s));
  expect(run).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('a topic with more records') });
});

test.for([
  ['a batch handler', 'export default { handleBatch() {} };'],
  ['routes', 'export default [{ topics: [TOPIC], handler: () => {} }];'],
])('a module with %s is refused before any trial', async ([, source]) => {
  const s = await scenario();
  await s.produce(3);
  const env = await userEnv(s);
  writeFileSync(env.KEYLANE_HANDLER, source.replace('TOPIC', JSON.stringify(s.topic)));
  const run = await tune(s, ['--run-my-handler'], env);
  expect(run).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining('takes a handler with handle()'),
  });
});
