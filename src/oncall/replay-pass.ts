/** Runs one route's dead letters through a member of its own. So threads, order, limits and commits are the usual ones. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Findings } from '../config/findings.js';
import type { Routing } from '../config/routing.js';
import type { Settings } from '../config/settings.js';
import { reconcileTimeouts } from '../config/timeouts.js';
import { nameOf } from '../core/common/index.js';
import { unpack } from '../kafka/log-reader.js';
import type { RecordFilter } from '../kafka/second-reader.js';
import type { Host, Replay } from '../runtime/host.js';
import { Member, type Ending } from '../runtime/member.js';
import type { Pass } from './replay-plan.js';
import { ask, type GroupAccess } from './session.js';

const LOOK_MS = 200;
const COMMIT_MS = 200;
const OF_THE_GROUP = ['group.protocol', 'group.remote.assignor', 'partition.assignment.strategy', 'auto.offset.reset'];
/** Somebody is waiting, and a record that fails for longer is not lost: it gets a new dead letter. */
const MOST_ATTEMPTS = 3;
const LONGEST_FAILING_MS = 10_000;

export interface PassListener extends Pick<Replay, 'failedAgain'> {
  /** How many of the pass's records have been run to their end, and why the rest wait. */
  progress(succeeded: number, member: Member): void;
}

/** Gives a pass's member its log, and its place to run the handler. */
export type PassHost = (settings: Settings) => Host;

/** Resolves to how many records succeeded, when all have ended or the session is interrupted. */
export async function runPass(
  session: GroupAccess,
  pass: Pass,
  hostOf: PassHost,
  listener: PassListener,
): Promise<number> {
  const { admin, signal } = session;
  const settings = settingsOf(session.settings, pass);
  const replay: Replay = {
    group: session.group,
    reroute: (routing) => reroute(routing, pass),
    filter: filterOf(pass),
    failedAgain: (record, failure) => listener.failedAgain(record, failure),
  };
  let stopped: (ending: Ending) => void;
  const ended = new Promise<Ending>((resolve) => (stopped = resolve));
  const host = { ...hostOf(settings), replay };
  const member = await Member.create(settings, host, { stopping: () => undefined, stopped: (how) => stopped(how) });
  const succeeded = (): number =>
    [...member.stats.values()].reduce((sum, each) => sum + each.processed + each.duplicate, 0);
  const isOver = async (): Promise<boolean> => {
    const commits = await ask(`Read on the group ${pass.group}`, () => admin.commits(pass.group));
    const offsets = new Map(commits.map((commit) => [nameOf(commit), commit.offset]));
    return pass.stretches.every((each) => each.from >= each.until || (offsets.get(nameOf(each)) ?? 0) >= each.until);
  };
  // At once, though a question to Kafka may be open for long.
  const stop = (): void => member.stop();
  signal.addEventListener('abort', stop);
  try {
    if (!signal.aborted) void member.start();
    while (!member.ending && !signal.aborted && !(await isOver())) {
      listener.progress(succeeded(), member);
      await sleep(LOOK_MS);
    }
  } finally {
    signal.removeEventListener('abort', stop);
    stop();
    // A service lives on, so nothing may stay open. That can take until the session ends.
    if (!(await ended).closed) member.close().catch(() => undefined);
  }
  const { clean } = await ended;
  if (member.fault) throw new Error(member.reason);
  if (!clean) session.out.note('The last commit failed, so the next run repeats what finished since the one before.');
  return succeeded();
}

function settingsOf(settings: Settings, { group }: Pass): Settings {
  const kept = Object.entries(settings.kafka).filter(([name]) => !OF_THE_GROUP.includes(name));
  // So a run takes over from one that was killed without waiting for its session, which KIP-848 would not allow.
  const kafka = { ...Object.fromEntries(kept), 'group.id': group, 'group.instance.id': 'replay' };
  const timeouts = reconcileTimeouts(settings, false, kafka, new Findings(settings.spelling));
  const changes = {
    protocol: 'cooperative',
    offsetReset: 'earliest',
    commitInterval: COMMIT_MS,
    control: false,
  } as const;
  return { ...settings, ...changes, kafka, timeouts };
}

function reroute({ routes }: Routing, { route: { name }, topic }: Pass): Routing {
  const route = routes.find((each) => each.name === name);
  if (!route) throw new Error(`the handler no longer has the route ${name}`);
  const changes = {
    deadLetterTopic: route.deadLetterTopic ?? topic,
    maxAttempts: Math.min(route.maxAttempts, MOST_ATTEMPTS),
    giveUpAfter: Math.min(route.giveUpAfter ?? Infinity, LONGEST_FAILING_MS),
    // That every one of them fails is no surprise here.
    outageDetection: false,
    ordering: route.ordering === 'none' ? 'key' : route.ordering,
    batchKeep: 'all',
    // Its records have had their delay, and the plan has applied the filter.
    delay: undefined,
    filter: undefined,
    sharedLimit: undefined,
  } as const;
  const routeOf = (each: string): number | undefined => (each === topic ? 0 : undefined);
  return {
    routes: [{ ...route, ...changes }],
    topics: [topic],
    routeOf,
    reads: (each) => each === topic,
    warnings: [],
  };
}

/** To the core, the records that it leaves out are like transaction markers, and the log ends where the stretch does. */
function filterOf(pass: Pass): RecordFilter {
  const stretches = new Map(pass.stretches.map((stretch) => [stretch.partition, stretch]));
  return ({ partition }, dequeued, columns, store) => {
    const { count, position } = dequeued;
    const { from = 0, until = 0 } = stretches.get(partition) ?? {};
    const dropped: number[] = [];
    const { slab, places = [] } = count > 0 ? unpack(store, columns.ids.subarray(0, count)) : {};
    places.forEach((at, i) => {
      if (!slab || slab.offset(at) < from || slab.offset(at) >= until || !pass.takes(slab, at))
        return void dropped.push(columns.ids[i]);
      for (const column of Object.values(columns) as Float64Array[]) column[i - dropped.length] = column[i];
    });
    store.release(Int32Array.from(dropped));
    const reached = position && { ...position, offset: Math.min(position.offset, until) };
    return { ...dequeued, count: count - dropped.length, position: reached, logEnd: undefined };
  };
}
