import { expect, test } from 'vitest';
import { moment } from '../../src/config/values.js';
import { ControlEntries, encodeEntry } from '../../src/core/steer/index.js';
import { ranges } from '../../src/observe/wording.js';
import { readPlace, readTarget } from '../../src/oncall/places.js';

const NOW = Date.UTC(2030, 0, 31, 11);

test.for([
  '2h',
  '2H',
  '2 hours ago',
  '-2h',
  'now-2h',
  '120m',
  '1h60m',
  '1 hour 60 min ago',
  '2030-01-31 10:00+01',
  '2030-01-31 10:00:00.000 +01',
  '2030-01-31T09:00Z',
  '2030-01-31 09:00:00 UTC',
  '2030-01-31t10:00:00.000+0100',
])('the time %s is read', (typed) => expect(moment(NOW).parse(typed)).toEqual(new Date(NOW - 7_200_000)));

test('a time with no zone is local, a date is its midnight, and weeks count too', () => {
  expect(['2030-01-31 09:00', '2030-01-31', '8w'].map((typed) => moment(NOW).parse(typed))).toEqual([
    new Date(2030, 0, 31, 9),
    new Date(2030, 0, 31),
    new Date(NOW - 56 * 86_400_000),
  ]);
});

test.for([
  '',
  '2',
  '2M',
  '1h 2 fortnights',
  '2030-02-30',
  '2030-01-31T25:00Z',
  '01/02/2030',
  'yesterday',
  '2 fortnights',
  '100y',
])('%j is no time', (typed) => expect(moment(NOW).safeParse(typed).error.issues[0].message).toMatch(/write it like/));

test.for(['a.b-c:3:1042', ' a.b-c:3:1042\r', '`a.b-c:3:1042`', 'a.b-c:3@1042', 'a.b-c:03:1,042'])(
  '%j is a place',
  (typed) => expect(readPlace(typed)).toEqual({ topic: 'a.b-c', partition: 3, offset: 1042 }),
);

test.for([
  't:3',
  't:3:-1',
  't:3:1.5',
  't:3:1e3',
  't::1',
  ':3:1',
  't:3:1:1',
  't:3:1,04',
  't:4294967296:1',
  `t:0:${2 ** 60}`,
])('%j is no place', (typed) => expect(readPlace(typed)).toBeInstanceOf(Error));

test('a target is a topic or one partition', () => {
  expect(['t', 't:0', 't:', 't:0-3', '^t'].map(readTarget)).toEqual([
    { topic: 't', partition: undefined },
    { topic: 't', partition: 0 },
    ...Array(3).fill(expect.any(Error)),
  ]);
});

test('partitions are named as ranges', () => {
  const of = (topic, ...numbers) => numbers.map((partition) => ({ topic, partition }));
  expect(ranges([...of('u', 2), ...of('t', 14, 10, 9, 11, 0, 1)])).toBe('t:0-1,9-11,14 u:2');
});

test('an entry of version 1 keeps opening, and is written the same', () => {
  const partition = { topic: 't', partition: 0 };
  const text =
    'klc1:{"paused":true,"pausesNew":true,"command":{"id":"a1","verb":"seek","by":"ada@desk","atMs":1,"untilMs":2,"offset":7},"answers":[{"id":"a0","outcome":"done","member":"m"}],"writtenAtMs":3}';
  const entries = new ControlEntries([{ ...partition, text }]);
  expect(entries.of(partition)).toMatchObject({
    paused: true,
    command: { verb: 'seek', offset: 7 },
    answers: [{ id: 'a0' }],
  });
  expect([entries.isPaused({ topic: 't', partition: 9 }), entries.isPaused({ topic: 'u', partition: 0 })]).toEqual([
    true,
    false,
  ]);
  expect(encodeEntry(partition, entries.of(partition), 3).text).toBe(text);
  // A seek to nowhere, and a verb of a later release, leave the pause.
  for (const [from, to] of [
    ['"offset":7', '"offset":-7'],
    ['seek', 'melt'],
  ])
    expect(new ControlEntries([{ ...partition, text: text.replace(from, to) }]).of(partition)).toMatchObject({
      paused: true,
      command: undefined,
    });
});
