import { expect, test } from 'vitest';
import { afterReset } from '../../../src/core/group/start-position.js';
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
  ['a log trimmed past the commit point', 'latest', undefined, 10, 950],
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
