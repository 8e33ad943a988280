import { expect, test } from 'vitest';
import { PartitionCounts } from '../../../src/core/group/partition-counts.js';
import { OffsetLinks } from '../../../src/core/group/offset-tracker.js';
import { Partition } from '../../../src/core/group/partition.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';

const newPartition = () => new Partition({ topic: 't', partition: 0, id: 0 }, 1, new OffsetLinks(), new TopicStats());

test('the partitions are counted again after a rebalance, even one that brought this member none', () => {
  let partitions = 1;
  const counts = new PartitionCounts({ partitionCounts: (done) => done(new Map([['t', partitions]])) });
  const owned = [newPartition()];
  counts.tick(owned, 0);
  partitions = 2;
  counts.tick(owned, 500);
  expect(counts.counts.get('t')).toBe(1);
  counts.tick([...owned], 600);
  expect(counts.counts.get('t')).toBe(2);
});
