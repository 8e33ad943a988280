import { expect, test } from 'vitest';
import { explainLag } from '../../src/observe/lag-reason.js';
import { Steady } from '../../src/observe/steady.js';
import { headlineOf, waitsOf } from '../../src/observe/waits.js';
import { SPELL } from '../../src/protocol/spelling.js';

/** Evidence about one partition, 1,000 records behind and moving, unless the arguments say otherwise. */
function evidence({ now = {}, before = {}, partition = {}, blocker = {}, then = {}, ...rest }) {
  const one = {
    topic: 't',
    partition: 0,
    state: 'active',
    flow: 'fetching',
    commitPoint: 100,
    logEnd: 1100,
    lag: 1000,
    backlog: 1000,
    parked: [],
  };
  const head = { offset: 100, state: 'running', runningMs: 5, failures: 0, laneDepth: 1, ...blocker };
  const snapshot = {
    running: 1,
    concurrency: 100,
    bufferedRecords: 1000,
    leaseHeld: true,
    brokerSilentMs: 0,
    failing: [],
    failingRecords: 0,
    metadataBytes: 4096,
  };
  return {
    spell: SPELL.variable,
    phase: 'running',
    ordering: 'key',
    now: { ...snapshot, partitions: [{ ...one, blocker: head, ...partition }], ...now },
    before: { ...snapshot, partitions: [{ ...one, commitPoint: 50, ...then }], ...before },
    finished: 50,
    meanRunning: now.running ?? 1,
    attemptMs: 10,
    busyRatios: [0.1, 0.1],
    problemAgesMs: {},
    ...rest,
  };
}

const unmoved = { then: { commitPoint: 100 } };
const full = { now: { running: 100 } };
const hanging = { ...unmoved, blocker: { runningMs: 9000 } };
const failing = { failures: 3, errorClass: 'TypeError' };
const unassigned = { now: { partitions: [] }, unassignedMs: 200_000 };
const stuck = { ...unmoved, blocker: failing };
const sharing = { ...stuck, route: { keysAwaitingSlots: 300 }, now: { running: 86 } };
const suspect = { offset: 104, crashes: 2, retryInMs: 30_000 };
const neighbour = {
  topic: 't',
  partition: 1,
  state: 'active',
  commitPoint: 9,
  logEnd: 9,
  lag: 0,
  backlog: 0,
  parked: [],
};

test.each(
  [
    ['a burst that has only just arrived', { ...full, then: { logEnd: 100 } }, 'none'],
    ['a backlog that has only just been assigned', { before: { partitions: [] } }, 'rebalance'],
    ['a record that failed while the commit point moves', { ...full, blocker: failing }, 'slow_dependency'],
    ['a failing record beside full slots', { ...full, ...unmoved, blocker: failing }, 'stuck_record'],
    ['a failing record in an outage', { ...unmoved, blocker: failing, now: { outage: true } }, 'outage'],
    ['one record that hangs while the other slots work', { ...full, ...hanging }, 'stuck_record'],
    ['a long record where all are long', { ...full, ...hanging, attemptMs: 8000 }, 'slow_dependency'],
    [
      'long records with none waiting',
      { ...hanging, attemptMs: 8000, finished: 0, now: { running: 20 }, partition: { backlog: 20 } },
      'none',
    ],
    ['many records that hang with slots free', { ...hanging, finished: 0, now: { running: 20 } }, 'slow_dependency'],
    ['one record that spins', { ...hanging, finished: 0, busyRatios: [1] }, 'stuck_record'],
    ['one key that keeps the only thread busy', { blocker: { laneDepth: 900 }, busyRatios: [1] }, 'hot_key'],
    ['ten keys that keep every thread busy', { blocker: { laneDepth: 100 }, busyRatios: [1, 0.9] }, 'busy_threads'],
    ['one key left, with threads and slots free', { blocker: { laneDepth: 100 } }, 'hot_key'],
    ['ten keys with threads and slots free', { blocker: { laneDepth: 100 }, now: { running: 10 } }, 'slow_handler'],
    ['a few records of one key before a fast handler', { blocker: { laneDepth: 3 }, attemptMs: 0.01 }, 'slow_fetch'],
    ['one busy thread of two, with full slots', { ...full, busyRatios: [1, 0.1] }, 'slow_dependency'],
    ['no thread at all', { busyRatios: [], blocker: { laneDepth: 900 } }, 'busy_threads'],
    [
      'one of two partitions behind, with slots free',
      { now: { partitions: [...evidence({}).now.partitions, neighbour] } },
      'hot_partition',
    ],
    [
      'an error about one broker while another answers',
      { ...full, problemAgesMs: { unreachable: 10 } },
      'slow_dependency',
    ],
    ['a question that has just been asked', { now: { running: 100, brokerSilentMs: 300 } }, 'slow_dependency'],
    ['an outage while the broker is silent', { now: { outage: true, brokerSilentMs: 9000 } }, 'unreachable_broker'],
    [
      'a password that was changed under a running worker',
      { now: { brokerSilentMs: 9000 }, problemAgesMs: { unreachable: 5, authentication: 900 } },
      'rejected',
    ],
    ['a lease that stays lapsed', { now: { leaseHeld: false }, before: { leaseHeld: false } }, 'unreachable_broker'],
    [
      'a lease that is about to begin',
      { now: { leaseHeld: false }, before: { leaseHeld: false, partitions: [] } },
      'rebalance',
    ],
    ['a wait for the group with no error', unassigned, 'rebalance'],
    ['an old error that kept the member out', { ...unassigned, problemAgesMs: { authorization: 190_000 } }, 'rejected'],
    [
      'a broker that went down long after a rejection',
      { ...unassigned, problemAgesMs: { tls: 190_000, unreachable: 10 } },
      'unreachable_broker',
    ],
    ['an old error in a spare member', { now: { partitions: [] }, problemAgesMs: { unreachable: 190_000 } }, 'none'],
    ['failing keys that wait for their share', sharing, 'troubled_keys'],
    ['slow keys that wait for their share', { ...sharing, blocker: { waitReason: 'slot_share' } }, 'troubled_keys'],
    ['the same while healthy keys fill the rest', { ...sharing, ...full, blocker: {} }, 'slow_dependency'],
    ['the same on busy threads', { ...sharing, blocker: {}, busyRatios: [1] }, 'busy_threads'],
    ['the same in a partition that is not fetched', { ...sharing, partition: { flow: 'held' } }, 'stuck_record'],
    [
      'the same behind a refused dead letter',
      { ...sharing, blocker: { ...failing, waitReason: 'dead_letter' } },
      'stuck_record',
    ],
    ['the same at the parking limit', { ...sharing, partition: { parkingFull: true } }, 'parking_full'],
    ['the parking limit in an outage', { partition: { parkingFull: true }, now: { outage: true } }, 'outage'],
    ['records that run alone', { ...hanging, now: { runningAlone: true } }, 'crash_search'],
    ['a suspect that runs alone', { ...stuck, partition: { suspect }, now: { runningAlone: true } }, 'crashing_record'],
    ['a suspect that is paused', { partition: { suspect, paused: true } }, 'paused'],
    ['a worker in its setup', { ...unassigned, phase: 'starting' }, 'starting'],
    ['a drain for a shutdown', { phase: 'stopping', partition: { state: 'draining' } }, 'stopping'],
  ].map(([what, given, reason]) => [what, reason, given]),
)('%s gives the reason %s', (_what, reason, given) => {
  expect(explainLag(evidence(given)).reason).toBe(reason);
});

test('of several stuck records, the sentence names the one with the most lag', () => {
  const given = evidence({ ...unmoved, blocker: failing });
  const other = { ...given.now.partitions[0], partition: 1, logEnd: 2600, lag: 2500, backlog: 1 };
  for (const { partitions } of [given.now, given.before]) partitions.push(other);
  expect(explainLag(given).sentence).toBe(
    'A stuck record: offset 100 of t:1 has failed 3 times (TypeError) and holds the commit point 2,500 records back, and 1 other partition likewise. Look at it with `keylane peek t:1:100` and fix the cause, or give it up with `keylane skip t:1:100`',
  );
});

test('a cause of lag gives way to another only when it has not held for three seconds, and bad news at once', () => {
  const steady = new Steady();
  const seen = [
    'none',
    'busy_threads',
    'slow_fetch',
    'busy_threads',
    'none',
    'slow_fetch',
    'none',
    'hot_key',
    'outage',
  ];
  expect(seen.map((reason, second) => steady.next({ reason, sentence: '' }, 1000 * second).reason)).toEqual([
    'none',
    ...Array(5).fill('busy_threads'),
    'none',
    'hot_key',
    'outage',
  ]);
});

test('a backlog that was taken over in an outage is being caught up with once that ends, and is no rebalance', () => {
  const justTaken = { before: { partitions: [] } };
  const reasons = [justTaken, { ...justTaken, recoveredMs: 500 }].map((given) => explainLag(evidence(given)).reason);
  expect(reasons).toEqual(['rebalance', 'catching_up']);
});

test.each([
  [4096, /can park 227, .* t:0\. Raise the broker's offset\.metadata\.max\.bytes to 32767, which allows 1,865/],
  [32_767, /can park 1,865, .* would not help, but more partitions would/],
])('at a limit of %i bytes, the sentence names the parking limit and what raises it', (metadataBytes, sentence) => {
  const given = evidence({ ...stuck, partition: { parkingFull: true }, now: { metadataBytes } });
  expect(explainLag(given).sentence).toMatch(sentence);
});

test('a suspect is named, with its next attempt and the command that gives it up', () => {
  const given = evidence({ ...stuck, partition: { suspect }, route: { hasDeadLetterTopic: false } });
  expect(explainLag(given).sentence).toMatch(
    /2 times while t:0:104 ran alone.* in 30 s.*`keylane skip t:0:104 --discard`$/,
  );
});

test.each([
  ['slow_handler', { now: { runningAlone: true } }, 'crash', 'crash_search'],
  ['failing_record', { partition: { suspect } }, 'crash', 'crashing_record'],
  ['failing_record', { partition: { parkingFull: true } }, 'parking_full', 'parking_full'],
  ['failing_record', sharing, 'failing_record', 'troubled_keys'],
  ['commit', sharing, 'commit', 'stalled'],
  ['lease', { now: { runningAlone: true } }, 'lease', 'crash_search'],
])('a stall for %s beside %j is shown as %s, under the reason %s', (cause, state, what, reason) => {
  const given = evidence({
    ...state,
    partition: { ...state.partition, holdup: { cause, forMs: 25_000, stalled: true } },
  });
  const waits = waitsOf(given.now, 'g', given.spell);
  expect(waits).toMatchObject([{ what, stalled: true }]);
  expect(headlineOf(explainLag(given), waits).reason).toBe(reason);
});
