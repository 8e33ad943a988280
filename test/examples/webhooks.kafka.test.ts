import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { createRecord, runHandler } from 'keylane/testing';
import { expect, onTestFinished, test } from 'vitest';
import { deliver } from '../../examples/webhooks/deliver.js';
import { readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

/** `answer(path, body)` gives a status and headers, or nothing to drop the connection. */
async function endpoint(answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const [path, body] = [request.url.slice(1), await text(request)];
    const [status, headers] = answer(path, body) ?? [];
    requests.push({ path, body, status, id: request.headers['webhook-id'] });
    if (status) response.writeHead(status, headers).end();
    else request.socket.destroy();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { requests, url: (path) => `http://127.0.0.1:${server.address().port}/${path}` };
}

async function send(answer, tenant = 'acme') {
  const { url, requests } = await endpoint(() => answer);
  const record = createRecord({ value: '{}', headers: { tenant, 'event-id': 'e1' } });
  const state = new Map([['acme', new URL(url('acme'))]]);
  const error = await runHandler(deliver, record, { state }).then(
    () => undefined,
    (error) => error,
  );
  return { error, requests };
}

test('a webhook is posted with its id', async () => {
  expect(await send([204])).toEqual({ requests: [{ path: 'acme', body: '{}', status: 204, id: 'e1' }] });
});

test.each([
  [[400], 'PermanentError', undefined],
  [[307, { location: '/elsewhere' }], 'PermanentError', undefined],
  [[408], 'RetryLaterError', undefined],
  [[500], 'RetryLaterError', undefined],
  [undefined, 'RetryLaterError', undefined],
  [[429, { 'retry-after': '7' }], 'RetryLaterError', 7000],
  [[429, { 'retry-after': 'soon' }], 'RetryLaterError', undefined],
  [[503, { 'retry-after': 'Fri, 01 Jan 2100 00:00:00 GMT' }], 'RetryLaterError', 3_600_000],
  [[503, { 'retry-after': 'Sat, 01 Jan 2000 00:00:00 GMT' }], 'RetryLaterError', undefined],
])('the answer %j is a %s with the delay %s', async (answer, name, delayMs) => {
  const { error, requests } = await send(answer);
  expect([error.name, error.delayMs, requests.length]).toEqual([name, delayMs, 1]);
});

test.each(['', 'stranger'])('nothing is sent for the tenant %j', async (tenant) => {
  expect(await send([200], tenant)).toMatchObject({ error: { name: 'PermanentError' }, requests: [] });
});

/** A worker whose endpoints all lead to the mock. */
async function service(tenants, answer, env) {
  const s = await scenario({ create: false });
  const prefix = `${s.topic}.`;
  const topics = ['webhooks', 'webhooks.dead', 'emails', 'accounts', 'reminders', 'emails.dead'];
  await Promise.all(topics.map((topic) => s.createTopic(prefix + topic)));
  const { url, requests } = await endpoint(answer);
  const worker = s.worker({
    env: {
      KEYLANE_HANDLER: fileURLToPath(new URL('../../examples/webhooks/handler.ts', import.meta.url)),
      KEYLANE_TOPICS: undefined,
      TOPIC_PREFIX: prefix,
      WEBHOOK_URLS: JSON.stringify(Object.fromEntries(tenants.map((tenant) => [tenant, url(tenant)]))),
      MAILER_URL: url('mail'),
      ...env,
    },
  });
  const produce = (topic, records) =>
    s.produce(records.length, { make: (i) => ({ topic: prefix + topic, ...records[i] }) });
  const dead = (topic) =>
    until(`a dead letter of ${topic}`, async () => {
      const letters = await readTopic(s, `${prefix}${topic}.dead`);
      return letters[0] && letters.map(({ value }) => `${value}`);
    });
  const bodies = (path, status) =>
    requests.filter((request) => request.path === path && request.status === status).map(({ body }) => body);
  return { worker, produce, dead, bodies };
}

test('each tenant gets its webhooks in order, and one that is throttled holds up no other, nor the emails', async () => {
  let throttled = true;
  const { worker, produce, dead, bodies } = await service(['calm', 'busy'], (path, body) => {
    if (path === 'busy' && throttled) return [429, { 'retry-after': '1' }];
    return [body === 'bounce' ? 500 : path === 'calm' && body === '3' ? 422 : 200];
  });
  const numbers = Array.from({ length: 30 }, (_, i) => `${i}`);
  await produce(
    'webhooks',
    numbers.flatMap((value) => ['busy', 'calm'].map((tenant) => ({ value, headers: { tenant } }))),
  );
  await produce('emails', [{ value: 'bounce' }, { value: 'welcome' }]);

  await until('the calm tenant', () => bodies('calm', 200).length >= 29);
  expect(bodies('calm', 200)).toEqual(numbers.toSpliced(3, 1));
  expect([await dead('webhooks'), bodies('calm', 422)]).toEqual([['3'], ['3']]);
  expect([await dead('emails'), bodies('mail', 500).length, bodies('mail', 200)]).toEqual([['bounce'], 3, ['welcome']]);
  expect(new Set(bodies('busy', 429))).toEqual(new Set(['0']));

  throttled = false;
  await until('the busy tenant', () => bodies('busy', 200).length >= 30);
  expect(bodies('busy', 200)).toEqual(numbers);
  expect(await worker.stop()).toBe(0);
});

test('a webhook that is never taken is given up by time, and its tenant goes on', async () => {
  const answer = (_, body) => [body === 'first' ? 503 : 200];
  const { produce, dead, bodies } = await service(['acme'], answer, { WEBHOOK_GIVE_UP_AFTER: '1s' });
  await produce(
    'webhooks',
    ['first', 'second'].map((value) => ({ value, headers: { tenant: 'acme' } })),
  );
  expect(await dead('webhooks')).toEqual(['first']);
  await until('the next webhook', () => bodies('acme', 200).includes('second'));
});

test('a tenant that is down is parked, however many of its webhooks wait, and gets them in order afterwards', async () => {
  let down = true;
  const answer = (path) => (path === 'down' && down ? [503, { 'retry-after': '1' }] : [200]);
  const { worker, produce, bodies } = await service(['down', 'up'], answer, { KEYLANE_BUFFER_BYTES: '1MiB' });
  const numbers = Array.from({ length: 5000 }, (_, i) => `${i}`);
  await produce('webhooks', [
    ...numbers.map((value) => ({ value, headers: { tenant: 'down' } })),
    { value: 'last', headers: { tenant: 'up' } },
  ]);
  await until('the tenant behind them', () => bodies('up', 200).length === 1);
  expect((await worker.scrape()).sum('keylane_parked_keys')).toBe(1);
  down = false;
  await until('the tenant to go on', () => bodies('down', 200).length >= 30);
  expect(bodies('down', 200).slice(0, 30)).toEqual(numbers.slice(0, 30));
});

test('an alert passes a backlog of emails, other events send nothing, and a reminder waits until it is due', async () => {
  const { produce, bodies } = await service([], () => [200], { REMIND_AFTER: '1h' });
  await produce('emails', Array(20_000).fill({ value: 'news' }));
  await until('the emails to flow', () => bodies('mail', 200).length > 0);
  await produce('reminders', [{ value: 'due', timestamp: Date.now() - 3_600_000 }, { value: 'not due' }]);
  await produce('accounts', [
    { value: 'other', headers: { type: 'login' } },
    { value: 'alert', headers: { type: 'login.suspicious' } },
  ]);
  const others = () => bodies('mail', 200).filter((body) => body !== 'news');
  await until('the alert and the reminder', () => others().length >= 2);
  expect(others().sort()).toEqual(['alert', 'due']);
});
