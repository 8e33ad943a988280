// The answers that need no measuring. Those that do are in answers.test.ts.
import { expect, test } from 'vitest';
import { aboutWorker, lacksLease, forRoute, worstOf } from '../../src/observe/lag-reason.js';
import { verdict } from '../../src/observe/verdict.js';
import { unlessStalled, waitsOf } from '../../src/observe/waits.js';
import { SPELL } from '../../src/protocol/spelling.js';

/** A worker with one active partition, unless the arguments say otherwise. */
function evidence({ now = {}, before = {}, partition = {}, ...rest }) {
  const one = { topic: 't', partition: 0, state: 'active' };
  const snapshot = { leaseHeld: true, brokerSilentMs: 0, metadataBytes: 4096 };
  return {
    spell: SPELL.variable,
    phase: 'running',
    now: { ...snapshot, partitions: [{ ...one, ...partition }], ...now },
    lackedLease: lacksLease({ ...snapshot, partitions: [one], ...before }),
    problemAgesMs: {},
    ...rest,
  };
}

const unassigned = { now: { partitions: [] }, unassignedMs: 200_000 };
const lapsed = { leaseHeld: false };

test.each(
  [
    ['an error about one broker while another answers', { problemAgesMs: { unreachable: 10 } }, undefined],
    ['a question that has just been asked', { now: { brokerSilentMs: 300 } }, undefined],
    ['a broker that is silent', { now: { brokerSilentMs: 9000 } }, 'unreachable_broker'],
    [
      'a password that was changed under a running worker',
      { now: { brokerSilentMs: 9000 }, problemAgesMs: { unreachable: 5, authentication: 900 } },
      'rejected',
    ],
    ['a lease that stays lapsed', { now: lapsed, before: lapsed }, 'unreachable_broker'],
    ['a lease that is about to begin', { now: lapsed, before: { ...lapsed, partitions: [] } }, undefined],
    ['a wait for the group with no error', unassigned, 'rebalance'],
    ['an old error that kept the member out', { ...unassigned, problemAgesMs: { authorization: 190_000 } }, 'rejected'],
    [
      'a broker that went down long after a rejection',
      { ...unassigned, problemAgesMs: { tls: 190_000, unreachable: 10 } },
      'unreachable_broker',
    ],
    ['an old error in a spare member', { now: { partitions: [] }, problemAgesMs: { unreachable: 190_000 } }, 'none'],
    ['a worker in its setup', { ...unassigned, phase: 'starting' }, 'starting'],
    ['a drain for a shutdown', { phase: 'stopping', partition: { state: 'draining' } }, 'stopping'],
  ].map(([what, given, reason]) => [what, reason, given]),
)('%s gives the worker the reason %s', (_what, reason, given) => {
  expect(aboutWorker(evidence(given))?.reason).toBe(reason);
});

test.each([
  ['unreachable_broker', 'catching_up', 'unreachable_broker'],
  ['rebalance', 'none', 'rebalance'],
  ['rebalance', 'outage', 'outage'],
])("beside the worker's %s, a route's own %s is shown as %s", (ofWorker, own, shown) => {
  expect(forRoute(verdict(ofWorker, ''), verdict(own, '')).reason).toBe(shown);
});

test("of several routes' answers, the worker gives the most urgent, and names its route", () => {
  const routes = [
    { name: 'bulk', ...verdict('rate_limit', 'Limited.') },
    { name: 'mail', ...verdict('outage', 'Down.', 'Seen.', 'Fix it.') },
  ];
  expect(worstOf(routes)).toEqual(verdict('outage', 'Route mail: Down.', 'Seen.', 'Fix it.'));
});

test.each([
  ['slow_handler', { now: { runningAlone: true } }, 'crash_search', 'crash', 'crash_search'],
  ['failing_record', { partition: { suspect: {} } }, 'crashing_record', 'crash', 'crashing_record'],
  ['failing_record', { partition: { parkingFull: true } }, 'parking_full', 'parking_full', 'parking_full'],
  ['failing_record', {}, 'troubled_keys', 'failing_record', 'troubled_keys'],
  ['commit', {}, 'troubled_keys', 'commit', 'stalled'],
  ['lease', { now: { runningAlone: true } }, 'crash_search', 'lease', 'crash_search'],
])('a stall for %s beside %j and %s is shown as %s, under the reason %s', (cause, state, found, what, reason) => {
  const holdup = { cause, forMs: 25_000, stalled: true };
  const { now, spell } = evidence({ ...state, partition: { ...state.partition, holdup } });
  const waits = waitsOf(now, 'g', spell);
  expect(waits).toMatchObject([{ what, stalled: true }]);
  expect(unlessStalled(verdict(found, ''), waits, spell).reason).toBe(reason);
});
