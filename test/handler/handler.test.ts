import { execFileSync } from 'node:child_process';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toFailure } from '../../src/handler/failure.js';
import { PermanentError, RetryLaterError } from '../../src/handler/index.js';
import { createRecord, runHandler } from '../../src/handler/testing.js';

describe('a record', () => {
  test('gives back any key, value and headers, and keeps null apart from empty', () => {
    const bytes = fc.option(fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array)));
    const headers = fc.array(fc.record({ key: fc.string({ unit: 'grapheme' }), value: bytes }), { maxLength: 4 });
    const fields = fc.record({
      offset: fc.maxSafeNat(),
      timestamp: fc.maxSafeNat(),
      key: bytes,
      value: bytes,
      headers,
    });
    fc.assert(
      fc.property(fields, (given) => {
        const record = createRecord(given);
        for (const name of Object.keys(given)) expect(record[name]).toEqual(given[name]);
      }),
      { seed: 1 },
    );
  });

  test('header() gives the last of a name, null for a null one and undefined for none', () => {
    const pairs = [
      ['a', '1'],
      ['a', '2'],
      ['null', null],
      ['empty', ''],
    ];
    const record = createRecord({ headers: pairs.map(([key, value]) => ({ key, value })) });
    expect(record.header('a')).toEqual(Buffer.from('2'));
    expect(['a', 'null', 'empty', 'A'].map((name) => record.headerText(name))).toEqual(['2', null, '', undefined]);
  });

  test.each([
    [{}, 't:1:2:3'],
    [{ 'event-id': '' }, 't:1:2:3'],
    [{ 'event-id': null }, 't:1:2:3'],
    [{ 'event-id': 'é' }, 'é'],
    [{ 'event-id': Buffer.from([255, 1]) }, '0xff01'],
    [{ 'event-id': 'a\0' }, '0x6100'],
    [{ 'keylane-id': 'first', 'event-id': 'e' }, 'first'],
  ])('with the headers %j has the id %s', (headers, id) => {
    expect(createRecord({ topic: 't', partition: 1, offset: 2, timestamp: 3, headers }).id).toBe(id);
  });

  test("that is a dead letter has the original's timestamp, wherever that header lies", () => {
    const bytes = fc.option(fc.uint8Array({ maxLength: 9 }));
    const others = fc.array(fc.record({ key: fc.string({ maxLength: 20 }), value: bytes }), { maxLength: 3 });
    fc.assert(
      fc.property(bytes, bytes, others, others, fc.maxSafeNat(), (key, value, before, after, original) => {
        const headers = [...before, { key: 'keylane-timestamp', value: String(original) }, ...after];
        expect({ ...createRecord({ key, value, headers, offset: 2, timestamp: 3 }) }).toEqual({
          topic: 'test',
          partition: 0,
          offset: 2,
          timestamp: original,
        });
      }),
      { seed: 1 },
    );
  });

  test.each([
    [['1', '2'], 2],
    [['0'], 0],
    [['-1'], -1],
    [[], 3],
    [[''], 3],
    [[null], 3],
    [['soon'], 3],
  ])('stamped 3 with the keylane-timestamp headers %j has the timestamp %s, and the same id', (values, timestamp) => {
    const headers = [
      { key: 'another-long-name', value: '7' },
      ...values.map((value) => ({ key: 'keylane-timestamp', value })),
    ];
    const record = createRecord({ topic: 't', partition: 1, offset: 2, timestamp: 3, headers });
    expect([record.timestamp, record.id]).toEqual([timestamp, 't:1:2:3']);
  });

  test('json() reads UTF-8, with or without a byte order mark', () => {
    for (const value of ['{"é":1}', '\ufeff{"é":1}\n']) expect(createRecord({ value }).json()).toEqual({ é: 1 });
  });

  test.each([
    [null, 'tombstone'],
    ['', 'not valid JSON'],
    ['{"card": secret', 'not valid JSON'],
    [Buffer.from('"secret\xff"', 'latin1'), 'not UTF-8'],
  ])('json() of %j is a PermanentError that does not quote it', async (value, message) => {
    const error = await runHandler((record) => record.json(), createRecord({ value })).catch((thrown) => thrown);
    expect(toFailure(error)).toMatchObject({ kind: 'permanent', message: expect.stringContaining(message) });
    expect(JSON.stringify(toFailure(error))).not.toContain('secret');
  });
});

describe('toFailure', () => {
  test('knows the kinds by their mark, in subclasses too, and not by their name', () => {
    class Invalid extends PermanentError {}
    const named = Object.assign(new Error('x'), { name: 'PermanentError', delayMs: 5 });
    expect([new Invalid('x'), new RetryLaterError('x', { delayMs: 0 }), named].map(toFailure)).toMatchObject([
      { kind: 'permanent' },
      { kind: 'retry-later', delayMs: 0 },
      { kind: 'error', delayMs: undefined },
    ]);
  });

  test.each([-1, NaN, Infinity, '5'])('drops the delay %s for the usual backoff', (delayMs) => {
    expect(toFailure(new RetryLaterError('x', { delayMs }))).toMatchObject({ kind: 'retry-later', delayMs: undefined });
  });

  test('names an error by its class, also one from another realm', () => {
    class Refused extends Error {}
    expect(toFailure(new Refused('x')).name).toBe('Refused');
    expect(toFailure(runInNewContext('new RangeError("far")'))).toMatchObject({ name: 'RangeError', message: 'far' });
  });

  test('bounds a huge message and a circular cause', () => {
    const error = new Error('x'.repeat(1_000_000));
    error.cause = error;
    const { message, stack } = toFailure(error);
    expect(message.length).toBe(8192);
    expect(stack.split('Caused by: ').length).toBe(4);
    expect(stack.length).toBeLessThan(33_000);
  });

  test('turns anything into text that can cross threads', () => {
    const hostile = Object.defineProperty(new Error(), 'message', { get: () => expect.unreachable() });
    const anything = fc.anything({ withBigInt: true, withNullPrototype: true, withMap: true });
    fc.assert(
      fc.property(anything, (thrown) => {
        const text = expect.any(String);
        expect(structuredClone(toFailure(thrown))).toMatchObject({ kind: 'error', name: text, message: text });
      }),
      { seed: 1, examples: [[hostile], [Symbol('s')], [() => 0]] },
    );
  });
});

describe('keylane/testing', () => {
  const lifecycle = (calls, handle) => ({
    setup: ({ workerIndex, workerCount }) => (calls.push(`setup ${workerIndex}/${workerCount}`), 'real'),
    handle: (_, { state, attempt }) => (calls.push(`handle ${state} ${attempt}`), handle?.()),
    teardown: ({ state }) => calls.push(`teardown ${state}`),
  });

  test('runs setup and teardown around the handler, also when it throws', async () => {
    const calls = [];
    const handler = lifecycle(calls, () => Promise.reject(new PermanentError('bad')));
    await expect(runHandler(handler, createRecord())).rejects.toBeInstanceOf(PermanentError);
    expect(calls).toEqual(['setup 0/1', 'handle real 1', 'teardown real']);
  });

  test('a given state stands in for setup', async () => {
    const calls = [];
    const result = await runHandler(lifecycle(calls), createRecord(), { state: 'fake', attempt: 3 });
    expect([calls, result]).toEqual([['handle fake 3'], { outcome: 'processed', produced: [], state: 'fake' }]);
  });

  test('returns what was produced as records, awaited or not', async () => {
    const { produced } = await runHandler((_, { produce, log }) => {
      log.info('silent');
      produce({ topic: 'a', key: 'k', value: '{"n":1}', headers: { 'event-id': 'e' } });
      produce({ topic: 'b', value: null });
    }, createRecord());
    expect(produced.map(({ topic, key }) => [topic, key])).toEqual([
      ['a', Buffer.from('k')],
      ['b', null],
    ]);
    expect([produced[0].json(), produced[0].id, produced[1].value]).toEqual([{ n: 1 }, 'e', null]);
  });

  test.each([
    [{ topic: 'no spaces', value: '' }, 'needs a topic name'],
    [{ topic: 't' }, 'needs a value'],
    [{ topic: 't', value: {} }, 'serialise it first'],
    [{ topic: 't', value: '', headers: { n: 1 } }, 'header "n"'],
    [{ ...createRecord({ key: 'k' }), topic: 't', value: '' }, 'key: record.key, value, headers: record.headers'],
    [{ topic: 't', value: '', header: {} }, "'header' is not a field"],
    [{ topic: 't', messages: [{ value: '' }] }, "'messages' is not a field"],
    [[{ topic: 't', value: '' }], 'one record for each call'],
    [{ topic: 't', value: '', headers: new Map([['a', 'b']]) }, 'Object.fromEntries'],
    [{ topic: 't', value: '', headers: [['a', 'b']] }, 'Object.fromEntries'],
    [{ topic: 't', value: '', headers: [{ a: 'b' }] }, '[{ key, value }]'],
    [{ topic: 'refused', value: '' }, 'Kafka refused'],
  ])('fails the record as a worker would when it produces %j and looks away', async (record, message) => {
    const produce = () => Promise.reject(new Error('Kafka refused'));
    const run = runHandler((_, context) => void context.produce(record), createRecord(), { produce });
    await expect(run).rejects.toThrow(message);
  });

  describe("with a dead letter's headers", () => {
    const own = { 'keylane-id': 'old', 'keylane-topic': 'orders', 'keylane-timestamp': '5', 'keylane-error': 'bad' };
    const letter = createRecord({ key: 'k', value: 'v', headers: { tenant: 'acme', ...own } });
    const produced = async (...events) => {
      const handle = (_, { produce }) => events.forEach((fields) => produce({ topic: 't', key: 'k', ...fields }));
      return (await runHandler(handle, letter)).produced;
    };

    test('a new event has its own id and timestamp, and keeps the other headers', async () => {
      const named = (id) => ({ value: 'v', headers: [...letter.headers, { key: 'event-id', value: id }] });
      const events = await produced(named('a'), named('b'), { value: 'other', headers: letter.headers });
      expect(events.map(({ id }) => id)).toEqual(['a', 'b', expect.stringMatching(/^t:0:/)]);
      expect(events.filter(({ timestamp }) => timestamp === 5)).toEqual([]);
      expect(events[0].headers.map(({ key }) => key)).toEqual(['tenant', 'event-id']);
    });

    test('the dead letter itself, passed on, is still the same event', async () => {
      const [passed] = await produced({ value: letter.value, headers: letter.headers });
      expect([passed.id, passed.timestamp, passed.headers]).toEqual(['old', 5, letter.headers]);
    });
  });

  test('an attempt whose signal has fired is unfinished, although its handler returns', async () => {
    const controller = new AbortController();
    const run = runHandler(() => controller.abort(new Error('lost')), createRecord(), { signal: controller.signal });
    await expect(run).rejects.toThrow('lost');
  });

  test('records have ids of their own, and wrong arguments are named', async () => {
    expect(createRecord({ timestamp: 1 }).id).not.toBe(createRecord({ timestamp: 1 }).id);
    expect(() => createRecord({ value: { n: 1 } })).toThrow('serialise it first');
    expect(() => createRecord({ offset: '5' })).toThrow('the offset must be a whole number, not the string 5');
    await expect(runHandler({ default() {} }, createRecord())).rejects.toThrow('default export');
  });

  test('it, keylane and keylane/postgres load with native code forbidden, and without pg', () => {
    const script = `
      import { createRequire } from 'node:module';
      import 'keylane';
      import 'keylane/postgres';
      import { createRecord, runHandler } from 'keylane/testing';
      const { outcome } = await runHandler(() => {}, createRecord());
      const loaded = Object.keys(createRequire(process.cwd() + '/').cache);
      console.log(outcome, loaded.filter((path) => /node_modules.(pg|node-rdkafka|piscina)\\b/.test(path)));`;
    const args = ['--no-addons', '--input-type=module', '--eval', script];
    expect(execFileSync(process.execPath, args, { encoding: 'utf8' })).toBe('processed []\n');
  });
});
