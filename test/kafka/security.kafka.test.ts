import { EventEmitter, once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { SlabWriter } from '../../src/protocol/outgoing-slab.js';
import { partitionsOf } from '../../src/protocol/partitions.js';
import { Publisher } from '../../src/runtime/publisher.js';
import { command } from '../support/command.js';
import { startPostgres } from '../support/postgres.js';
import { read as settingsOf } from '../support/read-settings.js';
import { readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { KEY_PASSWORD, PASSWORD, startSecureBroker } from '../support/secure-broker.js';

// A producer keeps the real timers, whatever its user's tests fake. Here it is to follow the fake ones.
vi.mock('node:timers', async (original) => {
  const real = await original();
  const following = { setTimeout: (...args) => setTimeout(...args), clearTimeout: (timer) => clearTimeout(timer) };
  return { ...real, default: { ...real.default, ...following } };
});

let broker;
beforeAll(async () => {
  broker = await startSecureBroker();
  return broker.stop;
}, 240_000);

const read = (name) => readFileSync(broker.file(name), 'utf8');
const tls = (listener = 'TLS') => ({
  KAFKA_BOOTSTRAP_SERVERS: broker.addresses[listener],
  KAFKA_SECURITY_PROTOCOL: 'SSL',
  KAFKA_SSL_CA_LOCATION: broker.file('ca.pem'),
});
const mutual = (certificate = 'app.pem', key = 'locked.key') => ({
  ...tls('MUTUAL'),
  KAFKA_SSL_CERTIFICATE_LOCATION: broker.file(certificate),
  KAFKA_SSL_KEY_LOCATION: broker.file(key),
  KAFKA_SSL_KEY_PASSWORD: KEY_PASSWORD,
});
const inline = () => ({
  ...tls('MUTUAL'),
  KAFKA_SSL_CERTIFICATE_PEM: read('app.pem'),
  KAFKA_SSL_KEY_PEM: read('app.key'),
});
const sasl = (mechanism = 'PLAIN') => ({
  ...tls('SASL'),
  KAFKA_SECURITY_PROTOCOL: 'SASL_SSL',
  KAFKA_SASL_MECHANISM: mechanism,
  KAFKA_SASL_USERNAME: 'app',
  KAFKA_SASL_PASSWORD: PASSWORD,
});
const as = (user) => ({ ...sasl(), KAFKA_SASL_USERNAME: user });
const base64 = (text) => Buffer.from(text).toString('base64');
const LOUD = { KEYLANE_LOG_LEVEL: 'trace', KAFKA_DEBUG: 'all' };
const MARKED = { key: 'canary-key', value: 'canary-value', headers: { 'canary-header': 'canary-header-value' } };

/** Every password and every part of a record holds the marker "canary". A Buffer may be shown in other spellings. */
function expectNoSecrets(...texts) {
  const marker = Buffer.from('canary');
  const spellings = [marker.toString(), marker.toString('hex'), marker.toString('base64'), marker.join(',')];
  const keyLines = ['app.key', 'locked.key'].flatMap((name) => read(name).match(/^[\w+/]{64}$/gm));
  const secrets = [...spellings, ...keyLines, base64(read('app.key')).slice(80, 140)];
  const lines = texts.flat().flatMap((text) => text.split('\n'));
  expect(lines.length).toBeGreaterThan(0);
  expect(lines.filter((line) => secrets.some((secret) => line.includes(secret)))).toEqual([]);
}

function pages(worker) {
  return Promise.all(
    ['/metrics', '/status', '/'].map(async (path) => {
      const response = await worker.get(path);
      expect([path, response.status]).toEqual([path, 200]);
      return response.text();
    }),
  );
}

test.each([
  ['TLS', tls],
  ['mutual TLS with an encrypted key', mutual],
  ['mutual TLS with the key in a variable', inline],
  ['SASL PLAIN', sasl],
  ['SCRAM-SHA-256', () => sasl('SCRAM-SHA-256')],
  [
    'SCRAM-SHA-512 with the password in a file',
    () => ({ ...sasl('scram-sha-512'), KAFKA_SASL_PASSWORD: '', KAFKA_SASL_PASSWORD_FILE: broker.file('password') }),
  ],
])('over %s it reads, produces, dead-letters and commits, and shows no secret', async (_, settings) => {
  const s = await scenario({ servers: broker.servers });
  const out = await s.createTopic(`out-${s.topic}`);
  const dead = await s.createTopic(`out-dead-${s.topic}`);
  await s.produce(3, { make: () => MARKED });
  const worker = s.worker({
    env: { ...settings(), ...LOUD, KEYLANE_DEAD_LETTER_TOPIC: dead },
    args: { out },
    handle: async (record, { produce, log, attempt }, { args, gate, note }) => {
      log.info('Handling');
      if (record.offset === 0) return record.json();
      if (record.offset === 1 && attempt === 1) throw new Error('once more');
      if (record.offset === 1) await (note('held'), gate('release'));
      await produce({ topic: args.out, key: record.key, value: record.value, headers: record.headers });
    },
  });
  await until('a record to be stuck after a failure', () => s.notes().length > 0);
  const whileStuck = await pages(worker);
  s.open('release');
  await s.caughtUp();
  expect(await s.cluster.offsets([...partitionsOf(out, 1), ...partitionsOf(dead, 1)])).toEqual([2, 1]);
  expect(await worker.stop()).toBe(0);
  expect(worker.events('librdkafka')).not.toEqual([]);
  expect(worker.events('dead-lettered')).toHaveLength(1);
  expectNoSecrets(worker.output, whileStuck);
});

test.each([
  [
    'certificates and a key whose line ends are written out, in quotes',
    () => ({
      KAFKA_BOOTSTRAP_SERVERS: `kafka+ssl://${broker.addresses.MUTUAL}`,
      KAFKA_SSL_CA_PEM: JSON.stringify(read('other-ca.pem') + read('ca.pem')),
      KAFKA_SSL_CERTIFICATE_PEM: JSON.stringify(read('app.pem')),
      KAFKA_SSL_KEY_PEM: JSON.stringify(read('app.key')),
    }),
  ],
  [
    'an authority in a file of one line, a certificate in base64 and an encrypted key on one line',
    () => {
      writeFileSync(broker.file('one-line.pem'), read('ca.pem').replaceAll('\n', '\\n'));
      return {
        ...tls('MUTUAL'),
        KAFKA_SSL_CA_LOCATION: broker.file('one-line.pem'),
        KAFKA_SSL_CERTIFICATE_PEM: base64(read('app.pem')),
        KAFKA_SSL_KEY_PEM: read('locked.key').replaceAll('\n', ' '),
        KAFKA_SSL_KEY_PASSWORD: KEY_PASSWORD,
      };
    },
  ],
  [
    'the protocol only in the address',
    () => ({ ...sasl(), KAFKA_SECURITY_PROTOCOL: '', KAFKA_BOOTSTRAP_SERVERS: `SASL_SSL://${broker.addresses.SASL}` }),
  ],
  [
    'URLs separated by a space',
    () => ({ KAFKA_BOOTSTRAP_SERVERS: `kafka://${broker.servers} http://${broker.servers}/` }),
  ],
  [
    'an unsigned OAUTHBEARER token',
    () => ({
      ...tls('SASL'),
      KAFKA_SECURITY_PROTOCOL: 'SASL_SSL',
      KAFKA_SASL_MECHANISM: 'OAUTHBEARER',
      KAFKA_ENABLE_SASL_OAUTHBEARER_UNSECURE_JWT: 'true',
      KAFKA_SASL_OAUTHBEARER_CONFIG: 'principal=app',
    }),
  ],
])('it connects with %s', async (_, settings) => {
  const s = await scenario({ servers: broker.servers });
  await s.produce(1);
  const worker = s.worker({ env: settings() });
  await s.caughtUp(30_000);
  expect(await worker.stop()).toBe(0);
  expectNoSecrets(worker.output);
});

describe('the log names the cause, shows no secret, and the worker stays alive', () => {
  const wrong = { KAFKA_SASL_PASSWORD: 'canary-wrong' };
  test.each([
    ['a wrong PLAIN password', () => ({ ...sasl(), ...wrong }), 'authentication', /KAFKA_SASL_PASSWORD/],
    ['a wrong SCRAM password', () => ({ ...sasl('SCRAM-SHA-512'), ...wrong }), 'authentication', /KAFKA_SASL_PASSWORD/],
    [
      "a broker's certificate that is not trusted",
      () => ({ ...tls(), KAFKA_SSL_CA_LOCATION: broker.file('other-ca.pem') }),
      'tls',
      /not trusted.*KAFKA_SSL_CA_LOCATION/,
    ],
    [
      'a client certificate that is not trusted',
      () => mutual('stranger.pem', 'stranger.key'),
      'tls',
      /KAFKA_SSL_CERTIFICATE_LOCATION/,
    ],
    ['no client certificate', () => tls('MUTUAL'), 'tls', /KAFKA_SSL_CERTIFICATE_LOCATION/],
    [
      'plain text to a TLS listener',
      () => ({ KAFKA_BOOTSTRAP_SERVERS: broker.addresses.TLS }),
      'unreachable',
      /KAFKA_SECURITY_PROTOCOL/,
    ],
    ['no ACL for the topic', () => ({ ...sasl(), KEYLANE_TOPICS: 'private' }), 'authorization', /Read on each topic/],
    ['no ACL for the group', () => ({ ...sasl(), KAFKA_GROUP_ID: 'private' }), 'authorization', /Read on the group/],
  ])('with %s', async (_, settings, cause, advice) => {
    const s = await scenario({ servers: broker.servers, create: false });
    const worker = s.worker({ env: { KEYLANE_LOG_LEVEL: 'debug', ...settings() } });
    const named = await until(`a problem of ${cause}`, () =>
      worker.events('kafka-problem').find((line) => line.cause === cause),
    );
    expect(named.msg).toMatch(advice);
    expect(named.level).toBeGreaterThanOrEqual(40);
    expect((await worker.get('/livez')).status).toBe(200);
    expectNoSecrets(await pages(worker), worker.output);
  });
});

test('with no ACL to write, the log names the topic and the cause, and nothing is committed', async () => {
  const s = await scenario({ servers: broker.servers });
  const closed = await s.createTopic(`closed-${s.topic}`);
  await s.produce(1, { make: () => MARKED });
  const worker = s.worker({
    env: { ...sasl(), KEYLANE_DEAD_LETTER_TOPIC: closed, KEYLANE_MAX_ATTEMPTS: '1' },
    args: { closed },
    handle: ({ value }, { produce }, { args }) => produce({ topic: args.closed, value }),
  });
  const refused = await until('the dead letter to be refused', () => worker.events('dead-letter-failed')[0]);
  expect(refused.error.message).toMatch(new RegExp(`authoriz.*Write on ${closed}`, 'i'));
  expect(worker.events('record-failed')[0].error.message).toMatch(new RegExp(`${closed}.*authoriz`, 'i'));
  await worker.stop();
  expect((await s.committed())[0]).toBeLessThan(1);
  expect(worker.events('kafka-problem').map(({ msg }) => msg)).not.toContainEqual(
    expect.stringContaining('KEYLANE_TOPICS'),
  );
  expectNoSecrets(worker.output);
});

function publisherOf(user, problem) {
  const { kafka } = settingsOf(as(user));
  const publisher = new Publisher(kafka, { log: () => undefined, problem });
  onTestFinished(() => publisher.close());
  publisher.open();
  return publisher;
}

test('a producer that keeps failing is replaced ever more slowly, and says why it waits', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  vi.spyOn(Math, 'random').mockReturnValue(1);
  onTestFinished(() => void (vi.useRealTimers(), vi.restoreAllMocks()));
  const refusals = new EventEmitter();
  const publisher = publisherOf('nobody', () => refusals.emit('refusal'));
  await once(refusals, 'refusal');
  const { waits } = publisher;
  expect(waits).toMatchObject([{ what: 'producer', sentence: expect.stringContaining('Write on') }]);
  const writer = new SlabWriter();
  writer.add({ topic: 'out-x', key: null, value: null, headerBlock: new Uint8Array() });
  expect(
    await new Promise((resolve) => publisher.produce(writer.take(), (_, failure) => resolve(failure))),
  ).toMatchObject({
    kind: 'retry-later',
    message: expect.stringContaining('Write on'),
  });

  for (const backoffMs of [250, 500, 1000, 2000, 4000, 8000, 10_000, 10_000]) {
    const beforeMs = Date.now();
    vi.advanceTimersToNextTimer();
    expect(Date.now() - beforeMs).toBe(backoffMs);
    await once(refusals, 'refusal');
    expect(publisher.waits).toEqual(waits);
  }
});

test('with Read alone a worker runs, names the right that its producer lacks, and recovers when that is granted', async () => {
  const s = await scenario({ servers: broker.servers });
  const dead = await s.createTopic(`late-${s.topic}`);
  await broker.allow('reader', ['Read'], { topic: s.topic, group: s.group });
  await s.produce(2, { make: (i) => ({ value: i === 0 ? '{}' : 'not JSON' }) });
  const worker = s.worker({
    env: { ...as('reader'), KEYLANE_DEAD_LETTER_TOPIC: dead, KEYLANE_RETRY_BACKOFF_MAX: '200ms' },
    handle: (record) => record.json(),
  });
  const problem = await until('the refusal', () => worker.events('kafka-problem')[0]);
  expect(problem).toMatchObject({ cause: 'authorization', msg: expect.stringMatching(/Write on.*IdempotentWrite/) });
  await until('the good record to be committed', async () => (await s.committed())[0] === 1);
  await until('the dead letter to be refused', () => worker.events('dead-letter-failed')[0]);

  const idle = publisherOf('reader', () => undefined);
  await until('a producer with nothing to send to fail', () => idle.waits.length === 1);

  await broker.allow('reader', ['Write'], { topic: dead });
  await s.caughtUp();
  expect(await readTopic(s, dead)).toHaveLength(1);
  await until('that producer to be well again', () => idle.waits.length === 0);
  expect(await worker.stop()).toBe(0);
});

test("the Postgres helper checks events and learns a topic's retention, with DescribeConfigs and without", async () => {
  const s = await scenario({ servers: broker.servers, config: { 'retention.ms': String(30 * 86_400_000) } });
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const db = await postgres.database();
  const start = (retention) =>
    s.worker({
      env: sasl(),
      args: { from: import.meta.url, url: db.url, retention },
      setup: async (_, { args }) => {
        const require = process.getBuiltinModule('node:module').createRequire(args.from);
        const pool = new (require('pg').Pool)({ connectionString: args.url });
        return require('keylane/postgres').idempotent({ pool, retention: args.retention }, (record, { produce }) =>
          record.key === null ? produce({ topic: record.topic, value: '' }) : undefined,
        );
      },
      handle: (record, context) => context.state(record, context),
    });
  await s.produce(5);
  const without = start();
  await s.caughtUp();
  await until('word that claims stay', () => without.events('claims-not-pruned')[0]?.msg.includes('DescribeConfigs'));
  expect(await without.stop()).toBe(0);
  expect([...without.events('retention-too-short'), ...without.events('kafka-problem')]).toEqual([]);

  await broker.allow('app', ['DescribeConfigs'], { topic: s.topic });
  const worker = start('14d');
  s.traffic(20);
  const warning = await until('the warning', () => worker.events('retention-too-short')[0]);
  expect(warning.msg).toMatch('can keep records for 37 days, but claims are kept for 14 days');

  await s.produce(1, { make: () => ({ key: null }) });
  const { error } = await until('the event to be refused', () => worker.events('record-failed')[0]);
  expect(error.message).toMatch(/an event cannot be sent.*allows Write/);
});

test('a pattern needs only Read, and passes over the topics that the principal has no right to', async () => {
  const s = await scenario({ servers: broker.servers });
  await s.createTopic(`closed-${s.topic}`);
  await s.produce(1);
  const worker = s.worker({ env: { ...sasl(), KEYLANE_TOPICS: `^.*${s.topic}$` } });
  await s.caughtUp();
  expect(await worker.stop()).toBe(0);
  expect(worker.events('kafka-problem')).toEqual([]);
});

test.each([
  [
    'drill',
    'driller',
    ['Create', 'Alter', 'Write'],
    '--scenario added-partitions --members 2 --partitions 2 --rate 20 --max-lag-age 2m --max-recovery 2m --max-pause 2m',
  ],
  [
    'tune',
    'tuner',
    ['Create', 'Write'],
    '--trial-time 1s --max-threads 1 --max-concurrency 1 --max-buffer 8MiB --partitions 1 --latency 5ms',
  ],
])('keylane %s runs, and cleans up, with the ACLs that the docs list', async (name, user, onTopics, flags) => {
  await Promise.all([
    broker.allow(user, onTopics, { topic: user }),
    broker.allow(user, ['Read', 'Delete'], { topic: user, group: user }),
  ]);
  const run = await command([name, '--prefix', user, ...flags.split(' ')], { ...as(user), KEYLANE_WORKERS: '1' }).ended;
  expect(run.stderr).not.toContain('Left on the cluster');
  expect(run.status).toBe(0);
});

describe('on a broker that creates topics', () => {
  async function mistype(env) {
    const s = await scenario({ servers: broker.servers });
    const topics = [`typo-out-${s.topic}`, `typo-dead-${s.topic}`];
    await s.produce(1);
    const worker = s.worker({
      env: { KEYLANE_DEAD_LETTER_TOPIC: topics[1], KEYLANE_MAX_ATTEMPTS: '1', ...env },
      args: { topic: topics[0] },
      handle: async (_, { produce }, { args: { topic } }) => {
        await produce({ topic, value: 'x' });
        throw new Error('bad');
      },
    });
    const created = async () => [...(await s.cluster.topics()).keys()].filter((name) => topics.includes(name));
    return { s, worker, created };
  }

  test('a mistyped topic is not created, and the log says what to do', async () => {
    const { worker, created } = await mistype({});
    const ended = () => worker.events('dead-letter-failed')[0] ?? worker.events('dead-lettered')[0];
    const line = await until('the dead letter to be tried', ended);
    expect(await created()).toEqual([]);
    for (const { error } of [worker.events('record-failed')[0], line])
      expect(error.message).toMatch(/create typo-.*KAFKA_ALLOW_AUTO_CREATE_TOPICS/);
  });

  test('KAFKA_ALLOW_AUTO_CREATE_TOPICS has them created', async () => {
    const { s, created } = await mistype({ KAFKA_ALLOW_AUTO_CREATE_TOPICS: 'true' });
    await s.caughtUp();
    expect(await created()).toHaveLength(2);
  });
});

describe('it exits with 2, names the setting and shows no secret', () => {
  test.each([
    ['a wrong password for the key', () => ({ ...mutual(), KAFKA_SSL_KEY_PASSWORD: 'canary-x' }), /ssl.key.location/i],
    [
      'a key that is cut short',
      () => ({ ...inline(), KAFKA_SSL_KEY_PEM: read('app.key').slice(0, 120) }),
      /ssl.key.pem/i,
    ],
    [
      'a key in place of its path',
      () => ({ ...mutual(), KAFKA_SSL_KEY_LOCATION: read('app.key') }),
      /ssl.key.location/i,
    ],
    [
      'a key in base64 in place of its path',
      () => ({ ...mutual(), KAFKA_SSL_KEY_LOCATION: base64(read('app.key')) }),
      /KAFKA_SSL_KEY_LOCATION.*_PEM/,
    ],
    ['OAUTHBEARER and no source of tokens', () => sasl('OAUTHBEARER'), /KAFKA_SASL_OAUTHBEARER_METHOD=oidc/],
    [
      'a password in place of its path',
      () => ({ ...sasl(), KAFKA_SASL_PASSWORD: '', KAFKA_SASL_PASSWORD_FILE: PASSWORD }),
      /KAFKA_SASL_PASSWORD_FILE/,
    ],
    [
      "the Java client's way to log in",
      () => ({ ...sasl(), KAFKA_SASL_JAAS_CONFIG: `PlainLoginModule required password="${PASSWORD}";` }),
      /KAFKA_SASL_JAAS_CONFIG/,
    ],
    [
      'a password in the address',
      () => ({ KAFKA_BOOTSTRAP_SERVERS: `sasl_ssl://app:canary-x@${broker.addresses.SASL}` }),
      /KAFKA_BOOTSTRAP_SERVERS.*KAFKA_SASL_PASSWORD/,
    ],
    ['another setting that is wrong', () => ({ ...sasl(), KEYLANE_CONCURRENCY: 'many' }), /KEYLANE_CONCURRENCY/],
  ])('with %s', async (_, settings, named) => {
    const s = await scenario({ servers: broker.servers, create: false });
    const worker = s.worker({ env: { ...settings(), ...LOUD } });
    await until('the worker to stop or start', () => worker.status !== undefined || worker.events('started')[0]);
    expectNoSecrets(worker.output);
    expect(worker.status).toBe(2);
    expect(worker.logs.find(({ level }) => level === 60).msg).toMatch(named);
  });
});
