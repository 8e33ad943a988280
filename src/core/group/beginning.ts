import { partitionsOf } from '../../protocol/partitions.js';
import { backoffMs, type Commit, type KafkaPort, type Reply, type SubscribedTopic } from '../common/index.js';
import { decodeGapMap, NAME_DIGITS } from './gap-map.js';
import { shortHash } from './map-digits.js';
import { compareLogs, logOf, type Origin } from './origin.js';

const FIRST_RETRY_MS = 100;
const LAST_RETRY_MS = 1000;
/** Of the names of topics that exist, a commit notes this many. */
const MOST_NAMES = 8;

/** What a subscribed name or pattern matched when this member first saw it. */
interface FirstSight {
  matches: (topic: string) => boolean;
  topics: ReadonlyMap<string, SubscribedTopic>;
  /** It is no name of a topic that exists, so it is the more likely to bring a new one. */
  open: boolean;
  /** The hashes of the name or pattern, and of those topics. */
  entry: string;
  digest: string;
}

/** By topic, the origins of the group's commits. */
export type GroupOrigins = ReadonlyMap<string, readonly Origin[]>;

/**
 * Tells the partitions that were there when the group began, where `latest` applies, from those that appeared later.
 *
 * Kafka does not say when a partition was created. A sibling's commit shows nothing in itself, since at the first start
 * another member may just have been quicker. So a member notes what there is when it starts, and commits carry that on.
 */
export class Beginning {
  readonly #kafka: KafkaPort;
  readonly #seen = new Map<string, FirstSight>();
  /** Every name and pattern has been seen. */
  #complete = false;
  #looks = 0;
  #lookAtMs = 0;

  constructor(kafka: KafkaPort) {
    this.#kafka = kafka;
  }

  /** Takes the first look, also in a member that is given nothing. */
  tick(nowMs: number): void {
    if (this.#complete || nowMs < this.#lookAtMs) return;
    this.#lookAtMs = Infinity;
    this.#look(() => (this.#lookAtMs = nowMs + backoffMs(++this.#looks, FIRST_RETRY_MS, LAST_RETRY_MS, 1)));
  }

  /** Comes before `originOf`. The group's commits are read only for a partition that has none of its own. */
  ask(readCommits: boolean, done: Reply<GroupOrigins>): void {
    if (this.#complete && !readCommits) return done(new Map());
    this.#look((present) => {
      if (present instanceof Error) return done(present);
      const all = readCommits ? present.flatMap(({ topic, partitions }) => partitionsOf(topic, partitions)) : [];
      if (all.length === 0) return done(new Map());
      const answers: (Commit | undefined | Error)[] = [];
      this.#kafka.committed(all, (_, some) => {
        for (const answer of some) answers.push(answer);
        if (answers.length === all.length) done(originsOf(answers));
      });
    });
  }

  /** For the commits of a partition of this topic. `own` is that of its last commit, if that was of this log. */
  originOf(topic: string, topicId: string, own: Origin | undefined, group: GroupOrigins): Origin {
    const log = logOf(this.#kafka.clusterId(), topicId);
    const matched = new Map(
      this.#notedBy(topic).map(({ entry, digest }) => [entry, own?.matched?.get(entry) ?? digest]),
    );
    return { log, matched, partitions: own?.partitions ?? this.#countOf(topic, topicId, log, group) };
  }

  /** A recreated topic has lost its commits, so each notes the names that follow its own. */
  #notedBy(topic: string): FirstSight[] {
    const sights = [...this.#seen.values()];
    const names = sights.filter(({ open }) => !open);
    const next = 1 + names.findIndex(({ matches }) => matches(topic));
    const following = [...names.slice(next, next + MOST_NAMES), ...names.slice(0, next)].slice(0, MOST_NAMES);
    return [...sights.filter(({ open }) => open), ...following];
  }

  #countOf(topic: string, topicId: string, log: string, group: GroupOrigins): number | undefined {
    const sights = [...this.#seen.values()].filter((sight) => sight.matches(topic));
    const counts = sights.map(({ topics }) => (topics.get(topic)?.id === topicId ? topics.get(topic)?.partitions : 0));
    const siblings = (group.get(topic) ?? []).map((origin) => {
      const relation = compareLogs(origin.log, log);
      return relation === 'same' ? origin.partitions : relation === 'recreated' ? 0 : undefined;
    });
    // With no sibling to ask, the topic is new if its name or pattern matched other topics when the group began.
    if (siblings.every((count) => count === undefined)) {
      const ours = [...group.values()].flat().filter((origin) => compareLogs(origin.log, log) !== 'mirrored');
      const hasChanged = ({ entry, digest }: FirstSight): boolean =>
        ours.some(({ matched }) => (matched?.get(entry) ?? digest) !== digest);
      if (sights.some(hasChanged)) return 0;
    }
    const known = [...counts, ...siblings].filter((count) => count !== undefined);
    return known.length > 0 ? known.reduce((a, b) => Math.min(a, b)) : undefined;
  }

  /** Gives the subscribed topics as they are now. */
  #look(done: Reply<SubscribedTopic[]>): void {
    this.#kafka.subscribed((subscribed) => {
      if (subscribed instanceof Error) return done(subscribed);
      const present = new Map<string, SubscribedTopic>();
      for (const [entry, topics] of subscribed) {
        if (topics && !this.#seen.has(entry)) this.#seen.set(entry, sightOf(entry, topics));
        for (const each of topics ?? []) present.set(each.topic, each);
      }
      this.#complete = subscribed.size > 0 && this.#seen.size === subscribed.size;
      done([...present.values()]);
    });
  }
}

function sightOf(entry: string, topics: readonly SubscribedTopic[]): FirstSight {
  const pattern = entry.startsWith('^') ? new RegExp(entry) : undefined;
  const ids = topics.map(({ topic, id }) => `${topic} ${id}`).sort();
  return {
    matches: (topic) => pattern?.test(topic) ?? topic === entry,
    topics: new Map(topics.map((each) => [each.topic, each])),
    open: pattern !== undefined || topics.length === 0,
    entry: shortHash(entry, NAME_DIGITS),
    digest: shortHash(ids.join(), NAME_DIGITS),
  };
}

function originsOf(answers: readonly (Commit | undefined | Error)[]): GroupOrigins | Error {
  const origins = new Map<string, Origin[]>();
  for (const commit of answers) {
    if (commit instanceof Error) return commit;
    const origin = commit && decodeGapMap(commit.offset, commit.metadata).origin;
    if (!commit || !origin) continue;
    const siblings = origins.get(commit.topic) ?? [];
    siblings.push(origin);
    origins.set(commit.topic, siblings);
  }
  return origins;
}
