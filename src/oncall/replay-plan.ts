/** What a replay will run, and where it keeps its progress. */
import { createHash } from 'node:crypto';
import type { ResolvedRoute, Routing } from '../config/routing.js';
import { SettingsError } from '../config/settings.js';
import { nameOf } from '../core/common/index.js';
import { originOf } from '../handler/dead-letter.js';
import { Noticeboard } from '../kafka/control.js';
import { readLog } from '../kafka/log-reader.js';
import { isObject } from '../protocol/is-object.js';
import type { Slab } from '../protocol/slab.js';
import { matches, NO_TOPIC, stretchesOf, type Filter, type Stretch } from './dead-letters.js';
import { finishedBetween, progressOf } from './group-state.js';
import { ask, type Session } from './session.js';

const PREFIX = 'klr1:';

export interface ReplayRequest {
  filter: Filter;
  /** The filter as it was typed. `2h` is the same replay whenever it is typed again. */
  typed: Record<string, string | undefined>;
  from: string | undefined;
  restart: boolean;
}

/** docs/formats.md specifies it. */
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
  noteOpen(open: boolean): Promise<void>;
}

/** `strays` are dead letters that match, but whose topic no route of this worker takes. */
export async function planReplay(
  session: Session,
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
    const { pass, strays: found } = await planPass(session, request, { route, index, topic, routeOf });
    passes.push(pass);
    strays.set(topic, found);
  }
  if (passes.length === 0) throw new SettingsError([NO_TOPIC]);
  return { passes, strays: [...strays.values()].reduce((a, b) => a + b) };
}

async function planPass(
  session: Session,
  { filter: asked, typed, restart }: ReplayRequest,
  parts: { route: ResolvedRoute; index: number; topic: string; routeOf: (topic: string) => number | undefined },
): Promise<{ pass: Pass; strays: number }> {
  const { admin, group, signal } = session;
  const { route, index, topic, routeOf } = parts;
  // A worker that reads fewer topics passes over the others' dead letters, so its progress is its own.
  const identity = JSON.stringify([topic, route.name, session.settings.variables.KEYLANE_TOPICS?.toSorted(), typed]);
  const stem = `${group}.replay-${createHash('sha256').update(identity).digest('hex').slice(0, 10)}`;
  const right = `Read on the groups whose names begin with ${group}.replay, and on the topic ${topic}`;
  const board = new Noticeboard(admin, stem);
  const marks = new Map(
    (await ask(right, () => board.read())).map(({ partition, text }) => [partition, readBookmark(text)]),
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
    return { ...stretch, from: Math.min(stretch.from, until), until };
  });

  /** The index of its route: undefined for none, and false for a record that does not match. */
  const routeFor = (slab: Slab, at: number): number | undefined | false => {
    const origin = originOf(slab, at);
    return origin !== undefined && matches(filter, group, origin, slab, at) && routeOf(origin.topic);
  };
  let [records, earlier, strays] = [0, 0, 0];
  for (const stretch of stretches) {
    const progress = progressOf(
      commits.find((commit) => nameOf(commit) === nameOf(stretch)),
      0,
    );
    for await (const { slab, places } of readLog(admin, stretch, stretch.from, stretch.until)) {
      signal.throwIfAborted();
      for (const at of places) {
        const found = routeFor(slab, at);
        if (found === undefined) strays++;
        if (found !== index) continue;
        if (finishedBetween(progress, slab.offset(at), slab.offset(at) + 1) > 0) earlier++;
        else records++;
      }
    }
    // Some of those may be a parked key's, and still to run.
    if (progress.parked.length > 0) records = Math.max(1, records);
  }
  const noteOpen = (open: boolean): Promise<void> => {
    const textOf = (end: number): string => PREFIX + JSON.stringify({ ...bookmark, open, end });
    const texts = stretches.map(({ partition, until }) => ({ topic, partition, text: textOf(until) }));
    return ask(right, () => board.write(texts));
  };
  const takes = (slab: Slab, at: number): boolean => routeFor(slab, at) === index;
  return { pass: { route, topic, group: ownGroup, stretches, takes, records, earlier, noteOpen }, strays };
}

function readBookmark(text: string): Bookmark {
  const parsed: unknown = text.startsWith(PREFIX) && JSON.parse(text.slice(PREFIX.length));
  if (isObject(parsed) && typeof parsed.round === 'number') return parsed as unknown as Bookmark;
  throw new Error('the progress of this replay was written by a later release, so use that');
}
