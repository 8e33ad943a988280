/** What a replay will run, and where it keeps its progress. */
import { createHash } from 'node:crypto';
import type { ResolvedRoute, Routing } from '../config/routing.js';
import { SettingsError } from '../config/settings.js';
import { nameOf, type Commit } from '../core/common/index.js';
import { originOf, type Origin } from '../handler/dead-letter.js';
import { NO_OFFSET } from '../kafka/admin.js';
import { CommitStore } from '../kafka/control.js';
import { readLog } from '../kafka/log-reader.js';
import { passes as passesFilter } from '../protocol/header-filter.js';
import { isObject } from '../protocol/is-object.js';
import type { Slab } from '../protocol/slab.js';
import { matches, noTopic, stretchesOf, type Filter, type Stretch } from './dead-letters.js';
import { finishedBetween, progressOf, readGroup, refuseUnknown } from './group-state.js';
import { NewestVersions, type Standing } from './newest-versions.js';
import { ask, commitIfStopped, type GroupAccess } from './session.js';

const PREFIX = 'klr1:';

export interface ReplayRequest {
  filter: Filter;
  /** The filter as it was typed. `2h` is the same replay whenever it is typed again. */
  typed: Record<string, string | undefined>;
  from: string | undefined;
  restart: boolean;
  /** Takes dead letters for which the log no longer shows whether their key had a newer version. */
  unverified: boolean;
}

/** docs/maintaining/formats.md specifies it. */
interface Bookmark {
  /** Each has a group of its own, so a new one starts from the beginning. */
  round: number;
  /** It has begun, and not come to its end. */
  open?: boolean;
  /** The times that it last began with. */
  sinceMs?: number;
  untilMs?: number;
  /** Where its partition ended when it began. */
  end?: number;
  /** Below this offset, runs that came to their end have been through its partition. */
  done?: number;
}

/** One route's dead letters. */
export interface Pass {
  route: ResolvedRoute;
  topic: string;
  /** The group whose commits hold its progress. */
  group: string;
  stretches: Stretch[];
  /** Whether a record of the dead-letter topic is one to run. */
  takes(slab: Slab, at: number): boolean;
  records: number;
  /** Those that an earlier run of the same replay has been through. */
  earlier: number;
  /** Under `last`. */
  versions: NewestVersions | undefined;
  /** Those that `versions` leaves out, and the route's filter. */
  left: { superseded: number; unverified: number; filtered: number };
  begin(): Promise<void>;
  end(): Promise<void>;
}

/** `strays` are dead letters that match, but whose topic no route of this worker takes. */
export async function planReplay(
  session: GroupAccess,
  routing: Routing,
  request: ReplayRequest,
): Promise<{ passes: Pass[]; strays: number }> {
  const passes: Pass[] = [];
  const strays = new Map<string, number>();
  for (const [index, route] of routing.routes.entries()) {
    const topic = request.from ?? route.deadLetterTopic;
    if (topic === undefined) continue;
    const routeOf = (original: string): number | undefined =>
      routing.reads(original) ? routing.routeOf(original) : undefined;
    const parts = { route, index, topic, routeOf };
    const { pass, strays: found } = await planPass(session, request, parts, 'newest');
    passes.push(pass);
    strays.set(topic, found);
    if (!request.unverified || !pass.versions) continue;
    // An earlier run has gone past these, so they have progress of their own, and the others do not run again.
    const { pass: rest } = await planPass(session, request, parts, 'unverified');
    passes.push({ ...rest, left: { superseded: 0, unverified: 0, filtered: 0 } });
    pass.left.unverified = 0;
  }
  if (passes.length === 0) throw new SettingsError([noTopic(session.settings)]);
  return { passes, strays: [...strays.values()].reduce((a, b) => a + b) };
}

async function planPass(
  session: GroupAccess,
  { filter: asked, typed, restart }: ReplayRequest,
  parts: { route: ResolvedRoute; index: number; topic: string; routeOf: (topic: string) => number | undefined },
  runs: 'newest' | 'unverified',
): Promise<{ pass: Pass; strays: number }> {
  const { admin, group, signal } = session;
  const { route, index, topic, routeOf } = parts;
  // A worker that reads fewer topics passes over the others' dead letters, so its progress is its own.
  const identity = JSON.stringify([topic, route.name, session.settings.topics?.toSorted(), typed]);
  const hash = createHash('sha256').update(runs === 'newest' ? identity : identity + runs);
  const stem = `${group}.replay-${hash.digest('hex').slice(0, 10)}`;
  const right = `Read on the groups whose names begin with ${group}.replay, and on the topic ${topic}`;
  const store = new CommitStore(admin, stem);
  const marks = new Map(
    (await ask(right, () => store.read())).map(({ partition, text }) => [partition, readBookmark(text)]),
  );
  const stored = marks.get(0);
  // What was too new for the last one has been passed over, so a later --until cannot go on from it.
  const anew = stored !== undefined && (restart || (!stored.open && stored.untilMs !== asked.untilMs));
  const resumed = stored?.open === true && !anew;
  const { sinceMs, untilMs } = resumed ? stored : asked;
  const bookmark: Bookmark = { round: (stored?.round ?? 1) + Number(anew), sinceMs, untilMs };
  const filter = { ...asked, sinceMs, untilMs };
  const ownGroup = `${stem}-${bookmark.round}`;
  const commits = await ask(right, () => admin.commits(ownGroup));
  // What failed again before an interruption lies beyond the ends that it began with.
  const stretches = (await stretchesOf(session, topic, filter)).map((stretch) => {
    const until = resumed ? Math.min(stretch.until, marks.get(stretch.partition)?.end ?? 0) : stretch.until;
    const done = anew ? 0 : Math.min(marks.get(stretch.partition)?.done ?? 0, stretch.until);
    return { ...stretch, from: Math.min(stretch.from, until), until, done };
  });
  const commitOf = (stretch: Stretch): Commit | undefined => commits.find((each) => nameOf(each) === nameOf(stretch));

  /** The index of its route: undefined for none, and false for a record that does not match. */
  const routeFor = (origin: Origin, slab: Slab, at: number): number | undefined | false =>
    matches(filter, group, origin, slab, at) && routeOf(origin.topic);
  const isOfRoute = (origin: Origin, slab: Slab, at: number): boolean => routeFor(origin, slab, at) === index;
  const versions =
    route.batches && route.batchKeep === 'last'
      ? await NewestVersions.find(session, topic, route.filter, isOfRoute)
      : undefined;
  const standingOf = (origin: Origin, slab: Slab, at: number): Standing | 'filtered' =>
    passesFilter(route.filter, slab, at) ? (versions?.standingOf(origin, slab.key(at)) ?? 'newest') : 'filtered';
  const left = { newest: 0, superseded: 0, unverified: 0, filtered: 0 };
  let [records, earlier, strays] = [0, 0, 0];
  const groups = new Set<string>();
  for (const stretch of stretches) {
    const progress = progressOf(commitOf(stretch), 0);
    for await (const { slab, places } of readLog(admin, stretch, stretch.from, stretch.until)) {
      signal.throwIfAborted();
      for (const at of places) {
        const [origin, offset] = [originOf(slab, at), slab.offset(at)];
        if (!origin) continue;
        groups.add(origin.group);
        const found = routeFor(origin, slab, at);
        if (found === undefined) strays++;
        if (found !== index) continue;
        const standing = standingOf(origin, slab, at);
        const isPast = offset < stretch.done || finishedBetween(progress, offset, offset + 1) > 0;
        if (isPast) earlier += Number(standing === runs);
        else if (standing !== runs) left[standing]++;
        else {
          versions?.willRun(origin, slab.key(at));
          records++;
        }
      }
    }
    // Some of those may be a parked key's, and still to run.
    if (progress.parked.length > 0) records = Math.max(1, records);
  }
  // Whoever types a command may have mistyped its group. A consumer's is the one that it runs in.
  if (session.settings.spelling === 'variable' && groups.size > 0 && !groups.has(group))
    refuseUnknown(session, await readGroup(session, group), `. ${topic} has dead letters of ${[...groups][0]}`);

  const note = (open: boolean): Promise<void> => {
    const texts = stretches.map((stretch) => {
      const { partition, until: end } = stretch;
      const done = !open && (records > 0 || commitOf(stretch)) ? end : stretch.done;
      return { topic, partition, text: PREFIX + JSON.stringify({ ...bookmark, open, end, done }) };
    });
    return ask(right, () => store.write(texts));
  };
  const pass: Pass = {
    ...{ route, topic, group: ownGroup, records, earlier, versions, left },
    stretches: stretches.map((stretch) => ({ ...stretch, from: Math.max(stretch.from, stretch.done) })),
    takes: (slab, at) => {
      const origin = originOf(slab, at);
      return origin !== undefined && isOfRoute(origin, slab, at) && standingOf(origin, slab, at) === runs;
    },
    begin: async () => {
      if (records > 0) await note(true);
      if (anew) await clearOffsets(session, `${stem}-${bookmark.round - 1}`);
    },
    end: async () => {
      await note(false);
      await clearOffsets(session, ownGroup);
    },
  };
  return { pass, strays };
}

/** They would show a lag that grows with each new dead letter. To delete the group would need another right. */
async function clearOffsets(session: GroupAccess, group: string): Promise<void> {
  const commits = await ask(`Read on the group ${group}`, () => session.admin.commits(group));
  const cleared = commits.map((commit) => ({ ...commit, offset: NO_OFFSET, leaderEpoch: -1, metadata: 'ended' }));
  await commitIfStopped(session, group, cleared);
}

function readBookmark(text: string): Bookmark {
  const parsed: unknown = text.startsWith(PREFIX) && JSON.parse(text.slice(PREFIX.length));
  if (isObject(parsed) && typeof parsed.round === 'number') return parsed as unknown as Bookmark;
  throw new Error('the progress of this replay was written by a later release, so use that');
}
