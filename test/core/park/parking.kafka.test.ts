import { expect, test } from 'vitest';
import { hasGaps } from '../../support/gap-maps.js';
import { logged, PROTOCOL_ENV, range, reaches } from '../../support/ownership.js';
import { hashOf, keyAt, mixedFaults, produceMixed, SMALL, sticking } from '../../support/parking.js';
import { untilFinished, untilParked, untilRetried } from '../../support/parking.js';
import { readTopic } from '../../support/read-topic.js';
import { noFaults, PROTOCOLS, scenario, until } from '../../support/scenario.js';
import { explained } from '../../support/status.js';

test('stuck keys are parked, the others stay current, and all catch up in two reads of the log', async () => {
  const s = await scenario();
  await produceMixed(s, 60_000, 100);
  const worker = s.worker({ env: { KEYLANE_RETRY_BACKOFF_MAX: '3s', KEYLANE_WORKERS: '2' }, handle: sticking });
  await untilFinished(s, 30_000);
  await reaches(worker, 'keylane_backlog_records', (backlog) => backlog < 600);
  const { offset, parked } = await untilParked(s, 100);
  expect(offset).toBe(0);
  expect(parked).toMatchObject(range(0, 100).map((key) => ({ hash: hashOf(`stuck-${key}`), offset: 2 * key })));
  const scrape = await worker.scrape();
  expect(scrape.sum('keylane_parked_keys')).toBe(100);
  expect(scrape.sum('keylane_buffered_records')).toBe(100);
  expect(scrape.sum('keylane_backlog_records')).toBe(0);
  expect(scrape.sum('keylane_lag_records')).toBe(60_000);
  const status = await explained(worker, 'parked_keys');
  expect(status.partitions[0].parkedKeys[1]).toMatchObject({ offset: 2, reason: 'failing', errorClass: 'Error' });
  expect(JSON.stringify(status)).not.toContain('stuck-');

  s.open('heal');
  await produceMixed(s, 2000, 100, 60_000);
  await s.caughtUp();
  const reread = (page) => page.sum('keylane_reread_records_total');
  expect(reread(await worker.scrape()) - reread(scrape)).toBeLessThanOrEqual(2 * 62_000);
  await reaches(worker, 'keylane_parked_keys', (keys) => keys === 0);
  expect(hasGaps((await s.commits())[0])).toBe(false);
  expect(await mixedFaults(s, 100)).toEqual(noFaults());
});

test('a key whose call began before the recovery, and failed after it, still shares the second read', async () => {
  const s = await scenario();
  await produceMixed(s, 6, 3);
  const worker = s.worker({
    env: { KEYLANE_BUFFER_BYTES: '4MiB', KEYLANE_RETRY_BACKOFF_MAX: '2m', KEYLANE_HANDLER_TIMEOUT: '3m' },
    handle: async ({ offset }, { attempt }, { gate }) => {
      if (offset > 4 || offset % 2 === 1) return;
      if (attempt > 1) await gate(`${offset}-${attempt}`);
      if (attempt === 1 || (offset === 0 && attempt === 2)) throw new Error('its endpoint is down');
    },
  });
  await untilRetried(s, 3);
  await produceMixed(s, 23_994, 3, 6);
  await untilFinished(s, 12_000);
  await untilParked(s, 3, ({ position }) => position === 24_000);
  const reread = async () => (await worker.scrape()).sum('keylane_reread_records_total');
  const before = await reread();

  s.open('2-2');
  await untilFinished(s, 16_000);
  s.open('0-2');
  await until('its third attempt', () => s.events('start', { offset: 0, attempt: 3 }).length > 0);
  s.open('4-2');
  await untilParked(s, 2, ({ parked }) => parked.some(({ failure }) => !failure));
  s.open('0-3');
  await s.caughtUp();
  expect((await reread()) - before).toBeLessThanOrEqual(2 * 24_000);
  expect(await mixedFaults(s, 3)).toEqual(noFaults());
});

test.each(PROTOCOLS)('parked keys and their attempts pass from member to member (%s)', async (protocol) => {
  const s = await scenario();
  await produceMixed(s, 6, 3);
  // Shorter than the classic protocol's default session, which librdkafka would refuse for the second reader.
  const interval = protocol === 'consumer' && { KAFKA_MAX_POLL_INTERVAL_MS: '30000' };
  const start = () => s.worker({ env: { ...SMALL, ...PROTOCOL_ENV[protocol], ...interval }, handle: sticking });
  const first = start();
  await untilRetried(s, 3);
  await produceMixed(s, 5994, 3, 6);
  await untilFinished(s, 3000);
  const before = await untilParked(s, 3, ({ parked }) => parked.every(({ failure }) => failure?.attempts >= 2));
  const second = start();
  expect(await first.stop()).toBe(0);

  await produceMixed(s, 1000, 3, 6000);
  await untilFinished(s, 3500);
  await until('the next owner to try', () => s.events('fail', { member: second.name, offset: 0 }).length > 0);
  const attempts = s.events('start', { offset: 0 }).map(({ attempt }) => attempt);
  expect(attempts.slice(-2)[1]).toBeGreaterThan(2);
  expect(attempts.slice(-3)).toEqual(range(attempts.at(-1) - 2, attempts.at(-1) + 1));
  const after = await untilParked(s, 3, ({ position }) => position === 7000);
  expect(after.parked.map(({ failure }) => failure.sinceMs)).toEqual(
    before.parked.map(({ failure }) => failure.sinceMs),
  );

  s.open('heal');
  await s.caughtUp();
  expect(await mixedFaults(s, 3)).toEqual(noFaults());
});

test("a parked key's attempt that fails during the hand-over counts for the next owner", async () => {
  const s = await scenario();
  await produceMixed(s, 6000, 1);
  const handle = async ({ offset }, _, { isOpen, gate, note }) => {
    if (offset > 0) return;
    if (isOpen('hold')) {
      note({ held: true });
      await gate('fail');
    }
    throw new Error('its endpoint is down');
  };
  const first = s.worker({ env: SMALL, handle });
  await untilParked(s, 1);
  s.open('hold');
  await until('an attempt to be held', () => s.notes().length > 0);
  first.signal('SIGTERM');
  await logged(first, 'stopping');
  s.open('fail');
  expect(await first.exited).toBe(0);

  const attempts = s.events('start', { offset: 0 }).length;
  const second = s.worker({ env: SMALL, handle });
  const next = await until('the next owner to try', () => s.events('start', { member: second.name, offset: 0 })[0]);
  expect(next.attempt).toBe(attempts + 1);
});

test('keys that were parked in an outage are not dead-lettered by the next owner', async () => {
  const s = await scenario();
  // Each key's records overflow the buffer, so that the last to fail is parked too.
  await s.produce(4000, { bytes: 2000, make: (i) => ({ key: `stuck-${i % 20}` }) });
  const env = {
    ...SMALL,
    KEYLANE_DEAD_LETTER_TOPIC: await s.createTopic(`${s.topic}-dead`),
    KEYLANE_MAX_ATTEMPTS: '3',
  };
  const first = s.worker({ env, handle: sticking });
  await untilParked(s, 20, ({ parked }) => parked.every(({ failure }) => failure?.attempts === 0));
  expect(await first.stop()).toBe(0);
  const second = s.worker({ env, handle: sticking });
  await reaches(second, 'keylane_outage', (outage) => outage === 1);
  s.open('heal');
  await s.caughtUp();
  expect(s.events('finish')).toHaveLength(4000);
});

test('inherited keys whose first records would fill the buffer leave room for the others', async () => {
  const s = await scenario();
  const large = { bytes: 10_000, make: (i) => ({ key: `stuck-${i % 30}` }) };
  await s.produce(30, large);
  const env = { KEYLANE_RETRY_BACKOFF_MAX: '500ms', KEYLANE_OUTAGE_DETECTION: 'off' };
  const first = s.worker({ env: { ...env, KEYLANE_BUFFER_BYTES: '8MiB' }, handle: sticking });
  await untilRetried(s, 30);
  await s.produce(870, large);
  await untilParked(s, 30, ({ position }) => position === 900);
  expect(await first.stop()).toBe(0);
  const second = s.worker({ env: { ...env, ...SMALL }, handle: sticking });
  await until(
    'it to try many keys',
    () => new Set(s.events('fail', { member: second.name }).map(({ key }) => key)).size >= 15,
  );
  await s.produce(1000);
  await untilFinished(s, 1000);
  s.open('heal');
  await s.caughtUp();
  expect(s.events('finish')).toHaveLength(1900);
});

test('after a kill in the midst of catching up, only what ran since the last commit repeats', async () => {
  const s = await scenario();
  await produceMixed(s, 8000, 2);
  const handle = async ({ key, offset }, _, { gate }) => {
    if (key.toString().startsWith('stuck')) await gate(offset < 4000 ? 'heal' : 'rest');
  };
  const env = { ...SMALL, KAFKA_GROUP_INSTANCE_ID: 'one' };
  const first = s.worker({ env, handle });
  await untilFinished(s, 4000);
  s.open('heal');
  await untilParked(s, 2, ({ parked, position }) => parked[0].offset === 4000 && position === 8000);
  await first.stop('SIGKILL');
  s.open('rest');
  s.worker({ env, handle });
  await s.caughtUp();
  expect(await mixedFaults(s, 2)).toEqual(noFaults());
});

test('a key that has recovered does not wait for one that is slow', async () => {
  const s = await scenario();
  await produceMixed(s, 16_000, 2);
  const handle = ({ key }, _, { isOpen, sleep }) => {
    if (`${key}` === 'stuck-0' && !isOpen('fast')) return sleep(200);
    if (`${key}` === 'stuck-1' && !isOpen('heal')) throw new Error('its endpoint is down');
  };
  s.worker({ env: SMALL, handle });
  await untilParked(s, 2, ({ position }) => position === 16_000);
  s.open('heal');
  await until('the recovered key to catch up', () => s.events('finish', { key: 'stuck-1' }).length === 4000);
  expect(s.events('finish', { key: 'stuck-0' }).length).toBeLessThan(500);
  s.open('fast');
  await s.caughtUp();
  expect(await mixedFaults(s, 2)).toEqual(noFaults());
});

test("giveUpAfter counts from a parked key's first failure, under whichever member", async () => {
  const s = await scenario();
  const dead = await s.createTopic(`${s.topic}-dead`);
  await produceMixed(s, 8000, 1);
  const handle = ({ offset }, _, { RetryLaterError }) => {
    if (offset === 0) throw new RetryLaterError('not yet', { delayMs: 600_000 });
  };
  const env = { ...SMALL, KEYLANE_DEAD_LETTER_TOPIC: dead };
  const first = s.worker({ env, handle });
  const { parked } = await untilParked(s, 1);
  await until('the failure to be 3 s old', () => Date.now() - parked[0].failure.sinceMs >= 3000);
  expect(await first.stop()).toBe(0);
  const second = s.worker({ env: { ...env, KEYLANE_GIVE_UP_AFTER: '3s' }, handle });
  await s.caughtUp();
  // With its time already up, it is given no retry.
  expect(second.events('record-failed').map(({ retryInMs }) => retryInMs)).toEqual([undefined]);
  expect((await readTopic(s, dead)).length).toBe(1);
  expect(s.events('finish')).toHaveLength(7999);
});

test('after a change of ordering, the next owner replays from the commit point', async () => {
  const s = await scenario();
  const make = (i) => ({ key: keyAt(i, 1), headers: { tenant: keyAt(i, 1) } });
  await s.produce(4000, { make });
  const first = s.worker({ env: { ...SMALL, KEYLANE_ORDERING: 'header:tenant' }, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 4000);
  expect(await first.stop()).toBe(0);
  const second = s.worker();
  await s.caughtUp();
  expect((await logged(second, 'gap-map-ignored')).msg).toContain('another ordering');
  expect(s.events('finish', { member: second.name })).toHaveLength(4000);
  expect({ ...(await mixedFaults(s, 1)), repeated: [] }).toEqual(noFaults());
});

test('retention is announced, and what it takes from a parked key is counted', async () => {
  const s = await scenario({ config: { 'retention.ms': '3600000' } });
  const timestamp = Date.now() - 0.75 * 3_600_000;
  await s.produce(6000, { make: (i) => ({ key: keyAt(i, 1), timestamp }) });
  const worker = s.worker({ env: SMALL, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 6000);
  await logged(worker, 'parked-near-retention', { partition: 0, offset: 0 });
  expect((await worker.scrape()).sum('keylane_parked_retention_ratio')).toBeCloseTo(0.75, 1);

  await s.trim(3000);
  await logged(worker, 'parked-records-deleted', { from: 2, to: 3000, keys: 1 });
  expect((await worker.scrape()).sum('keylane_parked_losses_total')).toBe(1);
  s.open('heal');
  await s.caughtUp();
  const left = range(3000, 6000).filter((offset) => offset % 2 === 0);
  expect(s.events('finish', { key: 'stuck-0' }).map(({ offset }) => offset)).toEqual([0, ...left]);
});
