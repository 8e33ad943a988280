import { expect, test } from 'vitest';
import { decodeGapMap } from '../../../src/core/group/gap-map.js';
import { deadLetters } from '../../support/read-topic.js';
import { scenario, until } from '../../support/scenario.js';

/** No owner lasts until a retry. */
const ONE_TRY_EACH = { KAFKA_GROUP_INSTANCE_ID: 'one', KEYLANE_RETRY_BACKOFF: '1h', KEYLANE_RETRY_BACKOFF_MAX: '1h' };

const poisoned = ({ offset }) => {
  if (offset === 5) throw new Error('it is poison');
};

/** Waits for a commit that charges the record so many attempts, with all else finished and no key parked. */
const untilCharged = (s, attempts) =>
  until(`a commit with ${attempts} attempts`, async () => {
    const [{ offset, metadata }] = await s.commits();
    const { failures = [], parked, finished } = decodeGapMap(offset, metadata);
    const settled = parked.length === 0 && finished.at(0)?.join() === '6,30';
    return settled && failures.find((failure) => failure.offset === 5 && failure.attempts === attempts);
  });

test("a record's attempts add up over a stop and a kill", async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 3 });
  await s.produce(30);
  const start = () => s.worker({ env: { ...dead.env, ...ONE_TRY_EACH }, handle: poisoned });
  const first = start();
  const { sinceMs } = await untilCharged(s, 1);
  expect(await first.stop()).toBe(0);
  const second = start();
  expect(await untilCharged(s, 2)).toMatchObject({ sinceMs });
  await second.stop('SIGKILL');
  s.worker({ env: { ...dead.env, KAFKA_GROUP_INSTANCE_ID: 'one' }, handle: poisoned });
  await s.caughtUp();

  expect(s.events('start', { offset: 5 }).map(({ member, attempt }) => `${member} ${attempt}`)).toEqual([
    'm0 1',
    'm1 2',
    'm2 3',
  ]);
  expect((await dead.read()).map(({ text }) => text)).toMatchObject([
    { 'keylane-offset': '5', 'keylane-attempts': '3' },
  ]);
  expect(s.events('finish')).toHaveLength(29);
});

test('giveUpAfter counts from the first failure, although no owner lasts that long', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 10 });
  await s.produce(30);
  const env = { ...dead.env, ...ONE_TRY_EACH };
  const first = s.worker({ env, handle: poisoned });
  const { sinceMs } = await untilCharged(s, 1);
  expect(await first.stop()).toBe(0);
  await until('the failure to be 3 s old', () => Date.now() - sinceMs >= 3000);
  const second = s.worker({ env: { ...env, KEYLANE_GIVE_UP_AFTER: '3s' }, handle: poisoned });
  await s.caughtUp();

  // With its time already up, it is given no retry.
  expect(second.events('record-failed').map(({ retryInMs }) => retryInMs)).toEqual([undefined]);
  expect(await dead.offsets()).toEqual([5]);
  expect(s.events('finish')).toHaveLength(29);
});
