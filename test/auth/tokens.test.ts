import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { functionHook } from '../../src/auth/hook.js';
import { Tokens } from '../../src/auth/tokens.js';
import { readToken } from '../../src/protocol/token.js';

const NOW = Date.UTC(2030, 0);
const LATER = NOW + 60_000;

describe('what auth() returns', () => {
  test.for([new Date(LATER), LATER, LATER / 1000, String(LATER), String(LATER / 1000), '2030-01-01T00:01:00Z'])(
    'may expire at %j',
    (expiresAt) => expect(readToken({ token: 't', expiresAt }, NOW).expiresAtMs).toBe(LATER),
  );

  test.for(['a.b', ' a.b\r\n', '\uFEFFa.b', 'Bearer a.b', Buffer.from('a.b\n')])('may have the token %j', (token) =>
    expect(readToken({ token, expiresAt: LATER }, NOW).token).toBe('a.b'),
  );

  test('may never expire, and have extensions', () => {
    const extensions = { logicalCluster: 'lkc-1', pool: undefined };
    expect(readToken({ token: 't', expiresAt: Infinity, extensions }, NOW)).toEqual({
      token: 't',
      expiresAtMs: Date.UTC(9999, 0),
      principal: 'keylane',
      extensions: ['logicalCluster', 'lkc-1'],
    });
  });

  test.for([
    ['canary', /must return \{ token, expiresAt \}, not a value of type string/],
    [undefined, /not undefined/],
    [{ value: 'canary', expiresAt: LATER }, /token of auth\(\) must be a string, not undefined/],
    [{ token: ' ', expiresAt: LATER }, /empty/],
    [{ token: 'canary\u0001x', expiresAt: LATER }, /printable/],
    [{ token: 'canary' }, /expiresAt.*must be a Date/],
    [{ token: 'canary', expiresAt: new Date(NaN) }, /must be a Date/],
    [{ token: 'canary', expiresAt: 3600 }, /has passed.*not a duration/],
    [{ token: 't', expiresAt: LATER, extensions: { 'canary-1': 'x' } }, /letters alone/],
    [{ token: 't', expiresAt: LATER, extensions: { auth: 'canary' } }, /not "auth"/],
    [{ token: 't', expiresAt: LATER, extensions: { pool: 7 } }, /extension pool/],
  ])('is refused as %j, without being quoted', ([given, message]) => {
    expect(() => readToken(given, NOW)).toThrow(message);
    expect(() => readToken(given, NOW)).not.toThrow(/canary/);
  });
});

describe('tokens', () => {
  beforeEach(() => {
    vi.useFakeTimers({ now: NOW });
    vi.spyOn(Math, 'random').mockReturnValue(1);
  });
  afterEach(() => void (vi.useRealTimers(), vi.restoreAllMocks()));

  async function started(auth) {
    const seen = { askedAt: [], given: [], failures: [] };
    const tokens = new Tokens(functionHook(() => auth(seen.askedAt.push(Date.now() - NOW))));
    tokens.follow(({ token }) => seen.given.push(token));
    await tokens.start({ failed: ({ detail }) => seen.failures.push(detail) });
    return { tokens, ...seen };
  }
  const lasting = (ms) => (n) => ({ token: `secret-${n}`, expiresAt: Date.now() + ms });

  test('are renewed at half of their life, reach a client that comes later, and stop with a close', async () => {
    const { tokens, askedAt, given } = await started(lasting(60_000));
    await vi.advanceTimersByTimeAsync(70_000);
    expect(askedAt).toEqual([0, 30_000, 60_000]);
    expect(given).toEqual(['secret-1', 'secret-2', 'secret-3']);
    const later = vi.fn();
    tokens.follow(later)();
    await vi.advanceTimersByTimeAsync(30_000);
    expect(later.mock.calls).toMatchObject([[{ token: 'secret-3' }]]);
    tokens.close();
    expect(vi.getTimerCount()).toBe(0);
  });

  test('that come from a cache are asked for ever more often as they near their end', async () => {
    const { askedAt } = await started(() => ({ token: 'same', expiresAt: NOW + 64_000 }));
    await vi.advanceTimersByTimeAsync(61_000);
    expect(askedAt).toEqual([0, 32_000, 48_000, 56_000, 60_000]);
  });

  test('are asked for with a backoff while the hook throws, and the status says how long the last is good', async () => {
    const { tokens, askedAt, failures } = await started((n) => {
      if (n === 1 || n > 9) return lasting(20_000)(n);
      throw new RangeError('refused secret-1, and Bearer abc, and eyJhbGciOiJub25lIn0.eyJzdWIiOiJhcHAifQ.');
    });
    await vi.advanceTimersByTimeAsync(12_000);
    expect(tokens.waits[0].sentence).toMatch(/^auth\(\) has failed 4 times \(RangeError\).*good for 8 s more/);
    expect(tokens.lacking).toBe(false);
    await vi.advanceTimersByTimeAsync(10_000);
    expect(tokens.lacking).toBe(true);
    await vi.advanceTimersByTimeAsync(25_000);
    expect(askedAt.slice(2).map((at, i) => at - askedAt[i + 1])).toEqual([250, 500, 1000, 2000, 4000, 8000, 1e4, 1e4]);
    expect([tokens.waits, tokens.lacking]).toEqual([[], false]);
    expect(failures[0]).toBe('RangeError: refused ***, and *** and ***');
  });

  test('are asked for again when their module hangs as it loads', async () => {
    const hook = { ...functionHook(() => lasting(1e6)(1)), load: () => new Promise(() => undefined) };
    const [tokens, failed, follower] = [new Tokens(hook), vi.fn(), vi.fn()];
    tokens.follow(follower);
    const starting = tokens.start({ failed });
    await vi.advanceTimersByTimeAsync(10_000);
    expect([await starting, tokens.lacking]).toEqual([true, true]);
    expect(failed.mock.calls).toMatchObject([[{ detail: 'its module has not loaded in 10 s' }]]);
    await vi.advanceTimersByTimeAsync(250);
    expect(follower.mock.calls).toMatchObject([[{ token: 'secret-1' }]]);
  });

  test.for([
    ['client_secret=wJal/K7MD/bPx&scope=a', 'client_secret=***&scope=a'],
    ['{"access_token": "2YotnFZ"}', '{"access_token": "***"}'],
    ['sent Basic YXBwOnMzY3IzdA==', 'sent ***'],
    ['curl -u app:s3cr3t failed', 'curl -u app:*** failed'],
    ['https://app:s3cr3t@idp/token', 'https://app:***@idp/token'],
    ['no token: https://idp:8443/token refused', 'no token: https://idp:8443/token refused'],
  ])('are blanked in %s', ([text, shown]) => expect(new Tokens(functionHook(vi.fn())).scrub(text)).toBe(shown));

  test('are asked for again when the hook hangs, with more patience each time', async () => {
    const { askedAt, failures, given } = await started((n) => (n < 3 ? new Promise(() => undefined) : lasting(1e6)(n)));
    await vi.advanceTimersByTimeAsync(40_000);
    expect(askedAt).toEqual([0, 10_250, 30_750]);
    expect(failures).toEqual(['no answer in 10 s', 'no answer in 20 s']);
    expect(given).toEqual(['secret-3']);
  });
});
