/** Under `batchKeep: 'last'` a record is a version of its key, and a replay must not put an old one over a newer. */
import { setTimeout as sleep } from 'node:timers/promises';
import { nameOf, type Commit } from '../core/common/index.js';
import type { Progress } from '../core/group/index.js';
import { originOf, type Origin } from '../handler/dead-letter.js';
import { CODES } from '../kafka/addon.js';
import { KafkaError } from '../kafka/errors.js';
import { readLog } from '../kafka/log-reader.js';
import { passes, type HeaderFilter } from '../protocol/header-filter.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { Slab } from '../protocol/slab.js';
import { stretchesOf } from './dead-letters.js';
import { finishedBetween, progressOf, readGroup } from './group-state.js';
import { readPauses } from './group.js';
import { placeName, type Place } from './places.js';
import { ask, logOffsets, type GroupAccess } from './session.js';

/** A running group may have finished what its commit does not show yet. */
const COMMIT_PATIENCE_MS = 5000;
const LOOK_MS = 200;

/** `unverified`: Kafka has deleted records that came after it, or may have. */
export type Standing = 'newest' | 'superseded' | 'unverified';

/** A key's newest dead letter. */
interface Newest {
  offset: number;
  /** The replay's filters take it. */
  wanted: boolean;
  standing: Standing;
  /** The offset of an older version that the group has yet to run. */
  pending?: number;
  runs?: boolean;
}

/** A partition that dead letters came from. */
interface Source extends TopicPartition {
  keys: Map<string, Newest>;
  /** A record that it drops is no version. */
  filter: HeaderFilter | undefined;
  /** How far it has been read. Undefined if it was not. */
  end?: number;
}

const textOf = (key: Buffer): string => key.toString('latin1');

/** Knows, from the dead-letter topic and the logs that its records came from, which of them is the last of its key. */
export class NewestVersions {
  readonly #session: GroupAccess;
  readonly #filter: HeaderFilter | undefined;
  readonly #sources = new Map<string, Source>();

  private constructor(session: GroupAccess, filter: HeaderFilter | undefined) {
    this.#filter = filter;
    this.#session = session;
  }

  static async find(
    session: GroupAccess,
    deadLetterTopic: string,
    filter: HeaderFilter | undefined,
    isWanted: (origin: Origin, slab: Slab, at: number) => boolean,
  ): Promise<NewestVersions> {
    const versions = new NewestVersions(session, filter);
    // All of them, whatever the filters: another replay may have run a newer one.
    for (const stretch of await stretchesOf(session, deadLetterTopic, {})) {
      for await (const { slab, places } of readLog(session.admin, stretch, stretch.from, stretch.until)) {
        session.signal.throwIfAborted();
        for (const at of places) {
          const [origin, key] = [originOf(slab, at), slab.key(at)];
          if (key && origin?.group === session.group && passes(filter, slab, at))
            versions.#add(origin, key, isWanted(origin, slab, at));
        }
      }
    }
    const { commits } = await readGroup(session, session.group);
    for (const [name, source] of versions.#sources) await versions.#compare(source, commits.get(name));
    await versions.#settlePending();
    return versions;
  }

  standingOf(origin: Origin, key: Buffer | null): Standing {
    if (!key) return 'newest';
    const newest = this.#newestOf(origin, key);
    return newest?.offset === origin.offset ? newest.standing : 'superseded';
  }

  /** It throws if the group would put an older version over this one afterwards. */
  willRun(origin: Origin, key: Buffer | null): void {
    const newest = key && this.#newestOf(origin, key);
    if (!newest) return;
    newest.runs = true;
    if (newest.pending === undefined) return;
    throw new Error(
      `nothing was run: the group has yet to run ${placeName({ ...origin, offset: newest.pending })}, which would overwrite the newer ${placeName(origin)}. Let a worker finish it, and replay then`,
    );
  }

  /** The versions of replayed keys that have been written since the logs were read, and that the group may have run. */
  async arrivedSince(): Promise<Place[]> {
    const session = this.#session;
    const arrived: Place[] = [];
    for (const source of this.#sources.values()) {
      if (source.end === undefined) continue;
      const { topic, partition, keys } = source;
      const [end] = await logOffsets(session, [source], 'end');
      const last = new Map<string, Place>();
      await eachKey(session, source, source.end, end, (key, offset) => {
        if (keys.get(key)?.runs) last.set(key, { topic, partition, offset });
      });
      for (const place of last.values()) arrived.push(place);
    }
    if (arrived.length === 0) return [];
    const [{ members, commits }, pauses] = await Promise.all([readGroup(session, session.group), readPauses(session)]);
    return arrived.filter(
      (place) =>
        (members.length > 0 && !pauses?.isPaused(place)) ||
        finishedBetween(progressOf(commits.get(nameOf(place)), 0), place.offset, place.offset + 1) > 0,
    );
  }

  #newestOf(origin: Origin, key: Buffer): Newest | undefined {
    return this.#sources.get(nameOf(origin))?.keys.get(textOf(key));
  }

  #add({ topic, partition, offset }: Origin, key: Buffer, wanted: boolean): void {
    const name = nameOf({ topic, partition });
    const source: Source = this.#sources.get(name) ?? { topic, partition, keys: new Map(), filter: this.#filter };
    this.#sources.set(name, source);
    const known = source.keys.get(textOf(key));
    if (known?.offset === offset) known.wanted ||= wanted;
    else if (!known || known.offset < offset) source.keys.set(textOf(key), { offset, wanted, standing: 'newest' });
  }

  async #compare(source: Source, commit: Commit | undefined): Promise<void> {
    const session = this.#session;
    const wanted = [...source.keys.values()].filter((each) => each.wanted);
    if (wanted.length === 0 || !(await exists(session, source))) return;
    const [[start], [end]] = await Promise.all([
      logOffsets(session, [source], 'start'),
      logOffsets(session, [source], 'end'),
    ]);
    // One beyond the end is of a log that has been recreated since, so all that is there now is newer.
    const newerFrom = ({ offset }: Newest): number => (offset < end ? offset + 1 : 0);
    // Until its own record is found: if compaction has removed that, it may have removed a newer tombstone too.
    for (const newest of wanted) if (newerFrom(newest) !== start && newest.offset < end) newest.standing = 'unverified';
    const progress = progressOf(commit, end);
    const from = wanted.reduce((lowest, newest) => Math.min(lowest, newerFrom(newest) - 1), commit?.offset ?? end);
    await eachKey(session, source, Math.max(start, from), end, (key, offset) => {
      session.signal.throwIfAborted();
      const newest = source.keys.get(key);
      if (!newest?.wanted) return;
      if (offset >= newerFrom(newest)) newest.standing = 'superseded';
      else if (offset === newest.offset) newest.standing = 'newest';
      else if (isUnfinished(progress, offset)) newest.pending ??= offset;
    });
    source.end = end;
  }

  /** Forgets the older versions that turn out to be no danger. */
  async #settlePending(): Promise<void> {
    for (const deadline = performance.now() + COMMIT_PATIENCE_MS; ; await sleep(LOOK_MS)) {
      const { members, commits } = await readGroup(this.#session, this.#session.group);
      let any = false;
      for (const [name, { keys }] of this.#sources) {
        const progress = progressOf(commits.get(name), 0);
        for (const newest of keys.values()) {
          if (newest.pending === undefined || newest.standing === 'superseded') continue;
          const newestRunsAgain = members.length === 0 && isUnfinished(progress, newest.offset);
          if (newestRunsAgain || !isUnfinished(progress, newest.pending)) newest.pending = undefined;
          else any = true;
        }
      }
      if (!any || members.length === 0 || performance.now() > deadline) return;
    }
  }
}

/** Of a parked key, it knows only the first record. */
function isUnfinished(progress: Progress, offset: number): boolean {
  return progress.parked.some((key) => key.offset === offset) || finishedBetween(progress, offset, offset + 1) === 0;
}

async function eachKey(
  { admin }: GroupAccess,
  source: Source,
  from: number,
  until: number,
  use: (key: string, offset: number) => void,
): Promise<void> {
  for await (const { slab, places } of readLog(admin, source, from, until)) {
    for (const at of places) {
      const key = slab.key(at);
      if (key && passes(source.filter, slab, at)) use(textOf(key), slab.offset(at));
    }
  }
}

function exists({ admin }: GroupAccess, { topic, partition }: TopicPartition): Promise<boolean> {
  return ask(`Read on the topic ${topic}`, async () => {
    const described = (await admin.describeTopics([topic])).get(topic);
    if (!(described instanceof KafkaError)) return partition < (described?.partitions ?? 0);
    if (described.code === CODES.ERR_UNKNOWN_TOPIC_OR_PART) return false;
    throw described;
  });
}
