import { expect, test } from 'vitest';
import { longestHealthyDelayMs, runSeed, seedsFromEnv } from './seeds.js';
import { Simulation } from './simulation.js';

/** A simulator that no longer gets to one of these would pass for the wrong reason. */
const TO_REACH = [
  ...['crash', 'freeze', 'stall', 'cut', 'expired', 'revoke', 'lease', 'repeat', 'held', 'paused'],
  ...['redelivery', 'failed-seek', 'fetch-error', 'start-delayed', 'hook-failed', 'gap-map-used', 'gap-map-limit'],
  ...['commit:rebalancing', 'commit:stale', 'commit:unknown_member', 'commit:unreachable', 'commit:refused'],
  ...['record-failed', 'dead-lettered', 'dead-letter-failed', 'outage', 'death:ThreadDied', 'death:TimeoutError'],
  ...['abort:timeout', 'abort:drain', 'abort:lost', 'offset-reset', 'rejoin'],
  ...['leader-silent', 'deposed-leader', 'truncation', 'recreation', 'reset-error-dropped'],
  ...['batch', 'batch-split', 'fail()', 'superseded', 'given-up'],
  ...['wait:batch_split', 'wait:batch_wait', 'wait:rate_limit', 'wait:key_rate_limit', 'wait:paused', 'reload'],
  ...['keys-parked', 'keys-caught-up', 'rereading', 'parked:failing', 'parked:slow', 'parked:reading'],
  ...[
    'pause:done',
    'resume:done',
    'seek:done',
    'skip:done',
    'skip:no_dead_letter_topic',
    'discarded',
    'report-over-pause',
  ],
  ...['run', 'run:batch', 'run:behind', 'run:goes-on'],
  ...['wait:slot_share', 'wait:crash', 'crash-search', 'record-crashed', 'crash-dead-lettered', 'evicted'],
  ...['wait:delay', 'filtered'],
  ...['fenced', 'max_poll', 'reconciled'],
  ...['latest:added', 'latest:trimmed', 'start-offset-overruled', 'stray-commit'],
];

test('a simulated group keeps its guarantees through every kind of fault', () => {
  const { first, last } = seedsFromEnv('1-600');
  const reached = new Set<string>();
  for (let seed = first; seed <= last; seed++) for (const what of runSeed(seed)) reached.add(what);
  // A stray commit is rare, and reports change the course of the seeds that have one.
  for (let seed = first; last - first >= 599 && seed <= last && !reached.has('stray-commit'); seed++)
    for (const what of runSeed(seed, false, false)) reached.add(what);
  if (last - first >= 599) expect(TO_REACH.filter((what) => !reached.has(what))).toEqual([]);
});

test('with transactions, each record has its event once, in its order', () => {
  const { first, last } = seedsFromEnv('1-400');
  const reached = new Set<string>();
  for (let seed = first; seed <= last; seed++) for (const what of runSeed(seed, true)) reached.add(what);
  const toReach = [
    ...['committed', 'aborted', 'refused', 'unknown'].map((outcome) => `transaction:${outcome}`),
    ...['unanswered-commit', 'unanswered-abort', 'transaction-timed-out', 'unstable-offset', 'commit:stale'],
    ...[
      'rewound',
      'output-crowded',
      'run',
      'batch',
      'fail()',
      'dead-lettered',
      'keys-parked',
      'seek:done',
      'skip:done',
    ],
  ];
  if (last - first >= 399) expect(toReach.filter((what) => !reached.has(what))).toEqual([]);
});

test.each([
  ['a second reader that has fetched ahead in a log that is then truncated', 51491],
  ['a deposed leader that answers five times running', 18482],
  ['a crash at once after a delayed partition has changed hands', 43396],
  ["a pause during a suspect's trial", 70017],
])('it keeps them through %s', (_, seed) => {
  // They were found without reports, which would change their course.
  expect(() => runSeed(seed, false, false)).not.toThrow();
});

test.each([28219, 32517])('a search for a crashing record goes on while the buffer is full (seed %i)', (seed) => {
  expect(() => runSeed(seed, true)).not.toThrow();
});

test('a second record that ends the process does not undo the dead letter of the first', () => {
  expect(() => runSeed(27035)).not.toThrow();
});

test("a healthy key's delay stays bounded beside keys that fail, crawl or have large records", () => {
  const { first, last } = seedsFromEnv('1-600');
  for (let seed = first; seed <= last; seed += 50)
    expect(longestHealthyDelayMs(seed), `seed ${seed}`).toBeLessThan(1000);
});

test('a seed replays step for step, and another runs differently', () => {
  const traceOf = (seed: number) => {
    const lines: string[] = [];
    new Simulation(seed, (line) => lines.push(line)).run();
    return lines.join('\n');
  };
  expect(traceOf(3)).toBe(traceOf(3));
  expect(traceOf(3)).not.toBe(traceOf(4));
});
