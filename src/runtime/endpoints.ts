import type { Page, Routes } from '../observe/http.js';
import { statusPage } from '../observe/page.js';
import type { Member } from './member.js';

function probe(problem: string): Page {
  return problem ? { status: 503, body: `${problem}\n` } : { body: 'ok\n' };
}

/** What a member answers over HTTP. */
export function endpointsOf(member: Member): Routes {
  let page: Page | undefined;
  return {
    '/': () => (page ??= statusPage()),
    '/status': () => ({ type: 'application/json', body: `${JSON.stringify(member.status())}\n` }),
    '/metrics': async () => ({ type: member.registry.contentType, body: await member.registry.metrics() }),
    '/readyz': () => probe(member.whyNotReady()),
    '/livez': () => probe(member.phase === 'failed' ? 'failed' : ''),
  };
}
