import { execFileSync } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { readBrokers } from '../../src/config/brokers.js';
import { addon } from '../../src/kafka/addon.js';
import { BASE, problemsOf, read } from '../support/read-settings.js';

const LOGIN = { KAFKA_SASL_MECHANISM: 'PLAIN', KAFKA_SASL_USERNAME: 'app', KAFKA_SASL_PASSWORD: 'canary' };

describe('brokers', () => {
  test.for([
    'a:1 b:2',
    'a:1;b:2;',
    'a:1, a:1 b:2',
    'a:1\r\nb:2\r\n',
    'a:1, b:2 # staging',
    '["a:1", "b:2"]',
    "['a:1','b:2']",
    '"a:1","b:2"',
    '[a:1 b:2]',
    '- a:1\n- b:2',
    'kafka://a:1,kafka://b:2',
    'kafka://a:1,b:2',
    'http://a:1/ HTTP://b:2/',
    'tcp://a:1,b:2/',
    'PLAINTEXT://a:1/path,plaintext://b:2',
  ])('%j names two', (typed) => {
    const { kafka, warnings } = read({ KAFKA_BOOTSTRAP_SERVERS: typed });
    expect([kafka['bootstrap.servers'], warnings]).toEqual(['a:1,b:2', []]);
  });

  test.for([
    ['my_kafka', 'my_kafka:9092'],
    ['kafka.svc.:9093', 'kafka.svc.:9093'],
    [':9093', 'localhost:9093'],
    ['[::1]:9093,[::2]', '[::1]:9093,[::2]:9092'],
    ['["[::1]:9093"]', '[::1]:9093'],
    ['kafka://[fe80::1%eth0]:9093', '[fe80::1%eth0]:9093'],
    ['[::1]', '[::1]:9092'],
    ['::1', '[::1]:9092'],
  ])('%s is %s', ([typed, servers]) => {
    expect(read({ KAFKA_BOOTSTRAP_SERVERS: typed }).kafka['bootstrap.servers']).toBe(servers);
  });

  test.for([
    ['SASL_SSL://a:1', LOGIN, 'SASL_SSL'],
    ['sasl-plaintext://a:1', LOGIN, 'SASL_PLAINTEXT'],
    ['sasl_ssl://a:1', { ...LOGIN, KAFKA_SECURITY_PROTOCOL: 'sasl-ssl' }, 'SASL_SSL'],
    ['SSL://a:1', {}, 'SSL'],
    ['kafka+ssl://a:1', {}, 'SSL'],
    ['https://a:1', LOGIN, 'SASL_SSL'],
    ['tls://a:1', { ...LOGIN, KAFKA_SECURITY_PROTOCOL: 'SASL_SSL' }, 'SASL_SSL'],
    ['kafka://a:1', { KAFKA_SECURITY_PROTOCOL: 'SSL' }, 'SSL'],
  ])('%s with %j speaks %s', ([typed, env, protocol]) => {
    expect(read({ KAFKA_BOOTSTRAP_SERVERS: typed, ...env })).toMatchObject({
      kafka: { 'bootstrap.servers': 'a:1', 'security.protocol': protocol },
      warnings: [],
    });
  });

  test.for([
    ['SSL://a:1', 'PLAINTEXT', 'write KAFKA_SECURITY_PROTOCOL=SSL'],
    ['https://a:1', 'SASL_PLAINTEXT', 'write KAFKA_SECURITY_PROTOCOL=SASL_SSL'],
    ['PLAINTEXT://a:1', 'SSL', 'or leave out PLAINTEXT://'],
    ['PLAINTEXT://a:1,SSL://b:2', '', 'one listener'],
    ['PLAINTEXT://a:1,tls://b:2', '', 'one listener'],
    ['INTERNAL://a:1', '', 'write a:1'],
    ['https://a', '', 'no port'],
    ['kafka://a:1?ssl=true', '', 'KAFKA_SECURITY_PROTOCOL'],
    ['a:', '', 'from 1 to 65535'],
    ['a:0', '', 'from 1 to 65535'],
    ['a:90920', '', 'from 1 to 65535'],
    ['a:9o92', '', 'from 1 to 65535'],
    ['9092', '', 'host:9092'],
    ['a 9092', '', 'host:9092'],
    ['127.0.0.1.9092', '', 'host:9092'],
    ['a:1:b:2', '', 'kafka-1:9092,kafka-2:9092'],
    ['a:1/b:2', '', 'kafka-1:9092,kafka-2:9092'],
    ['<broker>:9092', '', 'kafka-1:9092,kafka-2:9092'],
    ['::1:9092', '', '[::1]:9092'],
    ['${KAFKA_HOST}:9092', '', 'not expanded'],
    ['[]', '', 'names no broker'],
  ])('%s with the protocol %j is refused with what to write', ([typed, protocol, advice]) => {
    const env = { KAFKA_BOOTSTRAP_SERVERS: typed, KAFKA_SECURITY_PROTOCOL: protocol };
    expect(problemsOf({ ...LOGIN, ...env })).toEqual([expect.stringContaining(advice)]);
  });

  test.for([
    'kafka://app:my canary,x@a:1',
    'canary@a:1',
    'a:1?password=canary',
    'Endpoint=sb://a/;SharedAccessKeyName=root;SharedAccessKey=canary',
  ])('%s is refused, and its secret is not shown', (typed) => {
    const problems = problemsOf({ KAFKA_BOOTSTRAP_SERVERS: typed });
    expect(problems).toEqual([expect.stringContaining('KAFKA_SASL_PASSWORD')]);
    expect(problems[0]).not.toContain('canary');
  });

  test("librdkafka's other name for them is read in the same way, and gives way to the usual one", () => {
    const alias = { KAFKA_METADATA_BROKER_LIST: 'kafka://b:2' };
    expect(read({ ...alias, KAFKA_BOOTSTRAP_SERVERS: '' }).kafka).toEqual({
      'bootstrap.servers': 'b:2',
      'group.id': 'g',
    });
    const { kafka, warnings } = read(alias);
    expect(kafka).toEqual({ 'bootstrap.servers': '127.0.0.1:9092', 'group.id': 'g' });
    expect(warnings).toEqual([expect.stringContaining('KAFKA_METADATA_BROKER_LIST')]);
  });

  test("another program's name for them is pointed out", () => {
    expect(problemsOf({ KAFKA_BOOTSTRAP_SERVERS: '', KAFKA_BROKERS: 'a:1' })).toEqual([
      expect.stringMatching(/KAFKA_BOOTSTRAP_SERVERS is not set.*KAFKA_BROKERS/),
    ]);
  });
});

describe('a login', () => {
  const SASL = { KAFKA_SECURITY_PROTOCOL: 'SASL_SSL' };
  const OAUTH = { KAFKA_SASL_MECHANISM: 'OAUTHBEARER' };
  const OIDC = {
    KAFKA_SASL_OAUTHBEARER_METHOD: 'OIDC',
    KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL: 'http://127.0.0.1:1/token',
    KAFKA_SASL_OAUTHBEARER_CLIENT_ID: 'app',
    KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET: 'canary',
  };
  const UNSIGNED = { KAFKA_ENABLE_SASL_OAUTHBEARER_UNSECURE_JWT: 'true' };

  test.for([
    [{ ...OAUTH, KEYLANE_AUTH: 'nowhere.js' }, /KEYLANE_AUTH.*neither a file nor/],
    [{ ...OAUTH, ...UNSIGNED }, /KAFKA_SASL_OAUTHBEARER_CONFIG=principal=/],
    [{}, /KAFKA_SASL_MECHANISM.*PLAIN, SCRAM-SHA-256, SCRAM-SHA-512/],
    [{ ...LOGIN, KAFKA_SASL_MECHANISM: '' }, /KAFKA_SASL_MECHANISM.*PLAIN, SCRAM-SHA-256/],
    [{ ...LOGIN, KAFKA_SASL_MECHANISM: 'AWS_MSK_IAM' }, /AWS_MSK_IAM.*PLAIN, SCRAM-SHA-256/],
    [{ ...LOGIN, KAFKA_SASL_USERNAME: '' }, /needs KAFKA_SASL_USERNAME$/],
    [{ KAFKA_SASL_MECHANISM: 'SCRAM-SHA-512' }, /needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD/],
    [{ KAFKA_SASL_MECHANISM: 'GSSAPI' }, /KAFKA_SASL_KERBEROS_KEYTAB/],
  ])('with %j can never succeed, and is refused with the choices', ([env, advice]) => {
    expect(problemsOf({ ...SASL, ...env })).toEqual([expect.stringMatching(advice)]);
  });

  test.for([
    { ...OAUTH, ...OIDC },
    { ...OAUTH, ...UNSIGNED, KAFKA_SASL_OAUTHBEARER_CONFIG: 'scope=a principal=app' },
    { KAFKA_SASL_KERBEROS_KEYTAB: '/etc/app.keytab' },
    { KAFKA_SASL_MECHANISM: 'GSSAPI', KAFKA_SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN: '0' },
  ])('with %j is accepted', (env) => {
    expect(read({ ...SASL, ...env }).warnings).toEqual([]);
  });

  test.for([
    [OAUTH, { required: true, path: BASE.KEYLANE_HANDLER }],
    [{ KAFKA_SASL_MECHANISMS: 'oauthbearer' }, { required: true, path: BASE.KEYLANE_HANDLER }],
    [
      { ...OAUTH, ...OIDC, KAFKA_SASL_OAUTHBEARER_METHOD: '' },
      { required: true, path: BASE.KEYLANE_HANDLER },
    ],
    [
      { ...OAUTH, KAFKA_ENABLE_SASL_OAUTHBEARER_UNSECURE_JWT: 'false' },
      { required: true, path: BASE.KEYLANE_HANDLER },
    ],
    [
      { ...OAUTH, KEYLANE_AUTH: import.meta.filename },
      { required: true, path: import.meta.filename },
    ],
    [{ ...OAUTH, ...OIDC }, undefined],
    [{ ...OAUTH, KAFKA_SECURITY_PROTOCOL: 'PLAINTEXT', KEYLANE_AUTH: 'nowhere.js' }, undefined],
    [LOGIN, undefined],
  ])('with %j looks for auth() as %j', ([env, auth]) => {
    expect(read({ ...SASL, ...env }).authHook).toEqual(auth);
  });

  test.for(['scram_sha_512', 'SCRAM-SHA512', 'ScramSha512'])('by %s is by SCRAM-SHA-512', (typed) => {
    expect(read({ ...SASL, ...LOGIN, KAFKA_SASL_MECHANISM: typed }).kafka['sasl.mechanism']).toBe('SCRAM-SHA-512');
  });

  test.for([
    [LOGIN, /KAFKA_SASL_MECHANISM.*KAFKA_SECURITY_PROTOCOL.*SASL_SSL/],
    [{ ...LOGIN, KAFKA_SECURITY_PROTOCOL: 'SSL' }, /KAFKA_SASL_MECHANISM.*SASL_SSL/],
    [{ KAFKA_SSL_CA_PEM: 'none' }, /KAFKA_SSL_CA_PEM.*not encrypted/],
    [{ KAFKA_SECURITY_PROTOCOL: 'SSL', KAFKA_SSL_CERTIFICATE_LOCATION: 'app.pem' }, /KAFKA_SSL_KEY_LOCATION/],
  ])('with %j would go unused, and gets a warning', ([env, warning]) => {
    expect(read(env).warnings).toEqual([expect.stringMatching(warning)]);
  });
});

describe('certificates and keys', () => {
  const dir = mkdtempSync(join(tmpdir(), 'keylane-pem-'));
  afterAll(() => rmSync(dir, { recursive: true }));
  const file = (content) => (writeFileSync(join(dir, 'pasted'), content), join(dir, 'pasted'));
  const make = (name) => {
    const line = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout key -out pem`;
    execFileSync('openssl', line.split(' '), { cwd: dir, stdio: 'ignore' });
    return ['pem', 'key'].map((each) => readFileSync(join(dir, each), 'utf8'));
  };
  const [certificate, key] = make('app');
  const chain = certificate + make('other')[0];
  const locked = (type, cipher) => createPrivateKey(key).export({ format: 'pem', type, cipher, passphrase: 'canary' });
  const keys = [key, locked('pkcs8', 'aes-256-cbc'), locked('sec1', 'aes-256-cbc'), locked('sec1', 'des-ede3-cbc')];
  const base64 = (text) => Buffer.from(text).toString('base64');
  const body = (pem) => pem.replace(/^-----.*\n/gm, '');
  const TLS = { KAFKA_SECURITY_PROTOCOL: 'SSL', KAFKA_SSL_KEY_PASSWORD: 'canary' };

  test.for([
    ['no change', (pem) => pem],
    ['\\n written out', (pem) => pem.replaceAll('\n', '\\n')],
    ['\\r\\n written out', (pem) => pem.replaceAll('\n', '\\r\\n')],
    ['\\n escaped twice', (pem) => JSON.stringify(JSON.stringify(pem))],
    ["JSON's escaped slashes", (pem) => JSON.stringify(pem).replaceAll('/', '\\/')],
    ['quotes', (pem) => `'${pem}'`],
    ["a word processor's quotes", (pem) => `“${pem.trim()}”`],
    ['spaces for line ends', (pem) => pem.replaceAll('\n', ' ')],
    ['line ends for spaces', (pem) => pem.replaceAll(' ', '\n')],
    ['no line ends', (pem) => pem.replaceAll('\n', '')],
    ['a backslash before each line end', (pem) => pem.replaceAll('\n', '\\\n')],
    ['indentation', (pem) => `|\n${pem.replace(/^/gm, '    ')}`],
    ['blank lines', (pem) => pem.replaceAll('\n', '\n\n')],
    ['a byte order mark and CRLF', (pem) => `\uFEFF${pem.replaceAll('\n', '\r\n')}`],
    ['text around the blocks', (pem) => `Bag Attributes\n${pem.replaceAll('-----BEGIN', 'subject=CN=a\n$&')}Done`],
    ['base64', base64],
    ['base64 in lines and quotes', (pem) => `"${base64(pem).replace(/.{76}/g, '$&\n')}"`],
    ['base64 of \\n written out', (pem) => base64(pem.replaceAll('\n', '\\n'))],
    ['percent-encoding', encodeURIComponent],
  ])('are read with %s, from a variable or its file', ([, paste]) => {
    for (const each of keys) {
      const { kafka } = read({
        ...TLS,
        KAFKA_SSL_CA_PEM_FILE: file(paste(chain)),
        KAFKA_SSL_CERTIFICATE_PEM: paste(certificate),
        KAFKA_SSL_KEY_PEM: paste(each),
      });
      expect(kafka).toMatchObject({ 'ssl.ca.pem': chain, 'ssl.certificate.pem': certificate, 'ssl.key.pem': each });
      addon.checkConsumer(kafka);
    }
  });

  test('are read without their BEGIN and END lines, and out of a text that holds both', () => {
    const expected = { 'ssl.certificate.pem': certificate, 'ssl.key.pem': key };
    const of = (first, second) => read({ ...TLS, KAFKA_SSL_CERTIFICATE_PEM: first, KAFKA_SSL_KEY_PEM: second }).kafka;
    expect(of(body(certificate), body(key))).toMatchObject(expected);
    expect(of(key + certificate, certificate + key)).toMatchObject(expected);
  });

  test('in a file that OpenSSL reads are left to it, and in one that it cannot are fixed', () => {
    const of = (content) => read({ ...TLS, KAFKA_SSL_CA_LOCATION: file(content) }).kafka;
    expect(of(`# Ours\r\n${chain.replaceAll('\n', '\r\n')}`)).toMatchObject({ 'ssl.ca.location': join(dir, 'pasted') });
    for (const content of [base64(chain), chain.replace(/^/gm, '  '), Buffer.from(`\uFEFF${chain}`, 'utf16le')]) {
      expect(of(content)['ssl.ca.pem']).toBe(chain);
      expect(of(content)).not.toHaveProperty(['ssl.ca.location']);
    }
  });

  test.for([
    ['only its first line', 'KAFKA_SSL_KEY_PEM', key.split('\n')[0], /cut short.*quotes/],
    ['its end missing', 'KAFKA_SSL_CA_PEM', chain.slice(0, -100), /cut short/],
    ['a line missing', 'KAFKA_SSL_KEY_PEM', key.replace(/\n.*/, ''), /damaged/],
    ['a line missing', 'KAFKA_SSL_CA_PEM', chain.replace(/\n.*/, ''), /damaged/],
    ['a key', 'KAFKA_SSL_CERTIFICATE_PEM', key, /holds no certificate/],
    ['a certificate', 'KAFKA_SSL_KEY_PEM', certificate, /holds no private key/],
    ['a path', 'KAFKA_SSL_CA_PEM', '/etc/ca.pem', /KAFKA_SSL_CA_PEM_FILE/],
    ['a key in base64', 'KAFKA_SSL_KEY_LOCATION', base64(key), /end the name in _PEM/],
    ['the body of a key', 'KAFKA_SSL_KEY_LOCATION', body(key), /end the name in _PEM/],
  ])('with %s in %s are refused, and not shown', ([, name, value, advice]) => {
    const problems = problemsOf({ ...TLS, [name]: value });
    expect(problems).toEqual([expect.stringMatching(advice)]);
    expect(problems[0]).toContain(`${name}=*** `);
    expect(problems[0]).not.toMatch(/[A-Za-z0-9+/]{20}/);
  });
});

test('a port that a space has parted from its host is refused, and not taken for localhost', () => {
  expect(readBrokers('kafka-1 :9092')).toMatchObject({ message: expect.stringContaining('a port with no host') });
});
