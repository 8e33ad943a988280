import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../../../src/kafka/cluster.js';
import { moduleOf } from '../../support/dead-letters.js';
import { eventHubs } from '../../support/event-hubs.js';
import { jsonOf } from '../../support/oncall.js';
import { logged } from '../../support/ownership.js';
import { deadLetters, readTopic } from '../../support/read-topic.js';
import { scenario } from '../../support/scenario.js';

const PATIENCE_MS = 40_000;
const fails = (_, __, { PermanentError }) => {
  throw new PermanentError('long '.repeat(1000));
};

async function produceWith(s, codec, values) {
  const cluster = new Cluster({ 'bootstrap.servers': s.servers, 'compression.codec': codec });
  onTestFinished(() => cluster.close());
  await cluster.produceAll(values.map((value) => ({ topic: s.topic, key: 'k', value })));
}

test.each([
  ['lz4', {}, Buffer.alloc(5_000_000, 'text ')],
  ['gzip', { KAFKA_MESSAGE_MAX_BYTES: '1000000' }, Buffer.alloc(5_000_000, 'text ')],
  // Its repeats are too far apart for gzip.
  ['zstd', {}, Buffer.alloc(3_000_000, randomBytes(100_000))],
])('a record that fitted only by %s is dead-lettered, with %j', async (codec, env, value) => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await produceWith(s, codec, [value]);
  s.worker({ env: { ...dead.env, ...env }, handle: fails });
  await s.caughtUp(PATIENCE_MS);
  const letters = await dead.read();
  expect(letters.map((letter) => [letter.value.equals(value), letter.text['keylane-error'].length])).toEqual([
    [true, 1024],
  ]);
});

test('check names a dead-letter topic that takes less than its source, or is compacted', async () => {
  const s = await scenario({ config: { 'max.message.bytes': '2000000' } });
  const KEYLANE_HANDLER = moduleOf(s, 'export default () => {};');
  const warningsOf = async (name, config) => {
    const KEYLANE_DEAD_LETTER_TOPIC = await s.createTopic(`${s.topic}.${name}`, 1, config);
    const { checks } = await jsonOf(s, 'check', { KEYLANE_HANDLER, KEYLANE_DEAD_LETTER_TOPIC });
    return checks.filter(({ result }) => result !== 'ok').map(({ sentence }) => sentence);
  };
  expect(await warningsOf('small', { 'compression.type': 'uncompressed', 'cleanup.policy': 'compact' })).toEqual([
    expect.stringContaining(`Set max.message.bytes=2002048 on ${s.topic}.small`),
    expect.stringContaining('Set compression.type=producer'),
    expect.stringContaining('Set cleanup.policy=delete'),
  ]);
  expect(await warningsOf('roomy', { 'max.message.bytes': '2002048' })).toEqual([]);
});

test.each([
  ['premium', {}],
  ['standard', {}],
  ['standard', { KAFKA_MESSAGE_MAX_BYTES: '1046528' }],
])("a dead letter just over Event Hubs' limit is written in its %s tier, with %j", async (tier, env) => {
  const s = await scenario();
  const [dead, hubs] = [await deadLetters(s), await eventHubs(s.servers, tier)];
  const values = [randomBytes(1_045_800), Buffer.alloc(1_045_800), Buffer.alloc(100)];
  await produceWith(s, 'none', values);
  s.worker({ env: { ...dead.env, ...env, KAFKA_BOOTSTRAP_SERVERS: hubs.servers }, handle: fails });
  await s.caughtUp(PATIENCE_MS);
  expect([(await dead.read()).map(({ value }, i) => value.equals(values[i])), hubs.closed]).toEqual([
    [true, true, true],
    0,
  ]);
});

test('what can never fit KAFKA_MESSAGE_MAX_BYTES is not sent, and the error says so', async () => {
  const s = await scenario();
  const [dead, hubs] = [await deadLetters(s), await eventHubs(s.servers, 'premium')];
  await produceWith(s, 'none', [randomBytes(1_046_400)]);
  const env = { ...dead.env, KAFKA_BOOTSTRAP_SERVERS: hubs.servers, KAFKA_MESSAGE_MAX_BYTES: '1046528' };
  const worker = s.worker({ env, handle: fails });
  await logged(worker, 'dead-letter-failed');
  expect(worker.events('dead-letter-failed')[0].error.message).toContain('KAFKA_MESSAGE_MAX_BYTES=1046528');
  expect(hubs.closed).toBe(0);
});

test('neither throttling nor a refused codec uses an attempt', async () => {
  const s = await scenario();
  const [dead, hubs] = [await deadLetters(s, { attempts: 1 }), await eventHubs(s.servers, 'standard')];
  const out = await s.createTopic(`${s.topic}.out`);
  hubs.throttle = 3;
  await s.produce(1);
  s.worker({
    env: { ...dead.env, KAFKA_BOOTSTRAP_SERVERS: hubs.servers },
    args: { topic: out },
    handle: (_, { produce }, { args: { topic } }) => produce({ topic, value: 'x'.repeat(20_000) }),
  });
  await s.caughtUp(PATIENCE_MS);
  expect([await dead.offsets(), (await readTopic(s, out)).length, hubs.throttle]).toEqual([[], 1, 0]);
});
