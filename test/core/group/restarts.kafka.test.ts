import { expect, test } from 'vitest';
import {
  ascending,
  brief,
  changes,
  progress,
  PROTOCOL_ENV,
  reaches,
  verdict,
  working,
} from '../../support/ownership.js';
import { kafkaProxy } from '../../support/proxy.js';
import { USUAL_PROTOCOLS, noFaults, PROTOCOLS, scenario, until } from '../../support/scenario.js';

const JOIN_GROUP = 11;

test.each(PROTOCOLS)('a clean restart repeats nothing, and revokes no more than it must (%s)', async (protocol) => {
  const s = await scenario({ partitions: 6, protocol });
  const [a, b, c] = [1, 2, 3].map(() => s.worker({ handle: brief }));
  const traffic = s.traffic(200);
  await working(s, a, b, c);
  const before = s.history.read().length;

  expect(await b.stop()).toBe(0);
  await working(s, a, c);
  const back = s.worker({ handle: brief });
  await working(s, a, c, back);

  expect(await verdict(s, traffic)).toEqual(noFaults());
  expect(s.events('lost')).toEqual([]);
  const revoked = s.history
    .read()
    .slice(before)
    .filter(({ type, member }) => type === 'revoked' && member !== b.name)
    .flatMap(({ partitions }) => partitions.map(({ partition }) => partition));
  if (protocol === 'eager') expect(new Set(revoked).size).toBe(6);
  else expect(ascending(revoked)).toEqual(s.owned(back));
});

test('partitions that stay put fetch again as soon as the drain ends, while the group is still rebalancing', async () => {
  const s = await scenario({ partitions: 4 });
  const proxy = await kafkaProxy(s.servers);
  const env = PROTOCOL_ENV.cooperative;
  const first = s.worker({ handle: brief, env: { ...env, KAFKA_BOOTSTRAP_SERVERS: proxy.servers } });
  const traffic = s.traffic(100);
  await working(s, first);

  // The round that follows the revoke does not end for this member until the test says so.
  let endRound;
  proxy.onResponse = (api) =>
    api === JOIN_GROUP && s.events('revoked').length > 0 && new Promise((resolve) => (endRound = resolve));
  const second = s.worker({ handle: brief, env });
  await until('the second round', () => endRound);
  const kept = s.owned(first);
  expect(kept).toHaveLength(2);
  const ends = await s.ends();
  for (const partition of kept) {
    await until('a newer record', () => s.events('finish', { partition, offset: ends[partition] }).length);
  }
  proxy.onResponse = undefined;
  endRound();

  await working(s, first, second);
  expect(await verdict(s, traffic)).toEqual(noFaults());
});

test('a revoke drops the queued records of its partitions, while those that stay put work through theirs', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(200, { make: (i) => ({ partition: i % 2, key: i < 2 ? 'slow' : 'queue' }) });
  const options = {
    env: { ...PROTOCOL_ENV.cooperative, KEYLANE_DRAIN_TIMEOUT: '100s', KEYLANE_SHUTDOWN_TIMEOUT: '120s' },
    handle: ({ offset }, _, { gate }) => gate(offset === 0 ? 'slow' : 'queue'),
  };
  const first = s.worker(options);
  await until('both lanes of both partitions to run', () => s.events('start').length === 4);
  await reaches(first, 'keylane_buffered_records', (records) => records === 200);
  const second = s.worker(options);
  await until('the revoke', async () => (await first.scrape()).sum('keylane_rebalances_total') >= 2);

  s.open('queue');
  await until('the kept queue to finish', () => s.events('finish').length >= 100);
  expect(s.events('revoked')).toEqual([]);
  s.open('slow');
  await s.settled(first, second);
  expect(await verdict(s)).toEqual(noFaults());
  expect(s.events('start', { member: first.name, partition: s.owned(second)[0] })).toHaveLength(2);
});

test.each(USUAL_PROTOCOLS)(
  'a roll with slow handlers and full buffers repeats and loses nothing (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 6, protocol });
    await s.produce(6000, { keys: 600, bytes: 1000 });
    const start = () =>
      s.worker({
        env: { KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_CONCURRENCY: '24' },
        handle: (_record, _, { isOpen, sleep }) => isOpen('fast') || sleep(200 + 600 * Math.random()),
      });
    const members = [start(), start(), start()];
    const traffic = s.traffic(150, { keys: 600, bytes: 1000 });
    await s.settled(...members);

    for (const [i, old] of [...members].entries()) {
      await reaches(old, 'keylane_paused_partitions', (paused) => paused > 0);
      members[i] = start();
      expect(await old.stop()).toBe(0);
      await working(s, ...members);
    }

    s.open('fast');
    expect(await verdict(s, traffic)).toEqual(noFaults());
    expect(s.events('lost')).toEqual([]);
  },
);

test.each(USUAL_PROTOCOLS)('commits every 10 ms do not keep a changing group from settling (%s)', async (protocol) => {
  const s = await scenario({ partitions: 6 });
  const start = () => s.worker({ handle: brief, env: { ...PROTOCOL_ENV[protocol], KEYLANE_COMMIT_INTERVAL: '10ms' } });
  const stayer = start();
  const traffic = s.traffic(300);
  for (let round = 0; round < 2; round++) {
    const visitors = [start(), start()];
    await working(s, stayer, ...visitors);
    expect(await Promise.all(visitors.map((visitor) => visitor.stop()))).toEqual([0, 0]);
  }
  await s.settled(stayer);
  await progress(s);

  expect(await verdict(s, traffic)).toEqual(noFaults());
  expect(s.workers.flatMap((worker) => changes(worker, 'lost'))).toEqual([]);
});
