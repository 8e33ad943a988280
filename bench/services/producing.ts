/** Sends that are awaited, and a handler that forwards each record. */
import { randomUUID } from 'node:crypto';
import { until } from '../../src/harness/until.js';
import { Contender } from '../contender.js';
import { programOf } from '../install.js';
import type { SendJob } from '../job.js';
import type { Rig } from '../measure.js';
import type { Figures } from '../results.js';
import type { ContenderName } from '../rows.js';
import type { TopicLayout } from '../topics.js';
import { peakMiBOf } from '../usage.js';
import { Group } from './group.js';
import { FORWARD, SEND } from './scenarios.js';

/** `use` returns how many records it has had acknowledged, which must be what its new topic then holds. */
async function intoNewTopic(
  { topics }: Rig,
  job: Omit<SendJob, 'bootstrap' | 'topic'>,
  use: (job: SendJob) => Promise<[written: number, Figures]>,
): Promise<Figures> {
  const layout = { name: `sent-${randomUUID().slice(0, 8)}`, partitions: SEND.partitions };
  await topics.create(layout);
  const [written, figures] = await use({ ...job, bootstrap: topics.bootstrap, topic: topics.nameOf(layout) });
  const held = (await topics.ends(layout)).reduce((a, b) => a + b);
  if (held !== written) throw new Error(`it wrote ${written} records, and the topic has ${held}`);
  return figures;
}

function paceOf({ count, spanMs, cpuMicros }: Contender): Figures {
  return { recordsPerSecond: (1000 * count) / spanMs, cpuMicrosPerRecord: cpuMicros / count, records: count };
}

export function measureSends(rig: Rig, contender: ContenderName, inFlight: number, scale: number): Promise<Figures> {
  const times = { warmUpMs: SEND.warmUpMs * scale, measuredMs: SEND.measuredMs * scale };
  return intoNewTopic(rig, { inFlight, ...times }, async (job) => {
    const { program } = contender === 'keylane' ? rig.node : rig.peersNode;
    const env = { BENCH_JOB: JSON.stringify(job), BENCH_CHECKOUT: rig.checkout };
    const sender = new Contender([programOf(`${contender}-sender`)], env, program);
    try {
      await sender.handled(1);
      await until('the sender to end', () => sender.status !== undefined);
    } finally {
      await sender.end();
    }
    return [sender.tallies[0].checksum, paceOf(sender)];
  });
}

export function measureForwarding(rig: Rig, backlog: TopicLayout): Promise<Figures> {
  return intoNewTopic(rig, { inFlight: FORWARD.slots, warmUpMs: 0, measuredMs: 0 }, (job) =>
    Group.during(rig, backlog, async (group) => {
      const member = group.startKeylane('forward', { KEYLANE_CONCURRENCY: String(job.inFlight) }, job);
      const records = group.ranges.reduce((sum, { to }) => sum + to, 0);
      await member.handled(records);
      const figures = { ...paceOf(member), peakMiB: peakMiBOf(member.pid) };
      await member.stop();
      return [records, figures];
    }),
  );
}
