import { expect, test } from 'vitest';
import { resolveRouting } from '../../src/config/routing.js';
import { problemsOf, read } from '../support/read-settings.js';

const ROUTED = { KEYLANE_TOPICS: undefined };
const route = (topics, options = {}, batches = false) => ({ topics, options, batches });
const routingOf = (routes, env = {}) => resolveRouting(read({ ...ROUTED, ...env }, routes), routes);

test.each([
  ['500/s', 500],
  ['500 / sec', 500],
  ['1,000/min', 1000 / 60],
  ['1000 per minute', 1000 / 60],
  ['50/10s', 5],
  ['0.5/S', 0.5],
  ['7200/h', 2],
  ['"20/s"', 20],
])('the rate %s is %f a second', (typed, perSecond) => {
  expect(read({ KEYLANE_RATE_LIMIT: typed }).rateLimit).toBeCloseTo(perSecond);
});

test.each([
  [{ KEYLANE_RATE_LIMIT: '500' }, 'has no unit: write 500/s'],
  [{ KEYLANE_RATE_LIMIT: '0/s' }, 'would start nothing'],
  [{ KEYLANE_RATE_LIMIT: '1.000/s' }, 'is not a rate'],
  [{ KEYLANE_KEY_RATE_LIMIT: '5/fortnight' }, 'is not a rate'],
  [{ KEYLANE_KEY_RATE_LIMIT: '5/s', KEYLANE_ORDERING: 'none' }, 'order by key or by a header'],
  [{ KEYLANE_ORDERING: 'header:' }, 'header:tenant'],
  [{ KEYLANE_CONCURRENCY: 'automatic' }, 'or auto'],
  [{ KEYLANE_GIVE_UP_AFTER: '1h' }, 'KEYLANE_GIVE_UP_AFTER=1h needs KEYLANE_DEAD_LETTER_TOPIC'],
])('%o is refused', (env, text) => {
  expect(problemsOf(env)).toEqual([expect.stringContaining(text)]);
});

test("a route's options stand over the variables, which are their defaults", () => {
  const env = { KEYLANE_MAX_ATTEMPTS: '4', KEYLANE_ORDERING: 'Header: X-Tenant', KEYLANE_CONCURRENCY: 'AUTO' };
  const routes = [
    route(['a'], { deadLetterTopic: 'dead', outageDetection: 'false', retryBackoff: '1m' }),
    route(['b', '^c'], { concurrency: '8' }),
  ];
  expect(routingOf(routes, env).routes).toMatchObject([
    {
      name: 'a',
      maxAttempts: 4,
      ordering: 'header:X-Tenant',
      concurrency: 'auto',
      outageDetection: false,
      retryBackoffMax: 60_000,
    },
    { name: 'b,^c', concurrency: 8, deadLetterTopic: undefined, outageDetection: true },
  ]);
});

test('null takes back a default, so that a route can read the dead letters of the others', () => {
  const reader = { ...route(['dead']), unreadable: { deadLetterTopic: 'null', rateLimit: 'null' } };
  expect(
    routingOf([route(['a']), reader], { KEYLANE_DEAD_LETTER_TOPIC: 'dead', KEYLANE_RATE_LIMIT: '5/s' }).routes,
  ).toMatchObject([
    { deadLetterTopic: 'dead', rateLimit: 5 },
    { deadLetterTopic: undefined, rateLimit: undefined },
  ]);
});

test('the first route that matches takes a topic, and only a name takes a dead-letter topic', () => {
  const routes = [
    route(['o.eu'], { deadLetterTopic: 'o.dead' }),
    route(['/^o\\./'], { deadLetterTopic: 'o.worse' }),
    route(['o.dead']),
  ];
  const { routeOf } = routingOf(routes);
  expect(['o.eu', 'o.us', 'o.dead', 'o.worse', 'other'].map(routeOf)).toEqual([0, 1, 2, undefined, undefined]);
});

test('KEYLANE_TOPICS narrows what is read, and a route that it leaves out is not set up', () => {
  const { routes, topics, routeOf } = routingOf([route(['a']), route(['^b']), route(['c'])], {
    KEYLANE_TOPICS: 'b1,c',
  });
  expect([routes.map(({ exported }) => exported), topics, ['a', 'b1', 'c'].map(routeOf)]).toEqual([
    [1, 2],
    ['b1', 'c'],
    [undefined, 0, 1],
  ]);
});

test.each([
  [[route(['a'], { maxAtempts: '3' })], 'Route 1 (a): maxAtempts is not an option: did you mean maxAttempts?'],
  [
    [route(['a']), route(['b'], { name: 'mail', handlerTimeout: '30' })],
    'Route 2 (mail): handlerTimeout=30 has no unit',
  ],
  [[route(['a'], { maxAttempts: '3' })], 'Route 1 (a): maxAttempts=3 needs deadLetterTopic'],
  [
    [route(['a'], { batchKeep: 'last', ordering: 'partition' }, true)],
    "Route 1 (a): batchKeep=last keeps each key's newest",
  ],
  [[route(['a'], { retryBackoff: '2s', retryBackoffMax: '1s' })], 'retryBackoff=2s is longer than retryBackoffMax=1s'],
  [[{ ...route(['a']), unreadable: { ordering: 'null' } }], 'Route 1 (a): ordering cannot be null'],
  [[{ ...route(['a'], { batchKeep: 'last' }, true), claims: true }], 'batchKeep=last cannot go with idempotentBatch'],
  [[route([])], 'Route 1: topics must name a topic'],
  [[route(['a*'])], 'Route 1 (a*): topics has "a*"'],
  [[route(['^a']), route(['ab'])], 'Route 2 (ab): earlier routes take all its topics'],
  [[route(['a'], { name: 'x' }), route(['b'], { name: 'x' })], 'Route 2 (x): an earlier route has the same name'],
  [[route(['a'], { deadLetterTopic: 'b' }), route(['b'], { deadLetterTopic: 'a' })], 'would go round for ever'],
])('bad routes are refused by name: %#', (routes, text) => {
  expect(problemsOf(ROUTED, routes)[0]).toContain(text);
});

test('a topic that no route takes is refused, and an option that does nothing gets a warning', () => {
  expect(problemsOf({ KEYLANE_TOPICS: 'a,z' }, [route(['a'])])).toEqual([
    expect.stringContaining('has z, which no route takes'),
  ]);
  expect(routingOf([route(['a'], { batchWait: '1s' }), route(['b'], { concurrency: '9' }, true)]).warnings).toEqual([
    expect.stringContaining('Route 1 (a): batchWait=1s has no effect'),
    expect.stringContaining('Route 2 (b): concurrency=9 has no effect'),
  ]);
});
