import { expect, onTestFinished, test } from 'vitest';
import { Cluster } from '../../src/kafka/cluster.js';
import { API, failPartition, kafkaProxy } from '../support/proxy.js';
import { scenario } from '../support/scenario.js';

const FENCED_LEADER_EPOCH = 74;

test('a tool whose leader epoch is refused asks again, with what the cluster says now', async () => {
  const s = await scenario();
  await s.produce(3);
  const proxy = await kafkaProxy(s.servers);
  const cluster = new Cluster({ 'bootstrap.servers': proxy.servers });
  onTestFinished(() => cluster.close());
  let answers = 0;
  proxy.onResponse = (api, frame) => {
    if (api !== API.listOffsets || ++answers > 1) return;
    failPartition(frame, s.topic, FENCED_LEADER_EPOCH);
  };
  expect(await cluster.offsets(s.partitions)).toEqual([3]);
  expect(answers).toBe(2);
});
