import { expect, test } from 'vitest';
import type { Commit, KafkaPort } from '../../../src/core/common/index.js';
import { Beginning, progressAt } from '../../../src/core/group/index.js';
import { encodeGapMap } from '../../../src/core/group/gap-map.js';

/** Starts a member under `latest`. `topics` are ids by name. It gives the origin of a partition with no commit. */
function member(entries: string[], topics: Record<string, string>, commits: Commit[]) {
  const present = Object.entries(topics).map(([topic, id]) => ({ topic, id, partitions: 1 }));
  const topicsOf = (entry: string) =>
    present.filter(({ topic }) => (entry.startsWith('^') ? new RegExp(entry).test(topic) : topic === entry));
  const kafka: Pick<KafkaPort, 'clusterId' | 'subscribed' | 'committed'> = {
    clusterId: () => 'cluster',
    subscribed: (done) => done(new Map(entries.map((entry) => [entry, topicsOf(entry)]))),
    committed: (partitions, done) =>
      done(
        partitions,
        partitions.map(({ topic }) => commits.find((commit) => commit.topic === topic)),
      ),
  };
  const beginning = new Beginning(kafka as KafkaPort);
  return (topic: string) => {
    const answer = new Promise<Parameters<Beginning['originOf']>[3]>((resolve, reject) =>
      beginning.ask(true, (group) => (group instanceof Error ? reject(group) : resolve(group))),
    );
    return answer.then((group) => beginning.originOf(topic, topics[topic], undefined, group));
  };
}

const NAMES = Array.from({ length: 20 }, (_, i) => `t${i}.a`);
const TOPICS = Object.fromEntries(NAMES.map((name) => [name, `id of ${name}`]));

function firstCommits(entries: string[]): Promise<Commit[]> {
  const originOf = member(entries, TOPICS, []);
  return Promise.all(
    NAMES.map(async (topic) => {
      const metadata = encodeGapMap(5, progressAt(5), await originOf(topic), 'key', 4096);
      return { topic, partition: 0, offset: 5, leaderEpoch: 0, metadata };
    }),
  );
}

test('a topic that appears while the group is stopped is new, whichever of many patterns matches it', async () => {
  const patterns = NAMES.map((_, i) => `^t${i}\\.`);
  const commits = await firstCommits(patterns);
  for (const topic of NAMES.map((name) => `${name}dded`)) {
    const origin = await member(patterns, { ...TOPICS, [topic]: 'new' }, commits)(topic);
    expect(origin.partitions, topic).toBe(0);
  }
});

test('so is any of many named topics that is recreated, but not one that has only lost its commits', async () => {
  const commits = await firstCommits(NAMES);
  for (const topic of NAMES) {
    const left = commits.filter((commit) => commit.topic !== topic);
    expect((await member(NAMES, { ...TOPICS, [topic]: 'new' }, left)(topic)).partitions, topic).toBe(0);
    expect((await member(NAMES, TOPICS, left)(topic)).partitions, topic).toBe(1);
  }
});
