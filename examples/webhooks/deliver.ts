import { defineHandler, PermanentError, RetryLaterError } from 'keylane';

const LONGEST_RETRY_AFTER_MS = 3_600_000;

/** Posts a record to its tenant's endpoint. */
export const deliver = defineHandler({
  // The addresses come from the service's own settings, so a record cannot choose where it is sent.
  setup: () => {
    const urls = JSON.parse(process.env.WEBHOOK_URLS || '{}') as Record<string, string>;
    return new Map(Object.entries(urls).map(([tenant, url]) => [tenant, new URL(url)]));
  },

  async handle(record, { state: urls, signal }) {
    const tenant = record.headerText('tenant');
    if (!tenant) throw new PermanentError('a webhook needs a tenant header');
    const url = urls.get(tenant);
    if (!url) throw new PermanentError(`the tenant ${tenant} has no endpoint: add it to WEBHOOK_URLS`);

    // A crash can send this twice. With the same id each time, the receiver can tell.
    const headers = { 'content-type': 'application/json', 'webhook-id': encodeURIComponent(record.id) };
    const request = { method: 'POST', headers, body: record.text(), redirect: 'manual', signal } as const;
    const response = await fetch(url, request).catch((cause: unknown) => {
      throw new RetryLaterError(`the endpoint of ${tenant} cannot be reached`, { cause });
    });
    await response.body?.cancel();
    if (response.ok) return;

    const { status } = response;
    const message = `the endpoint of ${tenant} answered ${status}`;
    if (status < 500 && status !== 408 && status !== 429) throw new PermanentError(message);
    throw new RetryLaterError(message, { delayMs: delayMsOf(response.headers.get('retry-after') ?? '') });
  },
});

/** Retry-After is a number of seconds or a date. Undefined leaves the wait to the route's backoff. */
function delayMsOf(retryAfter: string): number | undefined {
  const delayMs = /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now();
  return delayMs > 0 ? Math.min(delayMs, LONGEST_RETRY_AFTER_MS) : undefined;
}
