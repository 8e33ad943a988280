import { expect, test } from 'vitest';
import { resolveRouting } from '../../src/config/routing.js';
import { defineLimit } from '../../src/handler/index.js';
import { routesOf } from '../../workers/exported-routes.js';
import { problemsOf, read } from '../support/read-settings.js';

function routingOf(routes, env = {}) {
  const all = routes.map((route, i) => ({ topics: `t${i}`, handler() {}, ...route }));
  const descriptions = routesOf(all, 'the module').map(({ description }) => description);
  return resolveRouting(read({ KEYLANE_TOPICS: undefined, ...env }, descriptions), descriptions);
}

test.each([
  'type=notify,remind;region=eu',
  ' type = notify , remind ; region = eu ;',
  '"type=notify,type=remind,region=eu"',
  `type="notify",'remind'\r\nregion=eu`,
  '{"type":["notify","remind"],"region":"eu"}',
])('the filter %j is read as it is meant', (KEYLANE_FILTER) => {
  expect(read({ KEYLANE_FILTER }).filter).toEqual([
    ['type', 'notify', 'remind'],
    ['region', 'eu'],
  ]);
});

test.each([
  ['notify', 'with no header'],
  ['type:notify', 'with no header'],
  ['type=a;b', 'with no header'],
  ['type=', 'with no value'],
  ['=notify', 'no name'],
  ['type!=notify', 'only lists exact values'],
  ['type==notify', 'only lists exact values'],
  ['type=order.*', 'only lists exact values'],
  ['type=a|b', 'only lists exact values'],
  ['type=[a,b]', 'only lists exact values'],
  ['type=a region=eu', 'only lists exact values'],
  ['type=notify remind', 'separate values with commas'],
  ['type=${TYPE}', 'placeholder'],
  ['{type: a}', 'is not JSON'],
])('the filter %j is refused', (KEYLANE_FILTER, text) => {
  expect(problemsOf({ KEYLANE_FILTER })).toEqual([expect.stringMatching(`^KEYLANE_FILTER.*${text}`)]);
});

test('routes have their own delay, filter and priority, and share a limit only by being given the same one', () => {
  const [one, other] = [defineLimit('100/s'), defineLimit('100/s')];
  const { routes } = routingOf(
    [
      { rateLimit: one, priority: -2, delay: '30d', filter: { 'a b': ['x,y', ''], n: 1 } },
      { rateLimit: other, delay: null, filter: null },
      { rateLimit: one },
      { rateLimit: '100/s' },
    ],
    { KEYLANE_DELAY: '5s', KEYLANE_FILTER: 'type=x' },
  );
  const filter = [
    ['a b', 'x,y', ''],
    ['n', '1'],
  ];
  expect(routes).toMatchObject([
    { rateLimit: 100, sharedLimit: 0, priority: -2, delay: 30 * 86_400_000, filter },
    { rateLimit: 100, sharedLimit: 1, priority: 0, delay: undefined, filter: undefined },
    { sharedLimit: 0, delay: 5000, filter: [['type', 'x']] },
    { rateLimit: 100, sharedLimit: undefined },
  ]);
});

test.each([
  [{ delay: 30 }, 'delay=30 has no unit'],
  [{ delay: '-1s' }, 'delay=-1s is too short'],
  [{ delay: '2y' }, 'delay=2y is too long'],
  [{ priority: 1.5 }, 'priority=1.5 is not a whole number'],
  [{ priority: 'high' }, 'priority=high is not a whole number'],
  [{ priority: null }, 'priority cannot be null'],
  [{ filter: {} }, 'filter={} names no header'],
  [{ filter: new Map([['type', ['a']]]) }, 'filter={} names no header'],
  [{ filter: { type: [] } }, 'gives type no value'],
  [{ filter: { type: 'a,b' } }, 'write a list'],
  [{ filter: { type: /a/ } }, 'must give type a text'],
  [{ filter: { type: undefined, region: 'eu' } }, 'must give type a text'],
  [{ filter: { type: ['a', undefined] } }, 'must give type a text'],
  [{ filter: () => true }, 'filter cannot be of type function'],
  [{ filter: ['a'] }, 'filter cannot be an array'],
  [{ rateLimit: defineLimit('100') }, 'rateLimit=100 has no unit'],
  [{ rateLimit: defineLimit('') }, 'is not a rate'],
  [{ rateLimit: defineLimit(undefined) }, 'is not a rate'],
  [{ rateLimit: { ...defineLimit('1/s') } }, 'give what defineLimit() returns'],
  [{ keyRateLimit: defineLimit('1/s') }, 'keyRateLimit cannot be'],
])('the options %o are refused, naming the route', (options, text) => {
  const refuse = () => routingOf([{}, { name: 'mail', ...options }]);
  expect(refuse).toThrow('Route 2 (mail): ');
  expect(refuse).toThrow(text);
});

test("a route is not left to wait for what another's filter drops", () => {
  expect(() => routingOf([{ filter: { type: 'a' } }, { topics: ['t0', 't1'] }])).toThrow(
    't0 goes to the route t0, whose filter drops records',
  );
});

test('nor is one with the same pattern, and one whose pattern also matches is warned', () => {
  const filtering = (topics, type) => ({ name: type, topics, filter: { type } });
  expect(() => routingOf([filtering(/^events/, 'a'), filtering(/^events/, 'b')])).toThrow('goes to the route a');
  expect(routingOf([filtering('events', 'a'), { topics: '^e' }]).warnings).toEqual([
    expect.stringContaining('events goes to the route a'),
  ]);
});
