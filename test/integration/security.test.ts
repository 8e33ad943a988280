import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { partitionsOf } from '../../src/kafka/cluster.js';
import { scenario, until } from '../support/scenario.js';
import { KEY_PASSWORD, PASSWORD, startSecureBroker } from '../support/secure-broker.js';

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
const LOUD = { KEYLANE_LOG_LEVEL: 'trace', KAFKA_DEBUG: 'all' };
const MARKED = { key: 'canary-key', value: 'canary-value', headers: { 'canary-header': 'canary-header-value' } };

/** Every password and every part of a record holds the marker "canary". A Buffer may be shown in other spellings. */
function expectNoSecrets(...texts) {
  const marker = Buffer.from('canary');
  const spellings = [marker.toString(), marker.toString('hex'), marker.toString('base64'), marker.join(',')];
  const keyLines = ['app.key', 'locked.key'].flatMap((name) => read(name).match(/^[\w+/]{64}$/gm));
  const secrets = [...spellings, ...keyLines];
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
  expect(refused.error.message).toMatch(/authoriz/i);
  expect(worker.events('record-failed')[0].error.message).toMatch(new RegExp(`${closed}.*authoriz`, 'i'));
  await worker.stop();
  expect((await s.committed())[0]).toBeLessThan(1);
  expect(worker.events('kafka-problem').map(({ msg }) => msg)).not.toContainEqual(
    expect.stringContaining('KEYLANE_TOPICS'),
  );
  expectNoSecrets(worker.output);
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
