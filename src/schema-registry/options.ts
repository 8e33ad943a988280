import { inspect } from 'node:util';
import ms from 'ms';
import { isStandardSchema, type StandardSchema } from '../handler/standard-schema.js';
import { isObject } from '../protocol/is-object.js';

interface RegistryOptions {
  /** Such as `https://registry.example.com`. Several, in an array or with commas between, are tried in turn. */
  url: string | readonly string[];
  /** A `token` function is called for each request, so it can renew the token. */
  auth?: { username: string; password: string } | { token: string | (() => string | Promise<string>) };
  /** Sent with each request. */
  headers?: Readonly<Record<string, string>>;
  /** For one request to one URL, such as `10s`. By default `5s`. */
  timeout?: string;
}

export interface DecoderOptions<Value = unknown> extends RegistryOptions {
  /**
   * A Standard Schema, such as zod's, checks each decoded value, and gives the result. Keys and tombstones pass as they are.
   * With `false`, JSON is not checked against the registry's schema.
   */
  validate?: boolean | StandardSchema<Value>;
}

export interface EncoderOptions extends RegistryOptions {
  /** With `false`, JSON is not checked against its schema. */
  validate?: boolean;
}

export interface Endpoint {
  /** With no credentials and no trailing slash. */
  base: string;
  /** All of the URL that a message may show. */
  origin: string;
  authorization: string | (() => Promise<string>) | undefined;
}

export interface Settings {
  endpoints: Endpoint[];
  headers: Headers;
  timeoutMs: number;
  validate: boolean;
  standardSchema: StandardSchema | undefined;
}

const OPTIONS = ['url', 'auth', 'headers', 'timeout', 'validate'];
const LONGEST_TIMEOUT_MS = 3_600_000;

/** `url`, `auth` and `headers` may hold a secret, so no message here quotes them. */
export function settingsOf(options: DecoderOptions, caller: 'createDecoder' | 'createEncoder'): Settings {
  if (!isObject(options)) throw new TypeError(`${caller}() needs options: pass { url: 'http://localhost:8081' }`);
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not an option of ${caller}(): it takes ${OPTIONS.join(', ')}`);
  const authorization = authorizationOf(options.auth);
  const endpoints = urlsOf(options.url).map((url) => endpointOf(url, authorization));
  const headers = headersOf(options.headers);
  if (headers.has('authorization') && endpoints.some((endpoint) => endpoint.authorization)) {
    throw new TypeError('headers: Authorization is also set by auth or by the url: give the credentials once');
  }
  const { validate = true } = options;
  const standardSchema = caller === 'createDecoder' && isStandardSchema(validate) ? validate : undefined;
  if (typeof validate !== 'boolean' && !standardSchema) {
    const other = caller === 'createDecoder' ? ', or a Standard Schema' : '';
    throw new TypeError(`validate: ${inspect(validate, { depth: -1 })} is not true or false${other}`);
  }
  return { endpoints, headers, timeoutMs: timeoutMsOf(options.timeout), validate: validate !== false, standardSchema };
}

function urlsOf(given: unknown): URL[] {
  // A password may hold a comma, so only one that begins another URL divides the list.
  const texts: unknown = typeof given === 'string' ? given.split(/,(?=\s*https?:\/\/)/i) : given;
  if (!Array.isArray(texts) || texts.length === 0) {
    throw new TypeError("url is missing: pass the registry's, such as 'http://localhost:8081'");
  }
  return texts.map((text: unknown) => {
    const url = typeof text === 'string' && URL.canParse(text) ? new URL(text) : undefined;
    if (url && /^https?:$/.test(url.protocol) && !url.search && !url.hash && !url.pathname.includes('@')) return url;
    throw new TypeError(
      "url must be an http or https URL with no query, such as 'http://localhost:8081': percent-encode a password in it",
    );
  });
}

function endpointOf(url: URL, authorization: Endpoint['authorization']): Endpoint {
  const place = { base: url.origin + url.pathname.replace(/\/+$/, ''), origin: url.origin };
  if (!url.username && !url.password) return { ...place, authorization };
  if (authorization) throw new TypeError('auth: the url holds credentials too: give them once');
  try {
    return { ...place, authorization: basic(decodeURIComponent(url.username), decodeURIComponent(url.password)) };
  } catch {
    throw new TypeError('url: its credentials are not percent-encoded: write % as %25, or pass them in auth');
  }
}

function authorizationOf(auth: unknown): Endpoint['authorization'] {
  if (auth === undefined) return undefined;
  if (isObject(auth)) {
    const { username, password, token } = auth;
    const names = Object.keys(auth).sort().join();
    if (names === 'token') {
      return typeof token === 'function' ? async () => bearer(await (token as () => unknown)()) : bearer(token);
    }
    if (names === 'password,username' && typeof username === 'string' && typeof password === 'string') {
      return basic(username, password);
    }
  }
  throw new TypeError('auth must be { username, password }, both strings, or { token }');
}

function basic(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

function bearer(token: unknown): string {
  // A token that was read from a file ends in a newline.
  if (typeof token === 'string' && /^[!-~]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new TypeError('auth: the token must be ASCII text with no spaces, or a function that returns such text');
}

function headersOf(given: unknown = {}): Headers {
  if (!isObject(given) || Symbol.iterator in given) throw new TypeError('headers must be a plain object of strings');
  const headers = new Headers({ accept: 'application/vnd.schemaregistry.v1+json, application/json' });
  for (const [name, value] of Object.entries(given)) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) throw new TypeError('headers: one of the names is not valid in HTTP');
    if (typeof value !== 'string' || !/^[\t -~]*$/.test(value.trim())) {
      throw new TypeError(`headers: the value of ${name} must be one line of ASCII text`);
    }
    headers.set(name, value.trim());
  }
  return headers;
}

function timeoutMsOf(timeout: unknown = '5s'): number {
  const text = typeof timeout === 'string' ? timeout.trim().toLowerCase() : '';
  const timeoutMs = /[a-z]$/.test(text) ? ms(text as ms.StringValue) : undefined;
  if (timeoutMs !== undefined && timeoutMs > 0 && timeoutMs <= LONGEST_TIMEOUT_MS) return Math.ceil(timeoutMs);
  throw new TypeError(
    `timeout: ${inspect(timeout)} is not a duration with a unit, up to an hour: write '5s' or '500ms'`,
  );
}
