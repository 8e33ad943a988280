import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { PermanentError } from '../../src/handler/index.js';
import { DUPLICATE_MARK, LANE_MARK } from '../../src/handler/marks.js';
import { createRecord, runBatch, runHandler } from '../../src/handler/testing.js';

const batchOf = (...fields) => fields.map((each, offset) => createRecord({ offset, ...each }));
const keyed = (...keys) => batchOf(...keys.map((key) => ({ key })));
const offsets = (records) => records.map(({ offset }) => offset);
const failFirst = (records, { fail }) => fail(records[0], new Error('bad'));

describe('runBatch', () => {
  test('sorts the records into processed, duplicate, failed and waiting', async () => {
    const error = new PermanentError('bad');
    const records = keyed('a', 'a', 'b', 'a', 'c', 'a');
    const result = await runBatch((given, { fail }) => {
      given[2][DUPLICATE_MARK] = given[5][DUPLICATE_MARK] = true;
      fail(given[3], new Error('behind another'));
      fail(given[1], error);
      fail(given[1], new Error('a second time'));
      given.reverse();
    }, records);
    expect([result.processed, result.duplicates, result.waiting].map(offsets)).toEqual([[0, 4], [2], [3, 5]]);
    expect(result.failed).toEqual([{ record: records[1], error }]);
    expect(offsets((await runBatch(() => undefined, records)).processed)).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test.each([
    [undefined, [1, 4]],
    ['key', [1, 4]],
    ['partition', [1, 2, 3, 4]],
    ['none', []],
    ['header:tenant', [2]],
  ])('with the ordering %s, a failure holds back the offsets %j', async (ordering, waiting) => {
    const headers = { tenant: 'x' };
    const records = batchOf(
      { key: 'a', headers },
      { key: 'a', headers: { tenant: 'y' } },
      { key: 'b', headers },
      { key: null },
      { key: 'a' },
      { key: 'a', headers, partition: 1 },
      { key: 'a', headers, topic: 'other' },
    );
    expect(offsets((await runBatch(failFirst, records, { ordering })).waiting)).toEqual(waiting);
  });

  test('records without the header go by their key, and those without a key are each alone', async () => {
    const waiting = async (...keys) =>
      offsets((await runBatch(failFirst, keyed(...keys), { ordering: 'header:tenant' })).waiting);
    expect(await waiting('a', 'b', 'a')).toEqual([2]);
    expect(await waiting(null, null, '')).toEqual([]);
    expect(await waiting(Buffer.from([255]), Buffer.from([254]))).toEqual([]);
  });

  test('tells the Postgres helper the lanes', async () => {
    let lanes;
    await runBatch((records, context) => (lanes = records.map(context[LANE_MARK])), keyed('a', null, 'a', null));
    expect(lanes.map((lane) => lanes.indexOf(lane))).toEqual([0, 1, 0, 3]);
  });

  test('runs setup and teardown around the call, and collects what it produces', async () => {
    const calls = [];
    const handler = {
      setup: () => calls,
      handleBatch(records, { state, attempt, produce }) {
        state.push([this === handler, attempt]);
        for (const { key } of records) produce({ topic: 'out', value: key });
      },
      teardown: ({ state }) => state.push('teardown'),
    };
    const { produced, state } = await runBatch(handler, keyed('a', 'b'), { attempt: 2 });
    expect(produced.map((record) => record.text())).toEqual(['a', 'b']);
    expect(state).toEqual([[true, 2], 'teardown']);
    expect((await runBatch(handler, keyed('a'), { state: [] })).state).toEqual([[true, 1]]);
  });

  test('rejects when the call throws, a produce fails or the signal fires', async () => {
    const refuse = () => Promise.reject(new Error('refused'));
    const send = (_, { produce }) => void produce({ topic: 'out', value: '' });
    await expect(runBatch(refuse, keyed('a'))).rejects.toThrow('refused');
    await expect(runBatch(send, keyed('a'), { produce: refuse })).rejects.toThrow('refused');
    const signal = AbortSignal.abort(new Error('lost'));
    await expect(runBatch(() => undefined, keyed('a'), { signal })).rejects.toThrow('lost');
  });

  test('says what is wrong with its arguments', async () => {
    const [first, second] = keyed('a', 'a');
    await expect(runBatch({ handle() {} }, [first])).rejects.toThrow('use runHandler');
    await expect(runHandler({ handleBatch() {} }, first)).rejects.toThrow('use runBatch');
    for (const handler of [undefined, { default() {} }]) {
      await expect(runBatch(handler, [first])).rejects.toThrow('default export');
    }
    for (const records of [first, []]) await expect(runBatch(failFirst, records)).rejects.toThrow('needs an array');
    await expect(runBatch(failFirst, [first, first])).rejects.toThrow('same record twice');
    await expect(runBatch(failFirst, [second, first])).rejects.toThrow('offset 0 after 1');
    await expect(runBatch(failFirst, [first], { ordering: 'header:' })).rejects.toThrow("'header:' is not an ordering");
    await expect(runBatch((_, { fail }) => fail(second), [first])).rejects.toThrow('records of this batch');
  });

  test('runs with native code forbidden', () => {
    const script = `
      import { createRecord, runBatch } from 'keylane/testing';
      console.log((await runBatch(() => {}, [createRecord()])).processed.length + ' processed');`;
    const args = ['--no-addons', '--input-type=module', '--eval', script];
    expect(execFileSync(process.execPath, args, { encoding: 'utf8' })).toBe('1 processed\n');
  });
});
