import { expect, test } from 'vitest';
import { encodeGapMap } from '../../../src/core/group/gap-map.js';
import { logOf } from '../../../src/core/group/origin.js';
import { afterReset, afterSeek, checkpointOf, chooseStart } from '../../../src/core/group/start-position.js';
import { CODES } from '../../../src/kafka/addon.js';
import { fetchErrorOf } from '../../../src/kafka/answers.js';

const LOG = { start: 50, readable: 950, end: 950, leaderEpoch: 2 };

test.for([
  ['a truncation above unfinished records', 'earliest', 900, 100, 100],
  ['a truncation below the commit point', 'earliest', 900, 1000, 900],
  ['a truncation of a log that was also trimmed', 'latest', 900, 10, 50],
  ['a log that ends before the position', 'latest', undefined, 100, 100],
  ['a log that ends before the commit point', 'latest', undefined, 1000, 950],
  ['a log that ends before the position', 'earliest', undefined, 100, 50],
  ['a log trimmed past the commit point', 'latest', undefined, 10, 50],
  ['a recreated topic', 'latest', 'start', 100, 50],
])('%s, under %s, passes no unfinished record that the log still has', ([, policy, to, commitPoint, offset]) => {
  expect(afterReset({ reason: 'why', to }, commitPoint, LOG, policy)).toMatchObject({
    offset,
    finished: [],
  });
});

test("librdkafka's word of a truncation says where the log was cut", () => {
  const message =
    'Partition log truncation detected at offset 1000 (leader epoch 1): broker end offset is 900 (offset leader epoch 0).';
  expect(fetchErrorOf(CODES.ERR__AUTO_OFFSET_RESET, message)).toMatchObject({ kind: 'reset', truncatedAt: 900 });
});

test.each([
  ['a truncation keeps the epoch that was read, so that a second one is found', 100, 1],
  ["the start of the log takes the leader's, since nothing lies before it", 10, LOG.leaderEpoch],
])('%s', (_, to, leaderEpoch) => {
  expect(afterReset({ reason: 'why', to }, 500, LOG, 'earliest', 1)).toMatchObject({ leaderEpoch });
});

const HERE = logOf('cluster', 'topic');
const PROGRESS = { position: 100, finished: [[110, 200]], parked: [{ hash: 7, offset: 10 }] };

/** A commit of `PROGRESS` that was made on this log, as the owner of `HERE` reads it. */
function commitOf(log, ordering = 'key') {
  const metadata = encodeGapMap(10, PROGRESS, { log }, 'key', 4096);
  return checkpointOf({ offset: 10, leaderEpoch: 2, metadata }, HERE, ordering);
}

test.for([
  ['this log', HERE, { offset: 100, finished: PROGRESS.finished, parked: PROGRESS.parked }],
  ['brokers that had no ids', logOf('', ''), { offset: 100, finished: PROGRESS.finished }],
  ['an earlier topic', logOf('cluster', 'other'), { offset: 5, finished: [], reset: expect.stringMatching(/created/) }],
  ['another cluster', logOf('other', 'other'), { offset: 10, leaderEpoch: -1, finished: [], parked: [] }],
  ['another cluster, with the same topic id', logOf('other', 'topic'), { offset: 10, finished: [], parked: [] }],
])('a commit that was made on %s', ([, log, start]) => {
  expect(chooseStart(commitOf(log), undefined, { ...LOG, start: 5 }, 'latest')).toMatchObject(start);
});

test('a forward seek keeps nothing of a map that was made on another log', () => {
  const seek = (log) => afterSeek({ offset: 60, forward: true }, commitOf(log), LOG);
  expect(seek(HERE)).toMatchObject({ offset: 100, finished: PROGRESS.finished });
  expect(seek(logOf('other', 'other'))).toMatchObject({ offset: 60, finished: [] });
});

test('under latest, a change of ordering goes on from the start of a log that was trimmed past a parked key', () => {
  const commit = commitOf(HERE, 'header:tenant');
  expect(chooseStart(commit, undefined, LOG, 'latest')).toMatchObject({ offset: 50, finished: [] });
  expect(chooseStart(commit, undefined, LOG, 'error')).toBeInstanceOf(Error);
});

test.for([
  ['below the commit', 8, 'key', { offset: 8, finished: [], parked: [] }],
  ['above a parked key', 60, 'key', { offset: 60, finished: [], parked: PROGRESS.parked, overruled: 60 }],
  ['inside the map', 150, 'key', { offset: 100, finished: [[110, 150]], parked: PROGRESS.parked, overruled: 150 }],
  ['beyond the map, with no order', 300, 'none', { offset: 100, finished: PROGRESS.finished, overruled: 300 }],
  ['beyond the map, in order of partition', 300, 'partition', { offset: 300, finished: [], parked: [] }],
])('an offset from startOffset that lies %s', ([, fromHook, ordering, start]) => {
  expect(chooseStart(commitOf(HERE), fromHook, { ...LOG, start: 5 }, 'earliest', ordering)).toMatchObject(start);
});
