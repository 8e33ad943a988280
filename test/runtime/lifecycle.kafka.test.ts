import { expect, test } from 'vitest';
import { freePort } from '../../scripts/lib/ports.mjs';
import { kafkaProxy } from '../support/proxy.js';
import { noFaults, scenario, until } from '../support/scenario.js';

const status = async (worker, path) => (await worker.get(path)).status;
const problems = (worker, cause) => worker.events('kafka-problem').filter((line) => line.cause === cause);

test.for(['SIGTERM', 'SIGINT', 'SIGHUP'])(
  '%s, sent twice, starts nothing more, drains, commits and exits 0',
  async (signal) => {
    const s = await scenario();
    await s.produce(50, { keys: 5 });
    const worker = s.worker({
      env: { KEYLANE_COMMIT_INTERVAL: '1h' },
      handle: (_, __, { gate }) => gate('go'),
      teardown: (_, { note }) => note('torn down'),
    });
    await until('five lanes to run', () => s.events('start').length === 5);
    expect(await status(worker, '/readyz')).toBe(200);
    for (const count of [1, 2]) {
      worker.signal(signal);
      await until('the signal to be heard', () => worker.events('stopping').length === count);
    }
    expect([await status(worker, '/readyz'), await status(worker, '/livez')]).toEqual([503, 200]);
    s.open('go');
    expect(await worker.exited).toBe(0);
    expect(s.events('start')).toHaveLength(5);
    expect(await s.committed()).toEqual([5]);
    expect(s.notes()).toEqual(['torn down']);
    // Kafka deletes a group only when it has no members.
    await s.cluster.deleteGroup(s.group);
  },
);

test('a broken invariant stops the worker with one clear line, and it commits nothing further', async () => {
  const s = await scenario({ protocol: 'cooperative' });
  const nodeArgs = ['--import', new URL('../fixtures/break-invariant.mjs', import.meta.url).href];
  const broken = s.worker({ nodeArgs });
  await s.produce(10);
  await s.caughtUp();
  broken.signal('SIGUSR2');
  await until('the bug to be in place', () => broken.events('broken').length);
  await s.produce(10);
  expect(await broken.exited).toBe(1);
  expect(broken.events('fatal')).toMatchObject([
    { cause: 'invariant', msg: expect.stringContaining('a record cannot go from Free to Free') },
  ]);
  expect(s.events('finish').length).toBeGreaterThan(10);
  expect(await s.committed()).toEqual([10]);

  s.worker();
  await s.caughtUp();
  expect({ ...(await s.faults()), repeated: [] }).toEqual(noFaults());
});

test('a worker stops cleanly while it is still connecting, or still setting up', async () => {
  const s = await scenario();
  const connecting = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: `127.0.0.1:${await freePort()}` } });
  const settingUp = s.worker({ setup: (_, { note, gate }) => (note('in setup'), gate('never')) });
  await until('both', () => problems(connecting, 'unreachable').length > 0 && s.notes().length > 0);
  expect([await status(settingUp, '/readyz'), await status(settingUp, '/livez')]).toEqual([503, 200]);
  expect(await Promise.all([connecting.stop(), settingUp.stop()])).toEqual([0, 0]);
});

test('with the broker down, a stop exits 1 if finished work is uncommitted, and 0 if none is', async () => {
  const s = await scenario({ partitions: 2 });
  const proxy = await kafkaProxy(s.servers);
  const env = { KAFKA_BOOTSTRAP_SERVERS: proxy.servers, KEYLANE_SHUTDOWN_TIMEOUT: '6s', KEYLANE_DRAIN_TIMEOUT: '2s' };
  const workers = [0, 1].map(() => s.worker({ env, handle: (_, __, { gate }) => gate('go') }));
  await s.settled(...workers);
  await until('the first commits', async () => String(await s.committed()) === '0,0');
  await s.produce(1, { make: () => ({ partition: s.owned(workers[0])[0] }) });
  await until('the record to start', () => s.events('start').length === 1);
  await until('both to know of their commits', async () => {
    const scrapes = await Promise.all(workers.map((worker) => worker.scrape()));
    return scrapes.every((scrape) => scrape.sum('keylane_commits_total', { result: 'ok' }) > 0);
  });
  proxy.cut();
  s.open('go');
  expect(await Promise.all(workers.map((worker) => worker.stop()))).toEqual([1, 0]);
  expect(workers.map((worker) => worker.events('stopped').length)).toEqual([1, 1]);
  expect(workers[0].events('final-commit-failed')).toHaveLength(1);
});

test('a stop keeps its deadline when a handler is in a call that cannot be interrupted', async () => {
  const s = await scenario();
  await s.produce(2);
  const worker = s.worker({
    env: { KEYLANE_SHUTDOWN_TIMEOUT: '8s', KEYLANE_DRAIN_TIMEOUT: '500ms' },
    args: { fifo: `${s.dir}/fifo` },
    handle: ({ offset }, _, { args }) => {
      if (offset === 0) return;
      process.getBuiltinModule('child_process').execFileSync('mkfifo', [args.fifo]);
      process.getBuiltinModule('fs').readFileSync(args.fifo);
    },
  });
  await until('the first record to be committed', async () => (await s.committed())[0] === 1);
  await until('the second to start', () => s.events('start').length === 2);
  expect(await worker.stop()).toBe(0);
  expect(await s.committed()).toEqual([1]);
});

test('a topic that does not exist yet gets one clear message, and is worked when it appears', async () => {
  const s = await scenario({ create: false });
  const worker = s.worker();
  await until('the message', () => problems(worker, 'missing_topic').length > 0);
  expect(problems(worker, 'missing_topic')[0]).toMatchObject({
    msg: expect.stringContaining('KEYLANE_TOPICS'),
    detail: expect.stringContaining(s.topic),
  });
  await s.createTopic(s.topic);
  await s.produce(10);
  await s.caughtUp();
  expect(worker.logs.filter(({ level }) => level >= 40)).toHaveLength(1);
  expect(await s.faults()).toEqual(noFaults());
});

test('a broker that is not up yet gets one clear message, and work starts when it is', async () => {
  const s = await scenario();
  await s.produce(10);
  const proxy = await kafkaProxy(s.servers);
  proxy.cut();
  const worker = s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers } });
  await until('many tries', () => proxy.refused >= 5);
  expect([await status(worker, '/readyz'), await status(worker, '/livez')]).toEqual([503, 200]);
  proxy.heal();
  await s.caughtUp();
  expect(worker.logs.filter(({ level }) => level >= 40)).toMatchObject([
    { cause: 'unreachable', msg: expect.stringContaining('KAFKA_BOOTSTRAP_SERVERS') },
  ]);
  expect(await status(worker, '/readyz')).toBe(200);
});

test('a pattern and a name can be subscribed to together', async () => {
  const s = await scenario();
  const topics = [s.topic, await s.createTopic(`${s.topic}-eu1`), await s.createTopic(`${s.topic}-us`)];
  await s.produce(3, { make: (i) => ({ topic: topics[i] }) });
  const worker = s.worker({ env: { KEYLANE_TOPICS: `${s.topic}, ^${s.topic}-eu[0-9]+,` } });
  await until('both records', () => s.events('finish').length === 2);
  expect(await worker.stop()).toBe(0);
  expect(
    s
      .events('finish')
      .map(({ topic }) => topic)
      .sort(),
  ).toEqual(topics.slice(0, 2));
});

test('bad settings are reported together, with exit status 2', async () => {
  const s = await scenario({ create: false });
  const worker = s.worker({ env: { KEYLANE_DRAIN_TIMEOUT: '30', KAFKA_ENABLE_AUTO_COMMIT: 'true' } });
  expect(await worker.exited).toBe(2);
  expect(worker.events('bad-settings')[0].problems).toEqual([
    'KEYLANE_DRAIN_TIMEOUT=30 has no unit: write 30s or 30ms',
    expect.stringContaining('KAFKA_ENABLE_AUTO_COMMIT=true is refused'),
  ]);
});

test('a port that is taken, and a certificate file that is missing, are named with exit status 2', async () => {
  const s = await scenario({ create: false });
  const taken = s.worker({ env: { KEYLANE_HTTP_ADDRESS: (await kafkaProxy(s.servers)).servers } });
  const missing = s.worker({ env: { KAFKA_SECURITY_PROTOCOL: 'ssl', KAFKA_SSL_CA_LOCATION: `${s.dir}/none.pem` } });
  expect([await taken.exited, await missing.exited]).toEqual([2, 2]);
  expect(taken.events('cannot-start')[0].msg).toMatch(/KEYLANE_HTTP_ADDRESS.*EADDRINUSE/);
  expect(missing.events('cannot-start')[0].msg).toContain('ssl.ca.location');
});
