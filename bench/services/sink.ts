/** One run of a sink through a feed: plain, idempotent, or with bad records. */
import { randomUUID } from 'node:crypto';
import { until } from '../../src/harness/until.js';
import type { Contender } from '../contender.js';
import { checkCommitted, speedOf, type Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { peakMiBOf } from '../usage.js';
import { valueOf } from './changes.js';
import type { Database } from './database.js';
import { readValues } from './dead-letters.js';
import { countDifferences, occurrences } from './differences.js';
import { sinkJobOf, type Feed } from './feed.js';
import { Group } from './group.js';
import { BAD } from './scenarios.js';

export type Sink = 'sink' | 'idempotent-sink' | 'single-sink' | 'kafkajs-sink';

export async function measureSink(rig: Rig, database: Database, feed: Feed, sink: Sink): Promise<Figures> {
  const { customers, bad } = feed.outcome;
  const deadLetters = bad.length > 0 ? { name: `dead-${randomUUID().slice(0, 8)}`, partitions: 1 } : undefined;
  if (deadLetters) await rig.topics.create(deadLetters);
  const settings = deadLetters && {
    KEYLANE_DEAD_LETTER_TOPIC: rig.topics.nameOf(deadLetters),
    KEYLANE_MAX_ATTEMPTS: String(BAD.maxAttempts),
    KEYLANE_RETRY_BACKOFF: `${BAD.backoffMs}ms`,
  };
  await database.reset();

  return Group.during(rig, feed, async (group) => {
    const job = sinkJobOf(rig, group, database);
    const child = sink === 'kafkajs-sink' ? group.startPeer(sink, job) : group.startKeylane(sink, settings ?? {}, job);
    const good = feed.records - bad.length;
    // A good record that is dead-lettered is never counted, so with bad records the commits say when it is over.
    await (deadLetters ? untilCommitted(group, child) : child.handled(good));
    const peakMiB = peakMiBOf(child.pid);
    await child.stop();
    await checkCommitted(rig, group.id, feed, group.ranges);

    const wrongRows = countDifferences(customers, await database.customers());
    const figures = { ...speedOf(child, good), peakMiB, wrongRows };
    if (child.count > good) throw new Error(`it applied ${child.count} records of ${good}`);
    if (!deadLetters) return figures;
    const letters = await readValues(rig.topics, deadLetters);
    const wrongDeadLetters = countDifferences(occurrences(bad.map(valueOf)), occurrences(letters));
    return { ...figures, deadLetters: letters.length, wrongDeadLetters };
  });
}

/** It asks seldom, because the broker's answers take CPU from the run. */
export async function untilCommitted(group: Group, child: Contender): Promise<void> {
  const done = async (): Promise<boolean> => {
    await group.wait(0.5);
    child.throwIfExited();
    return group.isAtEnd();
  };
  await until('the group to commit the log end', done, 180_000);
}
