import { expect, test } from 'vitest';
import { Fetcher } from '../../../src/core/fetch/fetcher.js';
import { OffsetLinks } from '../../../src/core/group/offset-tracker.js';
import { Partition } from '../../../src/core/group/partition.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';

const newPartition = () => new Partition({ topic: 't', partition: 0, id: 0 }, 1, new OffsetLinks(), new TopicStats());

test.for([
  { readEpoch: 3, leaderEpoch: 4, checks: 1 },
  { readEpoch: 4, leaderEpoch: 4, checks: 0 },
  { readEpoch: -1, leaderEpoch: 4, checks: 0 },
])(
  'a fetcher at the log end, which has read epoch $readEpoch under leader $leaderEpoch, is checked $checks times',
  ({ readEpoch, leaderEpoch, checks }) => {
    const partition = newPartition();
    partition.tracker.start(27, readEpoch, []);
    partition.sawLogEnd(27);
    partition.leaderEpoch = leaderEpoch;
    const fetcher = new Fetcher(partition);
    fetcher.noteResumed(0);
    fetcher.setReadable(false);
    const seconds = Array.from({ length: 300 }, (_, second) => 1000 * second);
    expect(seconds.filter((nowMs) => fetcher.checkSilence(nowMs))).toHaveLength(checks);
  },
);
