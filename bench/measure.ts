/** One run: one contender on one row, in a fresh process and a fresh group. */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../scripts/lib/ports.mjs';
import { checkHandled } from './checksum.js';
import { Contender } from './contender.js';
import { launchForeign } from './foreign.js';
import { programOf } from './install.js';
import { countOf, type Job, type Range } from './job.js';
import { sendPaced } from './live.js';
import type { NodeBuild } from './nodes.js';
import { pollIntervalP99Ms, scrape } from './poll-interval.js';
import { contentsOf } from './records.js';
import type { Figures } from './results.js';
import { isForeign, isPeer, READ_HEADER, recordsPerPartition, type ContenderName, type Row } from './rows.js';
import { percentile } from './statistics.js';
import type { TopicLayout, Topics } from './topics.js';
import { peakMiBOf, watchCpu, watchMainThread } from './usage.js';

/** Keylane's defaults, for the contenders that must match them. */
const DEFAULT_CONCURRENCY = 256;
const DEFAULT_THREADS = Math.min(4, availableParallelism());
/** Live traffic that is not timed, so that the timed records meet compiled code. */
const PRIMING = { perSecond: 5000, records: 2500 };
/** Code that runs once for each fetch is still being compiled after those, which matters when fetches are many. */
const PRIMING_SECONDS = 4;
const SETTLE_MS = 1000;

export interface Rig {
  topics: Topics;
  brokerPid: number | undefined;
  stepsPerMicro: number;
  /** The Keylane that runs. */
  checkout: string;
  otherCheckout: string | undefined;
  /** For Keylane and the limits. */
  node: NodeBuild;
  peersNode: NodeBuild;
  /** For Keylane alone. */
  nodeArgs: readonly string[];
  env: Record<string, string>;
  signal: AbortSignal;
}

export interface Entry {
  row: Row;
  contender: ContenderName;
  /** The client under the promise chain. */
  over?: ContenderName;
  scale: number;
}

interface Running {
  rig: Rig;
  row: Row;
  job: Job;
  child: Contender;
  httpPort: number;
}

export function rigFor(rig: Rig, contender: ContenderName): Rig {
  return contender === 'other' && rig.otherCheckout ? { ...rig, checkout: rig.otherCheckout } : rig;
}

/** Throws when the contender fails, or has not handled and committed what it was given. */
export async function measure(rig: Rig, entry: Entry): Promise<Figures> {
  const { row, contender, scale } = entry;
  const job = await jobOf(rig, entry);
  const httpPort = await freePort();
  rig.signal.throwIfAborted();
  const child = launch(rig, entry, job, httpPort);
  const interrupt = (): void => void child.end();
  rig.signal.addEventListener('abort', interrupt);
  try {
    const running = { rig, row, job, child, httpPort };
    const { load } = row;
    if (load.kind === 'stalled') return await stalled(running, load.seconds * Math.min(1, scale));
    let figures: Figures;
    if (load.kind === 'backlog') figures = await backlog(running, ['keylane', 'other', 'batch'].includes(contender));
    else if (load.kind === 'live') figures = await live(running, load.perSecond, load.seconds * scale);
    else figures = await idle(running, load.seconds * scale);
    const peakMiB = peakMiBOf(child.pid);
    await child.stop();

    const ends = load.kind === 'backlog' ? undefined : await rig.topics.ends(row.topic);
    const ranges = job.ranges.map(({ from, to }, partition) => ({ from, to: ends?.[partition] ?? to }));
    checkHandled(child.tallies, ranges, contentsOf(row.topic));
    if (contender !== 'bare' && contender !== 'drain') await checkCommitted(rig, job.group, row.topic, ranges);
    return { ...figures, peakMiB };
  } finally {
    rig.signal.removeEventListener('abort', interrupt);
    await child.end();
  }
}

async function jobOf({ topics, stepsPerMicro }: Rig, { row, contender, scale }: Entry): Promise<Job> {
  const { hotOneIn, valueBytes, typical } = row.topic;
  const topic = topics.nameOf(row.topic);
  const perPartition = hotOneIn ? Infinity : recordsPerPartition(row, contender, scale);
  const ranges = (await topics.ends(row.topic)).map((to) => ({ from: Math.max(0, to - perPartition), to }));
  const job: Job = {
    bootstrap: topics.bootstrap,
    topic,
    group: contender === 'bare' ? '' : await topics.groupAt(topic, ranges),
    ranges,
    valueBytes,
    header: typical ? READ_HEADER : undefined,
    work: row.work,
    stepsPerMicro,
    threads: row.threads ?? DEFAULT_THREADS,
    concurrency: row.concurrency ?? DEFAULT_CONCURRENCY,
    chained: contender === 'chain',
  };
  if (contender !== 'bare' || !hotOneIn) return job;
  return { ...job, threads: 1, concurrency: 1, ranges: [{ from: 0, to: Math.ceil(countOf(ranges) / hotOneIn) }] };
}

function launch(rig: Rig, { row, contender, over }: Entry, job: Job, httpPort: number): Contender {
  if (isForeign(contender)) return launchForeign(contender, job);
  const BENCH_JOB = JSON.stringify(job);
  const node = (isPeer(contender) ? rig.peersNode : rig.node).program;
  if (contender === 'embedded') {
    return new Contender([...rig.nodeArgs, programOf(contender)], { BENCH_JOB }, node);
  }
  if (!['keylane', 'other', 'batch', 'drain'].includes(contender)) {
    return new Contender([programOf(over ?? contender)], { BENCH_JOB }, node);
  }
  const env = {
    BENCH_JOB,
    KAFKA_BOOTSTRAP_SERVERS: job.bootstrap,
    KAFKA_GROUP_ID: job.group,
    KEYLANE_TOPICS: job.topic,
    KEYLANE_HANDLER: programOf(contender === 'batch' ? 'batch' : 'keylane'),
    KEYLANE_HTTP_ADDRESS: `127.0.0.1:${httpPort}`,
    ...(row.threads && { KEYLANE_WORKERS: String(row.threads) }),
    ...(row.concurrency && { KEYLANE_CONCURRENCY: String(row.concurrency) }),
    ...(row.bufferMiB && { KEYLANE_BUFFER_BYTES: `${row.bufferMiB}MiB` }),
    // It counts only for the stop, after the measuring.
    ...(row.load.kind === 'stalled' && { KEYLANE_DRAIN_TIMEOUT: '100ms' }),
    ...rig.env,
  };
  if (contender === 'drain') return new Contender([programOf('drain')], env, node);
  const { checkout } = rigFor(rig, contender);
  return new Contender([...rig.nodeArgs, join(checkout, 'dist/src/cli/main.js'), 'run'], env, node);
}

async function backlog({ rig, job, child }: Running, hasThreads: boolean): Promise<Figures> {
  const records = countOf(job.ranges);
  await child.started();
  const brokerShare = watchBroker(rig);
  const mainShare = hasThreads ? watchMainThread(child.pid) : undefined;
  await child.handled(records / 2);
  const half = { count: child.count, spanMs: child.spanMs };
  await child.handled(records);
  const share = mainShare?.();
  const warmMs = child.spanMs - half.spanMs;
  return {
    ...speedOf(child, records),
    warmRecordsPerSecond: warmMs > 0 ? (1000 * (records - half.count)) / warmMs : undefined,
    // By its share, because the harness sees the first and the last record later than the process does.
    mainThreadMicrosPerRecord: share === undefined ? undefined : (share * child.cpuMicros) / records,
    brokerCpuPercent: brokerShare(),
  };
}

export function speedOf({ spanMs, cpuMicros }: Contender, records: number): Figures {
  return {
    records,
    seconds: spanMs / 1000,
    recordsPerSecond: (1000 * records) / spanMs,
    cpuMicrosPerRecord: cpuMicros / records,
  };
}

async function live(running: Running, perSecond: number, seconds: number): Promise<Figures> {
  const { rig, row, child } = running;
  const primed = await prime(running, Math.max(PRIMING.records, perSecond * PRIMING_SECONDS));
  const records = Math.ceil(perSecond * seconds);
  const [cpu, brokerShare] = [watchCpu(child.pid), watchBroker(rig)];
  await sendPaced(rig.topics, row.topic, { perSecond, records, timed: true });
  await child.handled(primed + records);
  return {
    records,
    latencyP50Ms: percentile(child.latenciesMs, 50),
    latencyP99Ms: percentile(child.latenciesMs, 99),
    cpuPercent: cpu(),
    brokerCpuPercent: brokerShare(),
  };
}

async function idle(running: Running, seconds: number): Promise<Figures> {
  const { rig, child } = running;
  await prime(running);
  await sleep(SETTLE_MS);
  const [cpu, brokerShare] = [watchCpu(child.pid), watchBroker(rig)];
  await sleep(1000 * seconds);
  return { seconds, cpuPercent: cpu(), brokerCpuPercent: brokerShare() };
}

/** Resolves, with the number of records sent, when the contender has joined and has caught up with some traffic. */
async function prime({ rig, row, child }: Running, records = PRIMING.records): Promise<number> {
  const { partitions } = row.topic;
  await sendPaced(rig.topics, row.topic, { ...PRIMING, records: partitions, timed: false });
  await child.handled(partitions);
  await sendPaced(rig.topics, row.topic, { ...PRIMING, records, timed: false });
  await child.handled(partitions + records);
  return partitions + records;
}

async function stalled({ job, child, httpPort }: Running, seconds: number): Promise<Figures> {
  await child.started();
  const before = await scrape(httpPort);
  // Filling the buffer, and compiling what did that and what answered the scrape, is no part of standing still.
  await sleep(Math.max(SETTLE_MS, 1000 * seconds));
  const cpu = watchCpu(child.pid);
  await sleep(1000 * seconds);
  const cpuPercent = cpu();
  const after = await scrape(httpPort);
  const assigned = after.sum('keylane_assigned_partitions');
  if (assigned !== job.ranges.length) throw new Error(`it owns ${assigned} partitions of ${job.ranges.length}`);
  if (after.sum('keylane_records_total') > 0) throw new Error('it finished records whose handler never returned');
  return { seconds, pollIntervalP99Ms: pollIntervalP99Ms(before, after), cpuPercent, peakMiB: peakMiBOf(child.pid) };
}

export async function checkCommitted(
  rig: Rig,
  group: string,
  topic: TopicLayout,
  ranges: readonly Range[],
): Promise<void> {
  const committed = await rig.topics.committed(group, topic);
  const short = ranges.findIndex(({ to }, partition) => committed[partition] !== to);
  if (short >= 0) throw new Error(`it committed ${committed[short]} for partition ${short}, not ${ranges[short].to}`);
}

function watchBroker({ brokerPid }: Rig): () => number | undefined {
  const cpu = brokerPid === undefined ? undefined : watchCpu(brokerPid);
  return () => cpu && cpu() / availableParallelism();
}
