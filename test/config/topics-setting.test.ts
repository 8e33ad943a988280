import fc from 'fast-check';
import { expect, test } from 'vitest';
import { problemsOf, read } from '../support/read-settings.js';

const raw = String.raw;
const topicsOf = (typed) => read({ KEYLANE_TOPICS: typed }).topics;

const PATTERNS = [
  raw`^shop\.\d+`,
  raw`^shop\.(?:eu|us)\.\w{2,8}$`,
  raw`^shop\.(?!dead$).*`,
  raw`^shop.*(?<!\.dead)$`,
  raw`^(?<region>[a-z]{2})-\k<region>\b`,
  raw`^shop[.,; ]x`,
  raw`^shop[\](,]?x`,
  raw`^(a|b,c)`,
  raw`^a\,?b`,
  raw`^a.*?\x2e\u002e[^_]{1,}?$|^b`,
];

test("patterns in JavaScript's syntax come out as they went in, in any kind of list", () => {
  const entries = fc.uniqueArray(fc.constantFrom('orders', 'a.b_c-1', ...PATTERNS), { minLength: 1, maxLength: 5 });
  const joinedBy = (separator) => (list) => list.join(separator);
  const write = fc.constantFrom(
    ...[',', ', ', ' , ', ';', '; ', ' ', '\t', '\n', '\r\n', ',\n  '].map(joinedBy),
    (list) => JSON.stringify(list),
    (list) => JSON.stringify(list, undefined, 2),
    (list) => `[${list.join(', ')}]`,
    (list) => `[${list.join(' ')}]`,
    (list) => `['${list.join("', '")}']`,
    (list) => `"${list.join('","')}"`,
    (list) => list.map((entry) => `  - ${entry} # ours`).join('\n'),
    (list) => list.map((entry) => `- '${entry}'`).join(' '),
  );
  fc.assert(
    fc.property(entries, write, (list, written) => void expect(topicsOf(written(list))).toEqual(list)),
    { seed: 1, numRuns: 500 },
  );
});

test.for([
  ['^shop[[:digit:]]+$', ['shop12'], ['shopd]', 'shop']],
  ['^[[:upper:][:digit:]_]{2}[^[:alpha:]]$', ['A1.', '_B2'], ['a1.', 'A1b']],
  ['^shop[[:punct:]][[:xdigit:]]$', ['shop.f', 'shop_0', 'shop-A'], ['shopaf', 'shop.g']],
  ['^shop[].]x$', ['shop.x'], ['shop-x']],
  ['^shop[^].]x$', ['shop-x'], ['shop.x']],
  ['^ab{,2}$', ['a', 'abb'], ['abbb']],
  [raw`^.*\<eu\>`, ['shop.eu.1'], ['shop.europe', 'neu']],
  [raw`^shop\\.\\d+$`, ['shop.12'], ['shop.dead', 'shop-12']],
  [raw`^shop\\\\.[\\w-]+$`, ['shop.a-b'], ['shop-a']],
  [raw`^\Qshop.eu\E\d`, ['shop.eu1'], ['shop-eu1']],
  [raw`\Ashop\z`, ['shop'], ['shopz', 'Ashop']],
  [raw`^shop\Z`, ['shop'], ['shopZ']],
  [raw`/^shop\.\d{1,2}$/`, ['shop.1'], ['shop.123']],
  [raw`[/^shop$/g]`, ['shop'], ['shops']],
])('%s, which is written for another dialect, matches what its author meant', ([typed, matched, others]) => {
  const [pattern, ...more] = topicsOf(typed);
  expect([pattern[0], more]).toEqual(['^', []]);
  expect([...matched, ...others].filter((name) => new RegExp(pattern).test(name))).toEqual(matched);
});

test.for([
  ['orders.*', raw`write ^orders\..*$`],
  ['*-events', 'write ^.*-events$'],
  [raw`orders\.\d+`, raw`write ^orders\.\d+`],
  ['orders|refunds', 'write ^(?:orders|refunds)'],
  ['/orders/', 'write ^orders'],
  ['/^orders/i', '[Oo]'],
  ['^(?i)orders', '[Oo]'],
  ['(?i)^orders', '[Oo]'],
  [raw`^orders\p{Alpha}`, '[A-Za-z]'],
  [raw`^orders[\pL]`, '[A-Za-z]'],
  [raw`^orders\h`, raw`\h`],
  [raw`^orders\d++`, 'leave out the last +'],
  ['^(?>orders)', '(?:'],
  ['^(?P<name>orders)', '(?:'],
  ['^orders[:digit:]', '[[:digit:]]'],
  ['^orders[[:digits:]]', 'digit, '],
  ['^[a-z&&[^e]]', '(?!'],
  ['^[a-d[m-p]]', 'one pair of brackets'],
  ['^orders.{eu,us}', '(eu|us)'],
  [raw`^orders\d{1, 2}`, '{1,2}'],
  [raw`^orders\|refunds`, 'no topic name holds "|"'],
  ['^(orders,refunds)', 'no topic name holds ","'],
  ['^${STAGE}.orders', 'not expanded'],
  ['${STAGE}.orders', 'not expanded'],
  ['^orders| refunds', 'matches every topic'],
  ['^*.orders', '.* stands for any text'],
  ['..', 'is not a topic name'],
  ['[]', 'names no topic'],
])('%s is refused with what to write', ([typed, advice]) => {
  expect(problemsOf({ KEYLANE_TOPICS: typed })).toEqual([expect.stringContaining(advice)]);
});

test('a pattern that matches the dead-letter topic gets a warning, and naming that topic as well is refused', () => {
  const env = { KEYLANE_DEAD_LETTER_TOPIC: 'orders.dead', KEYLANE_TOPICS: '^orders' };
  expect(read(env).warnings).toEqual([expect.stringMatching(/\^orders.*orders\.dead.*left out/)]);
  expect(problemsOf({ ...env, KEYLANE_TOPICS: '^orders,orders.dead' })).toEqual([
    expect.stringContaining('is also read'),
  ]);
});
