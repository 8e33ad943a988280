import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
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

  test('an unknown id fails for good, but is found once it is registered', async () => {
    const advance = holdClock();
    const { url, answers } = await startRegistry();
    const { decode } = createDecoder({ url });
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
    expect(failures.filter((text) => text.startsWith('PermanentError'))).toHaveLength(requests.length - 1);
    expect(await decode(ONE)).toBe(1);
    advance(1001);
    expect(await failure(decode(framed(2099)))).toMatch(/^PermanentError/);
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
