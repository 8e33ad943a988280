// What the tests of ownership share, on top of scenario.ts.
import { decodeGapMap } from '../../src/core/group/gap-map.js';
import { checkHistory, wholeLogs } from '../../src/harness/checker.js';
import { Consumer } from '../../src/kafka/consumer.js';
import { until } from './scenario.js';

/** Each protocol with the default session, for tests in which no member times out. */
export const PROTOCOL_ENV = {
  cooperative: { KAFKA_HEARTBEAT_INTERVAL_MS: '300' },
  eager: { KAFKA_HEARTBEAT_INTERVAL_MS: '300', KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'range' },
  consumer: { KAFKA_GROUP_PROTOCOL: 'consumer' },
};

/** For a handler that leaves records unfinished on purpose, by throwing RetryLaterError. */
export const HOLDING_ENV = { KEYLANE_OUTAGE_DETECTION: 'off' };

export const brief = (_record, _context, { sleep }) => sleep(20 * Math.random());

export const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

export const ascending = (numbers) => [...numbers].sort((a, b) => a - b);

/** A worker's ownership log lines of one kind. */
export const changes = (worker, kind) => worker.events('ownership').filter(({ change }) => change === kind);

export const logged = (worker, event, fields = {}) =>
  until(`${worker.name} to log ${event}`, () =>
    worker.events(event).find((line) => Object.entries(fields).every(([name, value]) => line[name] === value)),
  );

export const reaches = (worker, name, test, labels) =>
  until(`${name} of ${worker.name}`, async () => test((await worker.scrape()).sum(name, labels)));

/** The offsets that a worker finished, ascending. */
export const finishedBy = (s, worker, fields = {}) =>
  ascending(s.events('finish', { member: worker.name, ...fields }).map(({ offset }) => offset));

/** Waits until each of these partitions has finished another record. */
export function progress(s, partitions = s.partitions.map(({ partition }) => partition)) {
  const idle = new Set(partitions);
  let seen = s.history.read().length;
  return until(`progress on partitions ${partitions}`, () => {
    for (const events = s.history.read(); seen < events.length; seen++) {
      if (events[seen].type === 'finish') idle.delete(events[seen].partition);
    }
    return idle.size === 0;
  });
}

/** Waits until the workers share the partitions evenly, and all of them move. */
export async function working(s, ...workers) {
  await s.settled(...workers);
  await progress(s);
}

/** Ends the traffic, lets the group catch up, and returns the checker's findings. */
export async function verdict(s, traffic) {
  await traffic?.stop();
  await s.caughtUp();
  return s.faults();
}

/** The checker's findings from one event of the history on, for when offsets have come to mean something else. */
export async function faultsSince(s, index, expected) {
  return checkHistory(s.history.read().slice(index), expected ?? wholeLogs(s.partitions, await s.ends()));
}

/** Whether a commit, by its offset or its gap map, says that this offset has finished. */
export function covers(commit, offset) {
  const { finished } = decodeGapMap(commit.offset, commit.metadata);
  return offset < commit.offset || finished.some(([from, to]) => from <= offset && offset < to);
}

/** Commits for a group that has no members, as another client would. */
export async function commitFromOutside(s, commits) {
  const properties = { 'bootstrap.servers': s.servers, 'group.id': s.group, log_level: '0' };
  const consumer = await Consumer.create({ properties, eager: true });
  await until('the commit to be accepted', async () => {
    let results;
    consumer.commit(
      commits.map((commit) => ({ topic: s.topic, leaderEpoch: -1, ...commit })),
      (answers) => (results = answers),
    );
    await until('an answer', () => (consumer.poll(), results));
    return results.every((result) => result === 'ok');
  });
  await consumer.close();
}

/** A handler that leaves every so many records unfinished, from an offset on, until the gate `release` opens. */
export const holding = ({ offset }, _, { args: { every, from = 0, retryMs = 600_000 }, isOpen, RetryLaterError }) => {
  if (offset >= from && offset % every === 0 && !isOpen('release')) {
    throw new RetryLaterError('held', { delayMs: retryMs });
  }
};
