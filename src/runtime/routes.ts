import type { Page, Routes } from '../observe/http.js';
import type { Member } from './member.js';

export type Phase = 'starting' | 'running' | 'stopping' | 'failed';

function probe(problem: string | undefined): Page {
  return problem ? { status: 503, body: `${problem}\n` } : { body: 'ok\n' };
}

export function routesOf(member: Member, phase: () => Phase): Routes {
  return {
    '/metrics': async () => ({ type: member.metrics.contentType, body: await member.metrics.render() }),
    '/readyz': () => probe(phase() !== 'running' ? phase() : member.joined ? undefined : 'joining the group'),
    '/livez': () => probe(phase() === 'failed' ? 'failed' : undefined),
  };
}
