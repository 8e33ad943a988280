import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { usableCores } from '../../src/config/cores.js';
import { SETTING_NAMES, SETTINGS } from '../../src/config/schema.js';
import { SPELL } from '../../src/protocol/spelling.js';
import { consumerOptionsOf } from '../../src/runtime/client-options.js';
import { BASE, problemsOf, read } from '../support/read-settings.js';

const dir = mkdtempSync(join(tmpdir(), 'keylane-settings-'));
afterAll(() => rmSync(dir, { recursive: true }));

function file(name, text) {
  mkdirSync(dirname(join(dir, name)), { recursive: true });
  writeFileSync(join(dir, name), text);
  return join(dir, name);
}

test('the defaults are cooperative-sticky, earliest and read_committed, with a lease of two thirds of the session', () => {
  const settings = read({});
  expect(settings).toMatchObject({ protocol: 'cooperative', offsetReset: 'earliest', warnings: [] });
  expect(settings.timeouts).toMatchObject({ drainMs: 10_000, leaseMs: 30_000 });
  expect(consumerOptionsOf(settings).properties).toMatchObject({
    'partition.assignment.strategy': 'cooperative-sticky',
    'isolation.level': 'read_committed',
  });
  expect(read({ KAFKA_SESSION_TIMEOUT_MS: '6000' }).timeouts.leaseMs).toBe(4000);
  expect(read({ KAFKA_GROUP_PROTOCOL: 'Consumer' })).toMatchObject({
    protocol: 'consumer',
    timeouts: { leaseMs: 30_000 },
  });
});

test.for([
  ['KEYLANE_COMMIT_INTERVAL', '30s', 30_000],
  ['KEYLANE_COMMIT_INTERVAL', ' 500 ms\r', 500],
  ['KEYLANE_COMMIT_INTERVAL', '"1.5 Minutes"', 90_000],
  ['KEYLANE_COMMIT_INTERVAL', '', 1000],
  ['KEYLANE_HANDLER_TIMEOUT', '0', 0],
  ['KEYLANE_BUFFER_BYTES', '64MB', 64 * 2 ** 20],
  ['KEYLANE_BUFFER_BYTES', '64Mi', 64 * 2 ** 20],
  ['KEYLANE_BUFFER_BYTES', '0.5 GiB', 2 ** 29],
  ['KEYLANE_BUFFER_BYTES', '1000000', 1_000_000],
  ['KEYLANE_CONCURRENCY', '1,000', 1000],
  ['KEYLANE_ORDERING', 'Key', 'key'],
  ['KEYLANE_TOPICS', 'a, b,', ['a', 'b']],
  ['KEYLANE_TOPICS', '^eu[0-9]{1,2},a,a', ['^eu[0-9]{1,2}', 'a']],
  ['KEYLANE_OUTAGE_DETECTION', 'OFF', false],
  ['KEYLANE_HTTP_ADDRESS', 'Off', 'off'],
  ['KEYLANE_HTTP_ADDRESS', '8080', { host: '127.0.0.1', port: 8080 }],
  ['KEYLANE_HTTP_ADDRESS', ':8080', { host: '0.0.0.0', port: 8080 }],
  ['KEYLANE_HTTP_ADDRESS', '[::1]:8080', { host: '::1', port: 8080 }],
])('%s=%j reads as %j', ([name, typed, value]) => {
  expect(read({ [name]: typed })[SETTING_NAMES.find((each) => SPELL.variable(each) === name)]).toEqual(value);
});

test.for([
  [{ KEYLANE_DRAIN_TIMEOUT: '30' }, 'KEYLANE_DRAIN_TIMEOUT=30 has no unit: write 30s or 30ms'],
  [{ KEYLANE_DRAIN_TIMEOUT: '-1s' }, 'is too short'],
  [{ KEYLANE_BUFFER_BYTES: '64 apples' }, 'is not a size'],
  [{ KEYLANE_BUFFER_BYTES: '64' }, 'is too small'],
  [{ KEYLANE_WORKERS: '0' }, 'is not a whole number from 1'],
  [{ KEYLANE_ORDERING: 'keys' }, 'is not one of key, partition, none'],
  [{ KEYLANE_TOPICS: 'a b,c' }, 'Commas separate topics'],
  [{ KEYLANE_TOPICS: '^a(' }, 'pattern that is not valid'],
  [{ KEYLANE_TOPICS: ' ' }, 'KEYLANE_TOPICS is not set'],
  [{ KEYLANE_HANDLER: 'nowhere.ts' }, 'is not a file'],
  [{ KEYLANE_CONCURENCY: '5' }, 'did you mean KEYLANE_CONCURRENCY?'],
  [{ KEYLANE_MAX_ATTEMPTS: '3' }, 'needs KEYLANE_DEAD_LETTER_TOPIC'],
  [{ KEYLANE_DEAD_LETTER_TOPIC: 'orders' }, 'is also read'],
  [{ KAFKA_ENABLE_AUTO_COMMIT: 'true' }, 'would commit records that have not finished'],
  [{ KAFKA_ENABLE_AUTO_OFFSET_STORE: 'TRUE' }, 'is refused'],
  [{ KAFKA_ACKS: '1' }, 'is refused'],
  [{ KAFKA_GROUP_INSTANCE_ID: 'pod-${HOSTNAME}' }, 'not expanded'],
  [{ KAFKA_SECURITY_PROTOCOL: 'tls' }, 'KAFKA_SECURITY_PROTOCOL=tls is not valid'],
  [{ KAFKA_SESSION_TIMEOUT_MS: '45,000' }, 'is not a duration'],
  [{ KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'range,cooperative-sticky' }, 'cannot offer both kinds'],
  [{ KAFKA_GROUP_PROTOCOL: 'consumer', KAFKA_SESSION_TIMEOUT_MS: '6000' }, 'where the broker decides it'],
  [{ KAFKA_SASL_PASSWORD_FILE: '/no/such/file' }, 'KAFKA_SASL_PASSWORD_FILE=/no/such/file cannot be read (ENOENT)'],
  [{ KEYLANE_DRAIN_TIMEOUT: '30s' }, 'must be shorter than KEYLANE_SHUTDOWN_TIMEOUT'],
  [
    { KEYLANE_DRAIN_TIMEOUT: '9s', KAFKA_MAX_POLL_INTERVAL_MS: '8000', KAFKA_SESSION_TIMEOUT_MS: '6000' },
    'must be shorter than KAFKA_MAX_POLL_INTERVAL_MS',
  ],
  [{ KAFKA_MAX_POLL_INTERVAL_MS: '20000' }, 'must be at least KAFKA_SESSION_TIMEOUT_MS'],
  [{ KAFKA_HEARTBEAT_INTERVAL_MS: '40000' }, 'too close to KAFKA_SESSION_TIMEOUT_MS'],
  [{ KEYLANE_OWNERSHIP_LEASE: '45s' }, 'after another member has taken over'],
])('%j is refused with the cause', ([env, cause]) => {
  expect(problemsOf(env)).toEqual([expect.stringContaining(cause)]);
});

test('all problems are reported together', () => {
  const unset = Object.fromEntries(Object.keys(BASE).map((name) => [name, '']));
  expect(
    problemsOf(unset)
      .filter((problem) => problem.includes('is not set'))
      .map((problem) => problem.split(' ')[0])
      .sort(),
  ).toEqual(Object.keys(BASE).sort());
});

test('a default drain gives way to a shorter shutdown, with a warning', () => {
  const { timeouts, warnings } = read({ KEYLANE_SHUTDOWN_TIMEOUT: '5s' });
  expect(timeouts.drainMs).toBe(2500);
  expect(warnings).toEqual([expect.stringMatching(/KEYLANE_DRAIN_TIMEOUT.*KEYLANE_SHUTDOWN_TIMEOUT/)]);
});

test('KAFKA_* variables become properties, and units that librdkafka would misread are converted', () => {
  const { kafka, offsetReset } = read({
    KAFKA_BOOTSTRAP_SERVERS: 'a:1, b:2,',
    KAFKA_LOG__LEVEL: '3',
    KAFKA_SESSION_TIMEOUT_MS: '10s',
    KAFKA_FETCH_MAX_BYTES: '2MB',
    KAFKA_SASL_MECHANISM: 'plain',
    KAFKA_AUTO_OFFSET_RESET: 'Latest',
    KAFKA_ENABLE_AUTO_COMMIT: 'false',
  });
  expect(kafka).toMatchObject({
    'bootstrap.servers': 'a:1,b:2',
    log_level: '3',
    'session.timeout.ms': '10000',
    'fetch.max.bytes': '2097152',
    'sasl.mechanism': 'PLAIN',
  });
  expect(offsetReset).toBe('latest');
});

test('unknown KAFKA_* variables get one warning, max.poll.records its own, and service links none', () => {
  const links = {
    KAFKA_PORT: 'tcp://10.0.0.1:9092',
    KAFKA_PORT_9092_TCP_ADDR: '10.0.0.1',
    KAFKA_BROKERS_SERVICE_PORT_CLIENT: '9092',
    KEYLANE_SERVICE_HOST: '10.0.0.2',
    KEYLANE_PORT: 'tcp://10.0.0.2:9464',
  };
  expect(read({ ...links, KAFKA_HOME: '/opt', KAFKA_OPTS: 'x', KAFKA_MAX_POLL_RECORDS: '500' }).warnings).toEqual([
    expect.stringMatching(/KEYLANE_CONCURRENCY.*KEYLANE_BUFFER_BYTES/),
    expect.stringContaining('KAFKA_HOME, KAFKA_OPTS'),
  ]);
});

test('NAME_FILE reads a file without its final newline, and a real property name wins', () => {
  const { kafka, release } = read({
    KAFKA_SASL_PASSWORD_FILE: file('password', ' pa ss \r\n'),
    KEYLANE_RELEASE_FILE: file('release', '\uFEFFv7\n'),
    KAFKA_SASL_OAUTHBEARER_ASSERTION_FILE: '/kept/as/it/is',
  });
  expect(kafka).toMatchObject({ 'sasl.password': ' pa ss ', 'sasl.oauthbearer.assertion.file': '/kept/as/it/is' });
  expect(release).toBe('v7');
});

test("the default thread count respects a container's CPU quota", () => {
  expect(usableCores(dirname(file('v2/cpu.max', '50000 100000\n')))).toBe(1);
  expect(usableCores(dirname(file('free/cpu.max', 'max 100000\n')))).toBe(availableParallelism());
  file('v1/cpu/cpu.cfs_quota_us', '100000\n');
  file('v1/cpu/cpu.cfs_period_us', '100000\n');
  expect(usableCores(join(dir, 'v1'))).toBe(1);
});

test('the settings page has a row for each setting, with its default', () => {
  const page = readFileSync(join(import.meta.dirname, '../../docs/reference/settings.md'), 'utf8');
  const rows = [...page.matchAll(/^\| `(KEYLANE_\w+)` +\| (.*?) +\| \S/gm)];
  expect(rows.map(([, name, shown]) => [name, /^`([^`]*)`$/.exec(shown)?.[1]])).toEqual(
    SETTING_NAMES.map((name) => [SPELL.variable(name), SETTINGS[name].fallback]),
  );
});
