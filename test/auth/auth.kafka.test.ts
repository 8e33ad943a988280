import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { propertyOf } from '../../src/config/environment.js';
import { command } from '../support/command.js';
import { produceMixed, SMALL, sticking, untilParked } from '../support/parking.js';
import { readTopic } from '../support/read-topic.js';
import { noFaults, scenario, until } from '../support/scenario.js';
import { startSecureBroker } from '../support/secure-broker.js';
import { project, service } from '../support/service.js';
import { explained, statusOf } from '../support/status.js';
import { TOKEN_START, unsignedToken } from '../support/unsigned-token.mjs';

const IMPORT = `import { unsignedToken } from '${new URL('../support/unsigned-token.mjs', import.meta.url)}';`;

let broker;
beforeAll(async () => {
  broker = await startSecureBroker();
  return broker.stop;
}, 240_000);

const oauth = () => ({
  KAFKA_BOOTSTRAP_SERVERS: broker.addresses.SASL,
  KAFKA_SECURITY_PROTOCOL: 'SASL_SSL',
  KAFKA_SSL_CA_LOCATION: broker.file('ca.pem'),
  KAFKA_SASL_MECHANISM: 'OAUTHBEARER',
});

/** `open(gate)` tells whether the test has opened that gate. */
function moduleOf(s, code, name = 'auth.mjs') {
  const open = `import { existsSync } from 'node:fs'; const open = (gate) => existsSync('${s.dir}/gate-' + gate);`;
  writeFileSync(join(s.dir, name), `${IMPORT}\n${open}\n${code}`);
  return join(s.dir, name);
}

async function expectNoToken(worker) {
  const pages = await Promise.all(['/metrics', '/status', '/'].map(async (path) => (await worker.get(path)).text()));
  expect([...pages, ...worker.output].filter((text) => text.includes(TOKEN_START))).toEqual([]);
}

const calls = async (worker, answer) => (await worker.scrape()).sum('keylane_auth_calls_total', { answer });

const SESSION_MS = 45_000;
const LOGINS_LOGGED = { KEYLANE_LOG_LEVEL: 'debug', KAFKA_DEBUG: 'security,broker' };
const newLogins = (worker) => worker.events('librdkafka').filter(({ msg }) => msg.includes('Received REAUTH op'));

test.each(['cooperative', 'consumer'])(
  'under the %s protocol, ten refreshes and new logins repeat nothing and move no partition',
  async (protocol) => {
    const s = await scenario({ servers: broker.servers, partitions: 2, protocol });
    const out = await s.createTopic(`out-${s.topic}`);
    // A new login has the last tenth of a session to reach the broker. So sessions are long, and only the refreshes are quick.
    const hook = `export const auth = () => ({ ...unsignedToken(${SESSION_MS}), expiresAt: Date.now() + 8000 });`;
    const worker = s.worker({
      env: { ...oauth(), ...LOGINS_LOGGED, KEYLANE_AUTH: moduleOf(s, hook) },
      args: { out },
      handle: ({ id }, { produce }, { args }) => produce({ topic: args.out, value: id }),
    });
    await s.settled(worker);
    const traffic = s.traffic(50);
    await until('a record to finish', () => s.events('finish').length > 0);
    const workingAtMs = Date.now();
    const before = await calls(worker, 'ok');
    await until('ten refreshes', async () => (await calls(worker, 'ok')) >= before + 10);
    await until('the first sessions to be over', () => Date.now() > workingAtMs + SESSION_MS, 2 * SESSION_MS);
    const sessionLines = () => worker.events('librdkafka').filter(({ facility }) => facility === 'REAUTH');
    await until('the new sessions to be logged', () => sessionLines().length > 10, 2 * SESSION_MS);
    await traffic.stop();
    await s.produce(10);
    await s.caughtUp();
    expect(await s.faults()).toEqual(noFaults());
    expect(await readTopic(s, out)).toHaveLength(s.events('finish').length);
    expect(sessionLines().length).toBeGreaterThan(10);
    // The coordinator's connection, the fetcher's and the producer's.
    expect(newLogins(worker).length).toBeGreaterThanOrEqual(3);
    expect(worker.events('ownership')).toHaveLength(1);
    expect(worker.events('kafka-problem')).toEqual([]);
    await expectNoToken(worker);
    expect(await worker.stop()).toBe(0);
  },
);

test('a broker that stalls past a session, and then drops the connection, is not said to refuse the login', async () => {
  const s = await scenario({ servers: broker.servers });
  const KEYLANE_AUTH = moduleOf(s, 'export const auth = () => unsignedToken(5000);');
  const worker = s.worker({ env: { ...oauth(), ...LOGINS_LOGGED, KEYLANE_AUTH } });
  await s.settled(worker);
  const dropped = () => worker.events('librdkafka').some(({ msg }) => msg.includes('mechanism handshake failed'));
  // It drops a connection at a request that it reads too late, and none may be on its way.
  for (let round = 0; round < 5 && !dropped(); round++) {
    const overAtMs = Date.now() + 5000;
    broker.signal('SIGSTOP');
    await until('every session to be over', () => Date.now() > overAtMs).finally(() => broker.signal('SIGCONT'));
    await s.produce(10);
    await s.caughtUp();
  }
  expect(dropped()).toBe(true);
  expect(await worker.stop()).toBe(0);
  expect(worker.events('kafka-problem').filter(({ cause }) => cause !== 'unreachable')).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
});

test('a hook that throws is in the status, the metrics and the log, and work goes on when it is fixed', async () => {
  const s = await scenario({ servers: broker.servers });
  const KEYLANE_AUTH = moduleOf(
    s,
    `export async function auth() {
      if (!open('up')) throw new RangeError('the issuer refused ' + unsignedToken(1).token);
      return unsignedToken(4000);
    }`,
  );
  const worker = s.worker({ env: { ...oauth(), KEYLANE_AUTH } });
  const expectFailing = async () => {
    const { waits } = await explained(worker, 'rejected', ({ sentence }) => sentence.includes('auth() fails'));
    expect(waits).toContainEqual(
      expect.objectContaining({ what: 'token', sentence: expect.stringMatching(/RangeError.*No token is valid/) }),
    );
  };
  for (let round = 0; round < 2; round++) {
    await expectFailing();
    await s.produce(10);
    s.open('up');
    await s.caughtUp();
    expect((await statusOf(worker)).waits.filter(({ what }) => what === 'token')).toEqual([]);
    s.shut('up');
  }
  expect(worker.events('kafka-problem')[0]).toMatchObject({
    cause: 'token',
    detail: 'RangeError: the issuer refused ***',
  });
  expect(await calls(worker, 'failed')).toBeGreaterThan(1);
  await expectNoToken(worker);
});

test.each([
  ['never returns', 'for (;;);', /no answer in 10 s/],
  ['ends its thread', 'process.exit(3);', /exited with code 3/],
])('a hook that %s gets a new thread', async (_, code, detail) => {
  const s = await scenario({ servers: broker.servers });
  await s.produce(1);
  const hook = `export function auth() { if (!open('up')) { ${code} } return unsignedToken(60_000); }`;
  const worker = s.worker({ env: { ...oauth(), KEYLANE_AUTH: moduleOf(s, hook) } });
  expect((await until('the failure', () => worker.events('kafka-problem')[0])).detail).toMatch(detail);
  s.open('up');
  await s.caughtUp();
  expect(await worker.stop()).toBe(0);
});

test('a token that the broker refuses is replaced long before it expires', async () => {
  const s = await scenario({ servers: broker.servers });
  await s.produce(1);
  const hook = `export const auth = () => ({ ...unsignedToken(open('up') ? 1e6 : -1e6), expiresAt: Date.now() + 1e7 });`;
  const worker = s.worker({ env: { ...oauth(), KEYLANE_AUTH: moduleOf(s, hook) } });
  await explained(worker, 'rejected');
  s.open('up');
  await s.caughtUp();
  await expectNoToken(worker);
});

test.each([
  [
    'a member of the handler',
    'h.mjs',
    'export default { life: 1e6, auth() { return unsignedToken(this.life); }, handle() {} };',
  ],
  [
    'a named export beside routes',
    'h.mts',
    'export const auth = (): object => unsignedToken(1e6); export default [{ topics: ["^t-"], handler() {} }];',
  ],
])('auth() is found as %s', async (_, name, code) => {
  const s = await scenario({ servers: broker.servers });
  await s.produce(1);
  const worker = s.worker({ env: { ...oauth(), KEYLANE_HANDLER: moduleOf(s, code, name) } });
  await s.caughtUp();
  expect(await worker.stop()).toBe(0);
});

test('a module for auth() that does not load ends the worker with 2', async () => {
  const s = await scenario({ servers: broker.servers, create: false });
  const worker = s.worker({
    env: { ...oauth(), KEYLANE_AUTH: moduleOf(s, "throw new Error('no region for Bearer abc');") },
  });
  expect(await worker.exited).toBe(2);
  expect(worker.logs.find(({ level }) => level === 60).msg).toMatch(/auth.mjs does not load.*no region for \*\*\*/);
});

test('a command ends though auth() is in a blocking call', async () => {
  const s = await scenario({ servers: broker.servers, create: false });
  const code = `import { execSync } from 'node:child_process';
    export const auth = () => execSync('while [ -d ${s.dir} ] && kill -0 $PPID; do sleep 0.2; done', { stdio: 'ignore' });`;
  const run = await command(['group'], { ...oauth(), KAFKA_GROUP_ID: s.group, KEYLANE_AUTH: moduleOf(s, code) }).ended;
  expect([run.status, run.stderr]).toEqual([1, expect.stringContaining('auth()')]);
});

test('the second reader logs in with it, so a parked key catches up', async () => {
  const s = await scenario({ servers: broker.servers });
  await produceMixed(s, 6000, 1);
  const KEYLANE_AUTH = moduleOf(s, 'export const auth = () => unsignedToken(10_000);');
  const worker = s.worker({ env: { ...oauth(), ...SMALL, KEYLANE_AUTH }, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 6000);
  s.open('heal');
  await s.caughtUp();
  expect((await worker.scrape()).sum('keylane_reread_records_total')).toBeGreaterThan(0);
});

test.each([
  ['its option', 'auth: () => unsignedToken(1e6), handler: handle'],
  ['its handler', 'handler: { auth: () => unsignedToken(1e6), handle }'],
  ['a module', "auth: './auth.mjs', handler: handle"],
])('createConsumer takes it from %s, and the process ends after a stop', async (_, options) => {
  const s = await scenario({ servers: broker.servers });
  await s.produce(1);
  const properties = Object.entries({ ...oauth(), KAFKA_GROUP_ID: s.group }).map(([k, v]) => [propertyOf(k), v]);
  moduleOf(s, 'export const auth = () => unsignedToken(1e6);');
  project(s.dir, {
    'main.mjs': `${IMPORT} import { createConsumer } from 'keylane/consumer';
      const handle = () => void consumer.stop();
      const consumer = createConsumer({ kafka: ${JSON.stringify(Object.fromEntries(properties))}, topics: ['${s.topic}'], ${options} });
      consumer.start();`,
  });
  expect(await service(s.dir, ['main.mjs']).exited).toBe(0);
  expect(await s.committed()).toEqual([1]);
});

test.each(['() => unsignedToken(1e6)', "'./auth.mjs'"])(
  'createProducer takes it as %s, and the process ends with no close',
  async (auth) => {
    const s = await scenario({ servers: broker.servers });
    const topic = await s.createTopic(`out-${s.topic}`);
    const kafka = Object.fromEntries(Object.entries(oauth()).map(([name, value]) => [propertyOf(name), value]));
    moduleOf(s, 'export const auth = () => unsignedToken(1e6);');
    project(s.dir, {
      'main.mjs': `${IMPORT} import { createProducer } from 'keylane/producer';
        createProducer({ kafka: ${JSON.stringify(kafka)}, auth: ${auth} }).send({ topic: '${topic}', value: '' })
          .then(({ offset }) => (process.exitCode = 40 + Number(offset)));`,
    });
    expect(await service(s.dir, ['main.mjs']).exited).toBe(40);
  },
);

test("keylane drill and its workers log in with the auth() of the user's handler", async () => {
  const s = await scenario({ servers: broker.servers, create: false });
  await broker.allow('driller', ['All'], { topic: 'driller', group: 'driller' });
  const handler = moduleOf(s, "export default { auth: () => unsignedToken(30_000, 'driller'), handle() {} };");
  const flags = '--scenario added-partitions --members 2 --partitions 2 --rate 20';
  const limits = '--max-lag-age 2m --max-recovery 2m --max-pause 2m';
  const env = { ...oauth(), KEYLANE_HANDLER: handler, KEYLANE_WORKERS: '1' };
  const run = await command(`drill --prefix driller ${flags} ${limits}`.split(' '), env).ended;
  expect(run.status).toBe(0);
  expect(run.stdout + run.stderr).not.toContain(TOKEN_START);

  const without = await command(['drill'], oauth()).ended;
  expect([without.status, without.stderr]).toEqual([2, expect.stringContaining('has no source of tokens')]);
});

test("OIDC logs in by way of the system's libcurl, which no other login loads", async () => {
  const s = await scenario({ servers: broker.servers });
  const logins = [];
  const issuer = createServer((request, response) => {
    logins.push(request.headers.authorization);
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ access_token: unsignedToken(1e6).token }));
  });
  await once(issuer.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => issuer.close().closeAllConnections());
  const oidc = {
    KAFKA_SASL_OAUTHBEARER_METHOD: 'oidc',
    KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL: `http://127.0.0.1:${issuer.address().port}/token`,
    KAFKA_SASL_OAUTHBEARER_CLIENT_ID: 'app',
    KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET: 'secret',
    KAFKA_SASL_OAUTHBEARER_SCOPE: 'read write',
    no_proxy: '127.0.0.1',
  };
  for (const [env, loadsCurl] of [
    [{ ...oauth(), ...oidc }, true],
    [{}, false],
  ]) {
    await s.produce(1);
    const worker = s.worker({ env });
    await s.caughtUp();
    expect(readFileSync(`/proc/${worker.pid}/maps`, 'utf8').includes('libcurl')).toBe(loadsCurl);
    expect(await worker.stop()).toBe(0);
  }
  expect(logins[0]).toBe(`Basic ${btoa('app:secret')}`);
});
