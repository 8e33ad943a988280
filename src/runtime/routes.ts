import type { Phase } from '../observe/lag-reason.js';
import type { Page, Routes } from '../observe/http.js';
import { statusPage } from '../observe/page.js';
import type { Member } from './member.js';

export type { Phase };

function probe(problem: string | undefined): Page {
  return problem ? { status: 503, body: `${problem}\n` } : { body: 'ok\n' };
}

function whyNotReady({ joined, pool }: Member): string | undefined {
  return joined ? pool.waits.map(({ sentence }) => sentence).join('\n') : 'joining the group';
}

export function routesOf(member: Member, phase: () => Phase): Routes {
  let page: Page | undefined;
  return {
    '/': () => (page ??= statusPage()),
    '/status': () => {
      const status = member.monitor.status(phase(), phase() === 'running' && member.hasEpoch);
      return { type: 'application/json', body: `${JSON.stringify(status)}\n` };
    },
    '/metrics': async () => ({ type: member.metrics.contentType, body: await member.metrics.render() }),
    '/readyz': () => probe(phase() === 'running' ? whyNotReady(member) : phase()),
    '/livez': () => probe(phase() === 'failed' ? 'failed' : undefined),
  };
}
