import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { createRecord } from '../../src/handler/testing-record.js';
import { Cache } from '../../src/schema-registry/cache.js';
import { createDecoder, type DecoderOptions } from '../../src/schema-registry/index.js';
import { failure, framed, holdClock, reply, startRegistry, type Respond } from './mock-registry.js';

const INT = { schema: '"int"' };
const ONE = framed(1, [2]);
const withInt = () => startRegistry({ '/schemas/ids/1': INT });
const times = <T>(count: number, make: (at: number) => T) => Array.from({ length: count }, (_, at) => make(at));
const referring = (subject: string) => ({ ...INT, references: [{ name: subject, subject, version: 1 }] });

describe('an outage', () => {
  test.each<[string, Respond, string]>([
    ['a 500', reply(500, { error_code: 50001, message: 'secret' }), 'healthy'],
    ['a 429', reply(429, ''), 'limits requests'],
    ['a 401', reply(401, { error_code: 401, message: 'secret' }), 'check auth'],
    ['a 403 with the code of an unknown id', reply(403, { error_code: 40403 }), 'check auth'],
    ["a proxy's page", reply(200, '<html>secret</html>'), 'not as a registry does'],
    ['other JSON', reply(200, { ...INT, references: [{}] }), 'not as a registry does'],
    ["a proxy's 404", reply(404, 'Not found'), "url's path"],
    ['the 404 of a wrong path', reply(404, { error_code: 404 }), "url's path"],
    ['a redirect', (response) => response.writeHead(302, { location: '/login' }).end(), 'redirects'],
    ['a dropped connection', (response) => response.destroy(), 'cannot be reached'],
  ])('%s is retried later, and forgotten after a second', async (_, respond, advice) => {
    const advance = holdClock();
    const registry = await withInt();
    const { decode } = createDecoder({ url: registry.url.replace('//', '//user:secret@') });
    registry.respond = respond;
    const error: unknown = await decode(ONE).catch((error: unknown) => error);
    expect(String(error)).toMatch(RegExp(`^RetryLaterError.*${advice}`));
    expect(inspect(error)).not.toContain('secret');
    registry.respond = undefined;
    expect(await failure(decode(ONE))).toMatch(/^RetryLaterError/);
    expect(registry.requests).toHaveLength(1);
    advance(1001);
    expect(await decode(ONE)).toBe(1);
  });

  test.each<[string, Respond]>([
    ['no answer', () => {}],
    ['half an answer', (response) => response.writeHead(200).write('{')],
  ])('%s ends at the timeout, for the lookups in line too', async (_, respond) => {
    const registry = Object.assign(await withInt(), { respond });
    const { decode } = createDecoder({ url: registry.url, timeout: '50ms' });
    const failures = await Promise.all(times(100, (id) => failure(decode(framed(id)))));
    expect(failures[0]).toMatch(/did not answer in 50 ms/);
    expect(failures.filter((text) => !text.startsWith('RetryLaterError'))).toEqual([]);
    expect(registry.requests.length).toBeLessThan(25);
  });

  test('cached schemas work on while the registry is down', async () => {
    const registry = await withInt();
    const { decode } = createDecoder({ url: registry.url });
    await decode(ONE);
    await registry.close();
    expect(await decode(ONE)).toBe(1);
    expect(await failure(decode(framed(2)))).toMatch(/^RetryLaterError.*cannot be reached/);
  });

  test("a missing reference is the registry's fault", async () => {
    const { url } = await startRegistry({ '/schemas/ids/1': referring('gone') });
    expect(await failure(createDecoder({ url }).decode(ONE))).toMatch(/^RetryLaterError.*version 1 of gone/);
  });

  test('the next URL is tried, and is asked first from then on', async () => {
    const down = Object.assign(await startRegistry(), { respond: reply(503, '') });
    const up = await startRegistry({ '/schemas/ids/1': INT, '/schemas/ids/2': INT });
    const { decode } = createDecoder({ url: `${down.url}, ${up.url}` });
    expect([await decode(ONE), await decode(framed(2, [4]))]).toEqual([1, 2]);
    expect(down.requests).toHaveLength(1);
  });
});

describe('a node that lags', () => {
  test('is passed over, for an id and for a reference', async () => {
    const first = await startRegistry({ '/subjects/a/versions/1': INT });
    const second = await startRegistry({ '/schemas/ids/1': referring('a') });
    expect(await createDecoder({ url: [first.url, second.url] }).decode(ONE)).toBe(1);
  });

  test('condemns no id while another node cannot be asked', async () => {
    const advance = holdClock();
    const down = Object.assign(await withInt(), { respond: reply(503, '') });
    const { decode } = createDecoder({ url: [(await startRegistry()).url, down.url] });
    await failure(decode(ONE));
    advance(60_000);
    expect(await failure(decode(ONE))).toMatch(/^RetryLaterError.*503/);
  });
});

describe('subjects', () => {
  const named = (symbol: string) => ({ schema: JSON.stringify({ type: 'enum', name: 'E', symbols: ['', symbol] }) });
  const recordOf = (topic: string, more = {}) => createRecord({ topic, key: ONE, value: ONE, ...more });
  const contexts = () =>
    startRegistry({
      '/schemas/ids/1': named('default'),
      '/schemas/ids/1?subject=orders-value': named('order'),
      '/schemas/ids/1?subject=orders-key': named('key'),
      '/schemas/ids/1?subject=refunds-value': named('refund'),
    });

  test('one id is another schema for each topic, and for its keys', async () => {
    const { url, requests } = await contexts();
    const { key, value, decode } = createDecoder({ url });
    for (let round = 0; round < 2; round++) {
      const orders = recordOf('orders');
      const all = [
        value(orders),
        key(orders),
        value(recordOf('refunds')),
        decode(ONE),
        decode(ONE, { subject: 'orders-key' }),
      ];
      expect(await Promise.all(all)).toEqual(['order', 'key', 'refund', 'default', 'key']);
    }
    expect(requests).toHaveLength(4);
  });

  test('a dead letter has the subject of the topic that it first came from', async () => {
    const headers = ['orders', 'orders.dead'].map((topic) => ({ key: 'keylane-topic', value: Buffer.from(topic) }));
    expect(await createDecoder({ url: (await contexts()).url }).value(recordOf('parked', { headers }))).toBe('order');
  });

  test.each([40401, 40403])('a registry that answers %i for the subject is asked for the id alone', async (code) => {
    const registry = await startRegistry();
    registry.respond = (response, request) =>
      (request.url?.includes('?') ? reply(404, { error_code: code }) : reply(200, INT))(response, request);
    const { value, decode } = createDecoder({ url: registry.url });
    expect(await value(recordOf('events'))).toBe(1);
    expect(await failure(decode(ONE, { subject: ':.eu:events' }))).toMatch(/no schema 1/);
  });

  test('a node that has the id under the subject is believed before one that has it elsewhere', async () => {
    const lagging = await startRegistry({
      '/schemas/ids/1': named('default'),
      '/schemas/ids/1?subject=orders-value': null,
    });
    expect(await createDecoder({ url: [lagging.url, (await contexts()).url] }).value(recordOf('orders'))).toBe('order');
  });

  test.each([
    ['another context waits for its own', 'order', /^RetryLaterError.*no schema 2/],
    ['the default context takes the id alone', 'default', /^other$/],
  ])('when a new id is not yet under its subject, a topic of %s', async (_, first, expected) => {
    const advance = holdClock();
    const { url, answers } = await startRegistry({
      '/schemas/ids/1': named('default'),
      '/schemas/ids/1?subject=orders-value': named(first),
      '/schemas/ids/2': named('other'),
      '/schemas/ids/2?subject=orders-value': null,
    });
    const { value } = createDecoder({ url });
    const next = recordOf('orders', { value: framed(2, [2]) });
    expect(await value(recordOf('orders'))).toBe(first);
    expect(await value(next).catch(String)).toMatch(expected);
    answers['/schemas/ids/2?subject=orders-value'] = named('other');
    advance(1001);
    expect(await value(next)).toBe('other');
  });

  test('references are in the context of their schema, unless they name another', async () => {
    const using = (subject: string) => ({ ...referring(subject), schema: '"E"' });
    const { url } = await startRegistry({
      '/schemas/ids/1?subject=a-value': { ...using('outer'), subject: ':.eu:a-value' },
      '/schemas/ids/1?subject=b-value': { ...using('inner'), subject: 'b-value' },
      '/schemas/ids/1?subject=c-value': { ...using(':.us:inner'), subject: ':.eu:c-value' },
      '/subjects/%3A.eu%3Aouter/versions/1': using('inner'),
      '/subjects/%3A.eu%3Ainner/versions/1': named('eu'),
      '/subjects/%3A.us%3Ainner/versions/1': named('us'),
      '/subjects/inner/versions/1': named('default'),
    });
    const { value } = createDecoder({ url });
    expect(await Promise.all(['a', 'b', 'c'].map((topic) => value(recordOf(topic))))).toEqual(['eu', 'default', 'us']);
  });
});

describe('the cache', () => {
  test('records with one id share one request', async () => {
    const { url, requests } = await withInt();
    const { decode } = createDecoder({ url });
    await Promise.all(times(500, () => decode(ONE)));
    await decode(ONE);
    expect(requests).toHaveLength(1);
  });

  test('schemas share a reference, which may be soft-deleted or lead in a circle', async () => {
    const schema = referring('a/b');
    const { url, requests } = await startRegistry({
      '/schemas/ids/1': schema,
      '/schemas/ids/2': schema,
      '/subjects/a%2Fb/versions/1': schema,
    });
    const { decode } = createDecoder({ url });
    expect(await Promise.all([decode(ONE), decode(framed(2, [4]))])).toEqual([1, 2]);
    expect(requests.map(({ url }) => url).sort()).toEqual([
      '/schemas/ids/1',
      '/schemas/ids/2',
      '/subjects/a%2Fb/versions/1?deleted=true',
    ]);
  });

  test('an unknown id waits for 30 s and then fails for good, but is found once it is registered', async () => {
    const advance = holdClock();
    const { url, answers } = await startRegistry();
    const { decode } = createDecoder({ url });
    for (const ms of [29_000, 1001]) {
      expect(await failure(decode(ONE))).toMatch(/^RetryLaterError.*no schema 1/);
      advance(ms);
    }
    expect(await failure(decode(ONE))).toMatch(/^PermanentError.*no schema 1/);
    answers['/schemas/ids/1'] = INT;
    advance(1001);
    expect(await decode(ONE)).toBe(1);
  });

  test('junk ids are rationed, and none is condemned unasked', async () => {
    const advance = holdClock();
    const { url, requests } = await withInt();
    const { decode } = createDecoder({ url, timeout: '1m' });
    await decode(ONE);
    const failures = await Promise.all(times(2000, (at) => failure(decode(framed(100 + at)))));
    expect(requests.length).toBeLessThan(25);
    expect(failures.filter((text) => text.includes('Error: the schema registry has no'))).toHaveLength(
      requests.length - 1,
    );
    expect(await decode(ONE)).toBe(1);
    advance(30_001);
    expect(await failure(decode(framed(2099)))).toMatch(/^RetryLaterError.*may be new/);
    expect(await failure(decode(framed(100)))).toMatch(/^PermanentError/);
  });

  test('good ids are not rationed', async () => {
    const { url } = Object.assign(await startRegistry(), { respond: reply(200, INT) });
    const { decode } = createDecoder({ url, timeout: '1m' });
    expect(await Promise.all(times(60, (id) => decode(framed(id, [2]))))).toEqual(times(60, () => 1));
  });

  test('it drops what was used longest ago', async () => {
    const cache = new Cache<string, string>(2);
    let loaded = '';
    for (const key of 'abacab') await cache.get(key, async () => (loaded += key));
    expect(loaded).toBe('abcb');
  });
});

describe('the options', () => {
  const basic = `Basic ${btoa('me:p@ss,ü'.replace('ü', '\xc3\xbc'))}`;

  test.each<[string, (url: string) => DecoderOptions, string]>([
    ['a password', (url) => ({ url, auth: { username: 'me', password: 'p@ss,ü' } }), basic],
    ['a password in the URL', (url) => ({ url: url.replace('//', '//me:p%40ss,ü@') }), basic],
    ['a token', (url) => ({ url: [url], auth: { token: 't\n' } }), 'Bearer t'],
    ['a token function', (url) => ({ url, auth: { token: async () => 't' } }), 'Bearer t'],
    ['a header', (url) => ({ url, headers: { Authorization: 'Other t' } }), 'Other t'],
  ])('%s is sent, below a path', async (_, options, authorization) => {
    const { url, requests } = await startRegistry({ '/apis/v7/schemas/ids/1': INT });
    expect(await createDecoder(options(`${url}/apis/v7/`)).decode(ONE)).toBe(1);
    expect(requests[0].headers.authorization).toBe(authorization);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('secret'))],
    ['hangs', () => new Promise<string>(() => {})],
    ['gives two lines', () => 'secret\nsecret'],
  ])('a token function that %s is an outage', async (_, token) => {
    const { decode } = createDecoder({ url: (await withInt()).url, auth: { token }, timeout: '50ms' });
    expect(await failure(decode(ONE))).toMatch(/^RetryLaterError(?!.*secret).*auth\.token/);
  });

  const url = 'http://127.0.0.1:1';
  test.each([
    [undefined, 'createDecoder'],
    [{}, 'url'],
    [{ url: [] }, 'url'],
    [{ url: 'localhost:8081' }, 'url'],
    [{ url: 'http://me:secret#@127.0.0.1' }, 'url'],
    [{ url: 'http://me:1/secret@127.0.0.1' }, 'url'],
    [{ url: 'http://me:secret%@127.0.0.1' }, 'url'],
    [{ url: 'http://me:secret@127.0.0.1', auth: { token: 'secret' } }, 'auth'],
    [{ url, auth: 'me:secret' }, 'auth'],
    [{ url, auth: { username: undefined, password: 'secret' } }, 'auth'],
    [{ url, auth: { token: 'Bearer secret' } }, 'auth'],
    [{ url, headers: { a: 'secret\nsecret' } }, 'headers'],
    [{ url, headers: new Map() }, 'headers'],
    [{ url, headers: { authorization: 'secret' }, auth: { token: 'secret' } }, 'headers'],
    [{ url, timeout: 5000 }, 'timeout'],
    [{ url, timeout: '0s' }, 'timeout'],
    [{ url, validate: 'no' }, 'validate'],
    [{ url, host: url }, 'host'],
  ])('%j throws at once, and names %s', (options, name) => {
    expect(() => createDecoder(options as never)).toThrow(RegExp(`^${name}(?!.*secret)`));
  });

  test('bytes in place of a record, and the reverse, are told apart', async () => {
    const { value, decode } = createDecoder({ url });
    expect(await failure(value(ONE as never))).toMatch(/^TypeError.*call decode/);
    expect(await failure(decode({} as never))).toMatch(/^TypeError.*call value/);
  });
});
