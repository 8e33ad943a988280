/** A service's own requests, while a backlog runs on its thread. */
import { freePort } from '../../scripts/lib/ports.mjs';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { percentile } from '../statistics.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { HTTP } from './scenarios.js';

const SETTLE_SECONDS = 2;
const TIMEOUT_MS = 10_000;

export function measureHttp(rig: Rig, backlog: TopicLayout, scale: number): Promise<Figures> {
  return Group.during(rig, backlog, async (group) => {
    const port = await freePort();
    const member = group.startProgram('serving', {
      bootstrap: rig.topics.bootstrap,
      group: group.id,
      topic: group.topic,
      port,
      waitMs: HTTP.waitMs,
      steps: Math.round(HTTP.computeMicros * rig.stepsPerMicro),
    });
    await member.started();
    await probe(group, port, SETTLE_SECONDS);
    const before = { count: member.count, spanMs: member.spanMs };
    const latenciesMs = await probe(group, port, HTTP.seconds * scale);
    const records = member.count - before.count;
    if (records === 0) throw new Error('it finished no record while it was probed');
    const recordsPerSecond = (1000 * records) / (member.spanMs - before.spanMs);
    const peakMiB = peakMiBOf(member.pid);
    await member.stop();
    await group.checkBacklog();
    const [latencyP50Ms, latencyP99Ms] = [50, 99].map((percent) => percentile(latenciesMs, percent));
    return { latencyP50Ms, latencyP99Ms, recordsPerSecond, peakMiB, records };
  });
}

/** No request waits for the one before, or a blocked server would be asked less often. */
async function probe(group: Group, port: number, seconds: number): Promise<number[]> {
  const request = async (): Promise<number> => {
    const startMs = performance.now();
    await (await fetch(`http://127.0.0.1:${port}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })).text();
    return performance.now() - startMs;
  };
  const requests: Promise<number>[] = [];
  for (let i = 0; i < HTTP.perSecond * seconds; i++) {
    requests.push(request().catch(() => NaN));
    await group.wait(1 / HTTP.perSecond);
  }
  const latenciesMs = await Promise.all(requests);
  if (latenciesMs.some(Number.isNaN)) throw new Error(`a request failed, or took over ${TIMEOUT_MS / 1000} s`);
  return latenciesMs;
}
