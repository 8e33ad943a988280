import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { brief, changes, logged, PROTOCOL_ENV, reaches, verdict, working } from '../../support/ownership.js';
import { API, kafkaProxy } from '../../support/proxy.js';
import { EMBEDDED, noFaults, PROTOCOLS, scenario, SESSION_MS, spell, until } from '../../support/scenario.js';

const slowUntilTold = (_record, _, { isOpen, sleep }) => isOpen('fast') || sleep(100);

test.each(PROTOCOLS)('a member that is cut off stops starting records before the takeover (%s)', async (protocol) => {
  const s = await scenario({ partitions: 2, protocol });
  const proxy = await kafkaProxy(s.servers);
  const other = s.worker();
  const island = s.worker({
    env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_CONCURRENCY: '2' },
    handle: slowUntilTold,
  });
  await s.settled(other, island);
  await s.produce(6000, { bytes: 200, make: (i) => ({ partition: i % 2 }) });
  await reaches(island, 'keylane_paused_partitions', (paused) => paused === 1);

  proxy.cut();
  await until('the takeover', () => s.owned(other).length === 2);
  await s.caughtUp();
  const lastStart = s.events('start', { member: island.name }).at(-1);
  expect(lastStart.atMs).toBeLessThan(s.events('assigned', { member: other.name }).at(-1).atMs);
  // It stopped for the lease, and not for want of records. A slow join can have let that lapse before, too.
  expect(island.events('lease').at(-1)).toMatchObject({ held: false });
  expect((await island.get('/livez')).status).toBe(200);

  s.open('fast');
  proxy.heal();
  await until('the loss', () => changes(island, 'lost').length);
  const traffic = s.traffic(200);
  await working(s, other, island);
  expect({ ...(await verdict(s, traffic)), repeated: [] }).toEqual(noFaults());
});

test('a blocked main thread loses its partitions, commits nothing stale, and rejoins', async () => {
  const s = await scenario({ partitions: 2, protocol: 'cooperative' });
  const other = s.worker();
  const blocked = s.worker({
    nodeArgs: ['--import', new URL('../../fixtures/block-main-thread.mjs', import.meta.url).href],
    env: {
      UNBLOCK_FILE: join(s.dir, 'gate-unblock'),
      KAFKA_MAX_POLL_INTERVAL_MS: String(SESSION_MS),
      KEYLANE_CONCURRENCY: '2',
    },
    handle: slowUntilTold,
  });
  await s.settled(other, blocked);
  // One key, so that the thread holds records that were sent ahead.
  await s.produce(2000, { keys: 1, make: (i) => ({ partition: i % 2 }) });
  await until('work', () => s.events('finish', { member: blocked.name }).length);

  blocked.signal('SIGUSR2');
  await until('the takeover', () => s.owned(other).length === 2);
  await s.caughtUp();
  s.open('fast');
  s.open('unblock');

  await until('onLost', () => s.events('lost', { member: blocked.name }).length);
  const traffic = s.traffic(200);
  await working(s, other, blocked);
  // On the caller's thread, the call that was running is blocked too, and ends after the takeover.
  const excused = { repeated: [], ...(EMBEDDED && { overlappingAcrossMembers: [] }) };
  expect({ ...(await verdict(s, traffic)), ...excused }).toEqual(noFaults());
  expect(changes(blocked, 'lost')).toMatchObject([{ trigger: 'max_poll' }]);
  expect((await logged(blocked, 'kafka-problem', { cause: 'max_poll' })).msg).toContain(
    spell('kafka.max.poll.interval.ms'),
  );
});

test('while commit replies take 10 s, work goes on, metrics answer and the newest offset lands', async () => {
  const s = await scenario({ partitions: 2 });
  const proxy = await kafkaProxy(s.servers);
  const worker = s.worker({ handle: brief, env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers } });
  const traffic = s.traffic(200);
  await working(s, worker);

  let delayed = 0;
  proxy.onResponse = (api) => api === API.offsetCommit && ++delayed && sleep(10_000);
  await until('a reply to be held', () => delayed);
  const processed = (await worker.scrape()).sum('keylane_records_total');
  await reaches(worker, 'keylane_records_total', (records) => records > processed + 100);

  expect(await verdict(s, traffic)).toEqual(noFaults());
  expect(changes(worker, 'lost')).toEqual([]);
});

test.each(['joins', 'leaves'])(
  'a KIP-848 member gets the assignment of a heartbeat that timed out, when another %s',
  async (move) => {
    const s = await scenario({ partitions: 2 });
    const proxy = await kafkaProxy(s.servers);
    const start = (env = {}) => s.worker({ handle: brief, env: { ...PROTOCOL_ENV.consumer, ...env } });
    const members = [start({ KAFKA_BOOTSTRAP_SERVERS: proxy.servers })];
    if (move === 'leaves') members.push(start());
    const traffic = s.traffic(200);
    await working(s, ...members);

    let withheld = false;
    proxy.onResponse = (api, frame) => {
      // The assignment is the last field, before the tags, and -1 when there is none.
      if (withheld || api !== API.consumerGroupHeartbeat || frame.readInt8(frame.length - 2) === -1) return;
      withheld = true;
      return new Promise(() => undefined);
    };
    if (move === 'joins') members.push(start());
    else await members.pop().stop();

    await working(s, ...members);
    expect(withheld).toBe(true);
    expect(s.events('lost')).toEqual([]);
    expect(await verdict(s, traffic)).toEqual(noFaults());
  },
);
