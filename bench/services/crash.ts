/** A record that kills the process, under a supervisor. */
import { randomUUID } from 'node:crypto';
import { until } from '../../src/harness/until.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { TopicLayout } from '../topics.js';
import { readValues } from './dead-letters.js';
import { countDifferences, occurrences } from './differences.js';
import { Group } from './group.js';
import { STATIC } from './kills.js';
import { CRASH } from './scenarios.js';

/** The handler dies of a value that starts with "f". */
const FATAL = 'fatal';

export async function seedFatal({ topics }: Rig, scale: number): Promise<TopicLayout> {
  const layout = { name: 'fatal', partitions: CRASH.partitions };
  const count = Math.ceil(CRASH.records * scale);
  const records = Array.from({ length: count }, (_, i) => {
    const key = i % CRASH.keys;
    return { partition: key % layout.partitions, key: `k${key}`, value: i === count >> 1 ? FATAL : String(i) };
  });
  await topics.create(layout, records);
  return layout;
}

export async function measureCrash(rig: Rig, log: TopicLayout): Promise<Figures> {
  const deadLetters = { name: `dead-${randomUUID().slice(0, 8)}`, partitions: 1 };
  await rig.topics.create(deadLetters);
  const settings = {
    ...STATIC,
    KEYLANE_DEAD_LETTER_TOPIC: rig.topics.nameOf(deadLetters),
    KEYLANE_MAX_ATTEMPTS: String(CRASH.maxAttempts),
  };
  return Group.during(rig, log, async (group) => {
    const startMs = performance.now();
    let crashes = 0;
    for (; crashes < CRASH.giveUpAt; crashes++) {
      const member = group.startKeylane('tenant', settings, { waitMs: CRASH.waitMs });
      await until(`a crash or the log end, after ${crashes} crashes`, () => {
        if (member.status === 'SIGKILL') return true;
        member.throwIfExited();
        return group.isAtEnd();
      });
      if (member.status === 'SIGKILL') continue;
      await member.stop();
      break;
    }
    const seconds = (performance.now() - startMs) / 1000;
    if (crashes === 0) throw new Error('it never ran the fatal record');
    const letters = await readValues(rig.topics, deadLetters);
    const wrongDeadLetters = countDifferences(occurrences<string | null>([FATAL]), occurrences(letters));
    // A static member stays for its session, and until then its group cannot be deleted.
    await group.wait(parseInt(STATIC.KAFKA_SESSION_TIMEOUT_MS) + 1);
    return { crashes, deadLetters: letters.length, wrongDeadLetters, seconds };
  });
}
