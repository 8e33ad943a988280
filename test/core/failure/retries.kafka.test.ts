import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { deadLetters, readTopic } from '../../support/read-topic.js';
import { noFaults, scenario, spell, until } from '../../support/scenario.js';

const attemptsAt = (s, offset) => s.events('start', { offset }).map(({ attempt }) => attempt);

test('a record that fails twice keeps its key waiting in order, and its backoff holds no slot', async () => {
  const s = await scenario();
  await s.produce(30, { keys: 3 });
  const worker = s.worker({
    env: { KEYLANE_CONCURRENCY: '1', KEYLANE_RETRY_BACKOFF: '2s', KEYLANE_RETRY_BACKOFF_MAX: '2s' },
    handle: ({ offset }, { attempt }) => {
      if (offset === 0 && attempt < 3) throw new Error('not yet');
    },
  });
  await s.caughtUp();
  const finished = s.events('finish');
  expect(attemptsAt(s, 0)).toEqual([1, 2, 3]);
  expect(finished.slice(20).map(({ offset }) => offset)).toEqual([0, 3, 6, 9, 12, 15, 18, 21, 24, 27]);
  expect(await s.faults()).toEqual(noFaults());
  expect((await worker.scrape()).sum('keylane_retries_total')).toBe(2);
});

test('RetryLaterError uses up no attempt and waits as long as it asks', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 1 });
  await s.produce(1);
  const worker = s.worker({
    env: { ...dead.env, KEYLANE_RETRY_BACKOFF: '1h', KEYLANE_RETRY_BACKOFF_MAX: '1h' },
    handle: (_, __, { RetryLaterError }) => {
      globalThis.runs = (globalThis.runs ?? 0) + 1;
      if (globalThis.runs < 5) throw new RetryLaterError('down', { delayMs: 150, cause: new Error('refused') });
    },
  });
  await s.caughtUp();
  expect(attemptsAt(s, 0)).toEqual([1, 1, 1, 1, 1]);
  const starts = s.events('start');
  for (const [i, { atMs }] of s.events('fail').entries()) expect(starts[i + 1].atMs - atMs).toBeGreaterThan(140);
  expect(worker.events('record-failed')[0].error.stack).toContain('Caused by: Error: refused');
  expect(await dead.read()).toEqual([]);
});

test('with no dead-letter topic even a PermanentError is retried for ever, and a few log lines name the record', async () => {
  const s = await scenario();
  await s.produce(6, { keys: 2 });
  const worker = s.worker({
    env: { KEYLANE_RETRY_BACKOFF: '1ms', KEYLANE_RETRY_BACKOFF_MAX: '2ms' },
    handle: ({ offset }, _, { isOpen, PermanentError }) => {
      if (offset === 2 && !isOpen('fixed')) throw new PermanentError('bad');
    },
  });
  await until('many attempts', () => s.events('fail').length > 100);
  await until('the commit to reach the record', async () => (await s.committed())[0] === 2);
  expect(
    s
      .events('finish')
      .map(({ offset }) => offset)
      .sort(),
  ).toEqual([0, 1, 3, 5]);
  const lines = worker.events('record-failed');
  expect(lines[0]).toMatchObject({ topic: s.topic, partition: 0, offset: 2, error: { type: 'PermanentError' } });
  expect(lines.length).toBeLessThanOrEqual(10 * (1 + Math.floor((lines.at(-1).time - lines[0].time) / 29_000)));
  s.open('fixed');
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});

test('a dead letter keeps every byte, adds the documented headers, and can be run again under the same id', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const binary = Buffer.from([0, 255, 0, 10, 128]);
  const empty = Buffer.alloc(0);
  const timestamp = Date.now() - 5000;
  const headers = [
    { key: 'twice', value: binary },
    { key: 'null', value: null },
    { key: 'empty', value: empty },
    { key: 'twice', value: Buffer.from('é') },
  ];
  const records = [
    { key: binary, value: binary, headers },
    { key: null, value: null, headers: [{ key: 'event-id', value: Buffer.from('e-1') }] },
    { key: empty, value: empty, headers: [] },
  ];
  await s.produce(3, { make: (i) => ({ ...records[i], timestamp }) });
  const worker = s.worker({
    env: { ...dead.env, KEYLANE_ORDERING: 'partition' },
    handle: ({ offset, key, value }, _, { PermanentError }) => {
      for (const bytes of [key, value]) bytes?.fill(7);
      throw offset === 0 ? new RangeError('too far') : new PermanentError('never');
    },
  });
  await s.caughtUp();
  expect((await worker.scrape()).sum('keylane_records_total', { outcome: 'dead_lettered' })).toBe(3);
  const ids = [`${s.topic}:0:0:${timestamp}`, 'e-1', `${s.topic}:0:2:${timestamp}`];
  const added = (offset) =>
    [
      ['keylane-id', ids[offset]],
      ['keylane-topic', s.topic],
      ['keylane-partition', '0'],
      ['keylane-offset', `${offset}`],
      ['keylane-group', s.group],
      ['keylane-attempts', offset === 0 ? '3' : '1'],
      ['keylane-error', offset === 0 ? 'RangeError: too far' : 'PermanentError: never'],
      ['keylane-timestamp', `${timestamp}`],
    ].map(([key, value]) => ({ key, value: Buffer.from(value) }));
  const expected = records.map((record, i) => ({ ...record, timestamp, headers: [...record.headers, ...added(i)] }));
  const [first] = await dead.read();
  expect(first).toMatchObject({ key: binary, value: binary });
  expect(first.timestamp).toBeGreaterThan(timestamp);
  expect(first.headers[0]).toEqual(['twice', binary]);

  s.worker({
    env: { KEYLANE_TOPICS: dead.topic, KEYLANE_ORDERING: 'partition', KAFKA_GROUP_ID: `${s.group}-again` },
    handle: ({ id, key, value, timestamp, headers }, _, { note }) => note({ id, key, value, timestamp, headers }),
  });
  await until('the dead letters to run', () => s.notes().length === 3);
  expect(s.notes()).toEqual(JSON.parse(JSON.stringify(expected.map((record, i) => ({ ...record, id: ids[i] })))));
});

test('a dead letter is stamped when it is written, and keeps the original stamp however often it fails', async () => {
  const s = await scenario({ config: { 'message.timestamp.after.max.ms': '86400000', 'retention.ms': '-1' } });
  const dead = await deadLetters(s);
  const again = await s.createTopic(`${s.topic}.again`);
  const startMs = Date.now();
  // In seconds, which retention would delete at once, and further ahead than a broker accepts.
  const stamps = [Math.floor(startMs / 1000), startMs + 2 * 3_600_000];
  await s.produce(2, { keys: 1, make: (i) => ({ timestamp: stamps[i] }) });
  const handle = ({ id, timestamp }, _, { note, PermanentError }) => {
    note({ id, timestamp });
    throw new PermanentError('bad');
  };
  s.worker({ env: dead.env, handle });
  await s.caughtUp(30_000);
  const second = s.worker({
    env: { KEYLANE_TOPICS: dead.topic, KEYLANE_DEAD_LETTER_TOPIC: again, KAFKA_GROUP_ID: `${s.group}-again` },
    handle,
  });
  await until('both to fail again', () => second.events('dead-lettered').length === 2);

  const originals = stamps.map((timestamp, i) => ({ id: `${s.topic}:0:${i}:${timestamp}`, timestamp }));
  expect(s.notes()).toEqual([...originals, ...originals]);
  for (const letters of [await dead.read(), await readTopic(s, again)]) {
    expect(letters.map(({ text }) => Number(text['keylane-timestamp']))).toEqual(stamps);
    expect(letters.map(({ timestamp }) => timestamp >= startMs && timestamp <= Date.now())).toEqual([true, true]);
  }
});

test('a record near the size limit is dead-lettered whole, however long its error', async () => {
  const config = { 'max.message.bytes': '1000000' };
  const s = await scenario({ config });
  const dead = await deadLetters(s, { config });
  const values = [randomBytes(990_000), randomBytes(999_500)];
  await s.produce(2, { keys: 1, make: (i) => ({ value: values[i] }) });
  s.worker({
    env: dead.env,
    handle: (_, __, { PermanentError }) => {
      throw new PermanentError('long '.repeat(1_000_000));
    },
  });
  await s.caughtUp();
  const letters = await dead.read();
  expect(letters.map(({ value }, i) => value.equals(values[i]))).toEqual([true, true]);
  expect(letters.map(({ text }) => text['keylane-error'].length)).toEqual([1024, 'PermanentError'.length]);
});

test.each([
  ['is missing', { create: false }, /UNKNOWN_TOPIC/],
  ['refuses the write', { config: { 'max.message.bytes': '1000' } }, /TOO_LARGE/],
])('while the dead-letter topic %s, the commit stays before the record and the log says why', async (_, how, why) => {
  const s = await scenario();
  const dead = await deadLetters(s, how);
  await s.produce(6, { keys: 2, make: () => ({ value: randomBytes(2000) }) });
  const handle = ({ offset }, _, { PermanentError }) => {
    if (offset === 2) throw new PermanentError('bad');
  };
  const worker = s.worker({ env: dead.env, handle });
  await until('two refusals', () => worker.events('dead-letter-failed').length >= 2);
  const [line] = worker.events('dead-letter-failed');
  expect(line).toMatchObject({ level: 50, offset: 2, error: { message: expect.stringMatching(why) } });
  expect(line.msg).toContain(spell('deadLetterTopic'));
  await until('the commit to reach the record', async () => (await s.committed())[0] >= 2);
  expect(await s.committed()).toEqual([2]);
  expect(s.events('start', { offset: 4 })).toEqual([]);

  let topic = dead.topic;
  if (how.create === false) {
    await s.createTopic(topic);
  } else {
    expect(await worker.stop()).toBe(0);
    expect(await s.committed()).toEqual([2]);
    topic = await s.createTopic(`${s.topic}.roomy`);
    s.worker({ env: { ...dead.env, KEYLANE_DEAD_LETTER_TOPIC: topic }, handle });
  }
  await s.caughtUp();
  expect((await readTopic(s, topic)).map(({ text }) => text['keylane-offset'])).toEqual(['2']);
});

test('whatever a handler throws is an ordinary failure', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 2 });
  await s.produce(6);
  const worker = s.worker({
    env: dead.env,
    handle: ({ offset }) => {
      const { proxy, revoke } = Proxy.revocable({}, {});
      revoke();
      const uncloneable = Object.assign(new Error('holds a function'), { retry() {} });
      throw ['text', undefined, uncloneable, Symbol('mark'), Object.create(null), proxy][offset];
    },
  });
  await s.caughtUp();
  const letters = (await dead.read()).map(({ text }) => text);
  letters.sort((a, b) => a['keylane-offset'] - b['keylane-offset']);
  expect(letters.map((text) => [text['keylane-attempts'], text['keylane-error']])).toEqual([
    ['2', 'string: text'],
    ['2', 'undefined: undefined'],
    ['2', 'Error: holds a function'],
    ['2', 'symbol: Symbol(mark)'],
    ['2', 'object: [Object: null prototype] {}'],
    ['2', 'object: the handler threw something that cannot be shown'],
  ]);
  expect(worker.events('thread-died')).toEqual([]);
});

test('a setup that throws at the start ends the worker with status 2 and its stack, before it joins', async () => {
  const s = await scenario({ create: false });
  const worker = s.worker({
    env: { KEYLANE_WORKERS: '2' },
    setup: function openTheStore() {
      throw new Error('no store');
    },
  });
  expect(await worker.exited).toBe(2);
  expect(worker.output.join('\n')).toMatch(/no store.*at openTheStore/s);
  expect(worker.events('ownership')).toEqual([]);
});

test('errors are recognised when a bundler has copied and renamed their classes', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 2 });
  const contents = `
    import { PermanentError, RetryLaterError } from 'keylane';
    let runs = 0;
    export default ({ offset }) => {
      if (offset === 0) throw new PermanentError('bad');
      if (++runs < 5) throw new RetryLaterError('down');
    };`;
  const stdin = { contents, resolveDir: import.meta.dirname };
  const bundled = await build({ stdin, bundle: true, minify: true, format: 'cjs', platform: 'node', write: false });
  const file = join(s.dir, 'bundle.cjs');
  writeFileSync(file, bundled.outputFiles[0].text);
  await s.produce(2);
  s.worker({ env: { ...dead.env, KEYLANE_HANDLER: file } });
  await s.caughtUp();
  expect((await dead.read()).map(({ text }) => text)).toMatchObject([
    { 'keylane-offset': '0', 'keylane-attempts': '1', 'keylane-error': 'PermanentError: bad' },
  ]);
});
