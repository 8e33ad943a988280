import { RetryLaterError } from '../handler/errors.js';
import { isObject } from '../protocol/is-object.js';
import type { Endpoint, Settings } from './options.js';

export interface Reference {
  name: string;
  subject: string;
  version: number;
}

/** A schema as the registry gives it. */
export interface Registered {
  type: string;
  text: string;
  references: Reference[];
  /** Such as `:.eu:`, if the answer's subject is in one. */
  context: string | undefined;
}

/** No such subject, version or schema. */
const MISSING_CODES: unknown[] = [40401, 40402, 40403];
const LARGEST_ANSWER_BYTES = 32 * 1024 * 1024;

/**
 * Asks one registry for one schema. It gives undefined only for a 404 with a registry's code, since a proxy or a
 * wrong path gives a 404 too. No message quotes an answer, which may echo the request's credentials.
 */
export async function request(
  endpoint: Endpoint,
  { headers: common, timeoutMs }: Settings,
  path: string,
): Promise<Registered | undefined> {
  const outage = (what: string): Error => new RetryLaterError(`the schema registry at ${endpoint.origin} ${what}`);
  const signal = AbortSignal.timeout(timeoutMs);
  const headers = new Headers(common);
  const { authorization } = endpoint;
  if (authorization) {
    headers.set(
      'authorization',
      typeof authorization === 'string' ? authorization : await renew(authorization, signal),
    );
  }

  let status: number;
  let body: unknown;
  try {
    // A redirect would carry the headers to another host.
    const response = await fetch(endpoint.base + path, { headers, signal, redirect: 'manual' });
    status = response.status;
    body = await jsonOf(response);
  } catch (error) {
    if (signal.aborted) throw outage(`did not answer in ${timeoutMs} ms: check that it is up, or raise timeout`);
    throw outage(`cannot be reached${codeOf(error)}: check that it is up, and the url`);
  }

  const registered = status === 200 ? registeredOf(body) : undefined;
  if (registered) return registered;
  if (status === 404 && isObject(body) && MISSING_CODES.includes(body.error_code)) return undefined;
  throw outage(`answered ${status}${adviceFor(status)}`);
}

function renew(authorization: () => Promise<string>, signal: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    // The function's own error is left out: an HTTP client's often holds the secret that it sent.
    const fail = (what: string) => () =>
      reject(new RetryLaterError(`the schema registry's auth.token function ${what}: check the token's source`));
    signal.addEventListener('abort', fail('did not return in time'));
    authorization().then(resolve, fail('threw, or gave no valid token'));
  });
}

/** Undefined for a body that is not JSON, or is larger than any schema. */
async function jsonOf(response: Response): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length;
    if (bytes > LARGEST_ANSWER_BYTES) return undefined;
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}

function registeredOf(body: unknown): Registered | undefined {
  if (!isObject(body)) return undefined;
  // The registry leaves out the type of an Avro schema.
  const type = body.schemaType ?? 'AVRO';
  const references = body.references ?? [];
  if (typeof body.schema !== 'string' || typeof type !== 'string') return undefined;
  return Array.isArray(references) && references.every(isReference)
    ? { type, text: body.schema, references, context: contextOf(body.subject) }
    : undefined;
}

export function contextOf(subject: unknown): string | undefined {
  return /^:\.[^:]*:/.exec(String(subject))?.[0];
}

function isReference(value: unknown): value is Reference {
  if (!isObject(value)) return false;
  return typeof value.name === 'string' && typeof value.subject === 'string' && Number.isInteger(value.version);
}

function codeOf(error: unknown): string {
  const code = isObject(error) && isObject(error.cause) ? error.cause.code : undefined;
  return typeof code === 'string' ? ` (${code})` : '';
}

function adviceFor(status: number): string {
  if (status === 401 || status === 403) return ': check auth, and that it may read schemas';
  if (status === 429) return ': it limits requests, so wait or raise its quota';
  if (status >= 500) return ': check that it is healthy';
  if (status >= 300 && status < 400) return ': redirects are not followed, so set url to where it leads';
  return ", but not as a registry does: check the url's path, and any proxy on the way";
}
