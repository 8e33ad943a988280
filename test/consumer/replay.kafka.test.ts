import { expect, test, vi } from 'vitest';
import { PermanentError } from '../../src/handler/index.js';
import { consumerOf, gate } from '../support/embed.js';
import { jsonOf } from '../support/oncall.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { project, service } from '../support/service.js';

const refuse = (record) => Promise.reject(new PermanentError(`no ${record.text()}`));

/** A scenario whose records, with the values 0, 1 and so on, have all been dead-lettered. */
async function failed(count, keys = count) {
  const s = await scenario();
  const deadLetterTopic = (await deadLetters(s)).topic;
  await s.produce(count, { keys, make: (i) => ({ value: String(i) }) });
  const consumer = consumerOf(s, { deadLetterTopic, handler: refuse, outageDetection: false });
  await consumer.start();
  await consumer.idle();
  await consumer.stop();
  return { s, deadLetterTopic };
}

test("on the caller's thread it shares the running consumer's state, and goes on where it stopped", async () => {
  const { s, deadLetterTopic } = await failed(4);
  const seen = [];
  const handler = {
    setup: vi.fn(() => ({ open: true })),
    teardown: vi.fn(({ state }) => void (state.open = false)),
    onAssigned: vi.fn(),
    handle: (record, { state }) =>
      record.text() === '2' ? refuse(record) : void seen.push([record.topic, record.offset, state.open]),
  };
  const consumer = consumerOf(s, { deadLetterTopic, handler });
  await consumer.start();
  expect(await consumer.replayDeadLetters({ dryRun: true, since: new Date(0) })).toMatchObject({
    records: 4,
    succeeded: 0,
  });
  expect(await consumer.replayDeadLetters({ error: 'NO 3', dryRun: true })).toMatchObject({ records: 1 });
  const [first, second] = await Promise.all([
    consumer.replayDeadLetters(),
    consumer.replayDeadLetters({ dryRun: true }),
  ]);
  expect(first).toEqual({
    ...{ dryRun: false, records: 4, succeeded: 3, failed: 1, interrupted: false, raced: [] },
    ...{ earlier: 0, filtered: 0, superseded: 0, unverified: 0 },
    failures: [{ id: expect.any(String), topic: s.topic, partition: 0, offset: 2, error: 'PermanentError: no 2' }],
  });
  expect(second).toMatchObject({ records: 1, earlier: 4 });
  await s.produce(1);
  await consumer.idle();
  expect(seen.sort()).toEqual([0, 1, 3, 4].map((offset) => [s.topic, offset, true]));
  const calls = () => [handler.setup, handler.onAssigned, handler.teardown].map(({ mock }) => mock.calls.length);
  expect(calls()).toEqual([1, 1, 0]);
  await consumer.stop();
  expect(calls()).toEqual([1, 1, 1]);
});

test('a stop interrupts it before teardown, and a consumer that never starts runs the rest', async () => {
  const { s, deadLetterTopic } = await failed(3, 1);
  const events = [];
  const { open, opened } = gate();
  const handler = {
    setup: () => void events.push('setup'),
    teardown: () => void events.push('teardown'),
    async handle(record) {
      events.push(`start ${record.text()}`);
      await opened;
      events.push(`end ${record.text()}`);
    },
  };
  const consumer = consumerOf(s, { deadLetterTopic, handler, drainTimeout: '20s' });
  await consumer.start();
  const replay = consumer.replayDeadLetters();
  await until('the first record', () => events.includes('start 0'));
  const stopping = consumer.stop();
  await until('its own member to stop', () => consumer.status().phase === 'stopped');
  open();
  await stopping;
  expect(events.splice(0)).toEqual(['setup', 'start 0', 'end 0', 'teardown']);
  expect(await replay).toMatchObject({ records: 3, succeeded: 1, interrupted: true });
  await expect(consumer.replayDeadLetters()).rejects.toMatchObject({ name: 'AbortError' });

  const rest = await consumerOf(s, { deadLetterTopic, handler }).replayDeadLetters();
  expect(rest).toMatchObject({ records: 2, earlier: 1, succeeded: 2 });
  expect(events).toEqual(['setup', 'start 1', 'end 1', 'start 2', 'end 2', 'teardown']);
});

test('on worker threads, by require, it shares its progress with the command, and the process ends', async () => {
  const { s, deadLetterTopic } = await failed(3);
  const kafka = { 'bootstrap.servers': s.servers, 'group.id': s.group };
  const options = { kafka, topics: [s.topic], deadLetterTopic, handler: 'handler.mjs', workers: 1 };
  project(s.dir, {
    'handler.mjs': `import { isMainThread } from 'node:worker_threads';
      export default ({ offset }, { log }) => log.info({ ran: offset, isMainThread });`,
    'main.cjs': `const consumer = require('keylane/consumer').createConsumer(${JSON.stringify(options)});
      consumer.replayDeadLetters({ key: 'k1' }).then((result) => console.log(JSON.stringify({ result })));`,
  });
  const run = service(s.dir, ['main.cjs']);
  expect(await run.exited).toBe(0);
  expect(run.lines.filter((line) => 'ran' in line)).toMatchObject([{ ran: 1, isMainThread: false }]);
  const { result } = run.lines.find((line) => line.result);
  const env = { KEYLANE_HANDLER: `${s.dir}/handler.mjs`, KEYLANE_DEAD_LETTER_TOPIC: deadLetterTopic };
  expect(result).toMatchObject({ records: 1, succeeded: 1 });
  expect(await jsonOf(s, 'dead-letters replay --key k1', env)).toEqual({
    ...result,
    records: 0,
    succeeded: 0,
    earlier: 1,
  });
});

test('bad filters, a missing topic and a setup that throws reject it, and the consumer stays live', async () => {
  const { s, deadLetterTopic } = await failed(1);
  const consumer = consumerOf(s, { handler: { setup: () => Promise.reject(new Error('no pool')), handle() {} } });
  for (const [filters, message] of [
    [{ sinse: '2h' }, 'sinse is not a filter'],
    [{ since: 'yesterday' }, 'is not a time'],
    [{ since: new Date(NaN) }, 'is not a time'],
    [{ since: '1h', until: '2h' }, 'since must come before until'],
    [{ dryRun: 'yes' }, 'is not a boolean'],
    [{ key: null }, 'is not a string'],
    ['2h', 'takes filters'],
    [{}, 'set deadLetterTopic'],
    [{ from: 'no-such-topic' }, 'does not exist'],
    [{ from: deadLetterTopic }, 'no pool'],
  ])
    await expect(consumer.replayDeadLetters(filters)).rejects.toThrow(message);
  expect(consumer.health().live).toBe(true);
});
