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
  /** Only an answer about a subject has these. */
  id: number | undefined;
  version: number | undefined;
  /** Whether its data contract has a rule that changes what is written. */
  transforms: boolean;
}

/** A schema as the registry takes it. */
export interface Posted {
  schema: string;
  schemaType?: string;
  references?: Reference[];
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
  posted?: Posted,
): Promise<Registered | undefined> {
  const outage = (what: string): Error => new RetryLaterError(`the schema registry at ${endpoint.origin} ${what}`);
  const signal = AbortSignal.timeout(timeoutMs);
  const headers = new Headers(common);
  if (posted) headers.set('content-type', 'application/vnd.schemaregistry.v1+json');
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
    const content = posted && { method: 'POST', body: JSON.stringify(posted) };
    // A redirect would carry the headers to another host.
    const response = await fetch(endpoint.base + path, { ...content, headers, signal, redirect: 'manual' });
    status = response.status;
    body = await jsonOf(response);
  } catch (error) {
    if (signal.aborted) throw outage(`did not answer in ${timeoutMs} ms: check that it is up, or raise timeout`);
    throw outage(`cannot be reached${codeOf(error)}: check that it is up, and the url`);
  }

  // The answer to a registration may be only the id.
  const registered = status === 200 && isObject(body) ? registeredOf({ ...body, ...posted }) : undefined;
  if (registered) return registered;
  if (status === 404 && isObject(body) && MISSING_CODES.includes(body.error_code)) return undefined;
  throw outage(`answered ${status}${(posted && adviceForPosted(status, path)) ?? adviceFor(status)}`);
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

function registeredOf(body: Record<string, unknown>): Registered | undefined {
  // The registry leaves out the type of an Avro schema.
  const type = body.schemaType ?? 'AVRO';
  const references = body.references ?? [];
  if (typeof body.schema !== 'string' || typeof type !== 'string') return undefined;
  if (!Array.isArray(references) || !references.every(isReference)) return undefined;
  const [id, version] = [body.id, body.version].map((each) => (Number.isInteger(each) ? Number(each) : undefined));
  const transforms = hasTransforms(body.ruleSet);
  return { type, text: body.schema, references, context: contextOf(body.subject), id, version, transforms };
}

function hasTransforms(ruleSet: unknown): boolean {
  const rules = isObject(ruleSet) ? [ruleSet.domainRules, ruleSet.encodingRules].flat() : [];
  return rules.some((rule) => isObject(rule) && rule.kind === 'TRANSFORM' && rule.mode !== 'READ' && !rule.disabled);
}

export function contextOf(subject: unknown): string | undefined {
  return /^:\.[^:]*:/.exec(String(subject))?.[0];
}

export function isReference(value: unknown): value is Reference {
  if (!isObject(value)) return false;
  return typeof value.name === 'string' && typeof value.subject === 'string' && Number.isInteger(value.version);
}

function codeOf(error: unknown): string {
  const code = isObject(error) && isObject(error.cause) ? error.cause.code : undefined;
  return typeof code === 'string' ? ` (${code})` : '';
}

function adviceForPosted(status: number, path: string): string | undefined {
  if (status === 409) return ": the schema is not compatible with the subject's earlier versions, so change it";
  if (status === 400 || status === 422) {
    return ': check that the schema is valid for its type, that its references exist, and that the subject is not read-only';
  }
  const mayNotWrite = (status === 401 || status === 403) && /^\/subjects\/[^/]+\/versions$/.test(path);
  return mayNotWrite ? ': check auth, and that it may register schemas' : undefined;
}

function adviceFor(status: number): string {
  if (status === 401 || status === 403) return ': check auth, and that it may read schemas';
  if (status === 429) return ': it limits requests, so wait or raise its quota';
  if (status >= 500) return ': check that it is healthy';
  if (status >= 300 && status < 400) return ': redirects are not followed, so set url to where it leads';
  return ", but not as a registry does: check the url's path, and any proxy on the way";
}
