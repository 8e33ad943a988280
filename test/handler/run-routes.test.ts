import { expect, test, vi } from 'vitest';
import { defineRoutes } from '../../src/handler/index.js';
import { createRecord, runBatch, runHandler } from '../../src/handler/testing.js';

const saying =
  (value) =>
  (_, { produce }) =>
    produce({ topic: 'out', value });

test('the first route that matches takes a topic, and no pattern takes a dead-letter topic', async () => {
  const routes = defineRoutes([
    { topics: 'orders.eu, refunds', handler: saying('named'), deadLetterTopic: 'orders.dead' },
    { topics: [/^orders\./], handler: { setup: () => 'state', handle: saying('pattern') }, maxAttempts: 2 },
  ]);
  const run = (topic) => runHandler(routes, createRecord({ topic }));
  expect((await run('orders.eu')).produced[0].text()).toBe('named');
  expect((await run('refunds')).produced[0].text()).toBe('named');
  expect(await run('orders.us')).toMatchObject({ outcome: 'processed', state: 'state' });
  await expect(run('orders.dead')).rejects.toThrow('no route takes the topic orders.dead');
  await expect(run('test')).rejects.toThrow('createRecord({ topic })');
});

test("a record that the route's filter drops is filtered, and nothing runs", async () => {
  const handler = { setup: vi.fn(), handle: vi.fn() };
  const routes = [{ topics: ['test'], handler, filter: { type: ['a', 'b'], zone: 'eu' } }];
  const outcomeOf = async (headers) => (await runHandler(routes, createRecord({ headers }))).outcome;
  for (const headers of [{}, { type: 'a' }, { type: 'c', zone: 'eu' }, { type: null, zone: 'eu' }])
    expect(await outcomeOf(headers)).toBe('filtered');
  expect(handler.setup).not.toHaveBeenCalled();
  expect(await outcomeOf({ type: 'b', zone: 'eu' })).toBe('processed');
  expect(handler.handle).toHaveBeenCalledOnce();
});

test('routes that a worker would refuse are refused', async () => {
  const run = (...routes) => runHandler(routes, createRecord());
  await expect(run()).rejects.toThrow('no route in it');
  await expect(run({ topics: ['test'], handler() {}, filtre: 'a=b' })).rejects.toThrow('did you mean filter');
  await expect(run({ topics: ['test'], handler: { handleBatch() {} } })).rejects.toThrow('use runBatch');
});

test("a batch has its route's filter and ordering, and is of one route", async () => {
  const handleBatch = vi.fn(([first], { fail }) => fail(first, new Error('no')));
  const routes = defineRoutes([
    { topics: ['test'], handler: { handleBatch }, filter: 'type=a', ordering: 'partition' },
    { topics: ['other'], handler() {} },
  ]);
  const records = ['b', 'a', 'a'].map((type, i) => createRecord({ key: `k${i}`, headers: { type } }));
  const { filtered, failed, waiting } = await runBatch(routes, records);
  expect([filtered, [failed[0].record], waiting].map((list) => list.map((each) => records.indexOf(each)))).toEqual([
    [0],
    [1],
    [2],
  ]);
  expect((await runBatch(routes, [records[0]])).filtered).toHaveLength(1);
  expect(handleBatch).toHaveBeenCalledOnce();
  const other = createRecord({ topic: 'other' });
  await expect(runBatch(routes, [records[1], other])).rejects.toThrow('a batch is of one route');
  await expect(runBatch(routes, [other])).rejects.toThrow('use runHandler');
});
