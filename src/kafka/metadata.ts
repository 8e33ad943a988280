import type { Reply, Subscribed } from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import { CODES, type NativeClient, type NativeReply } from './addon.js';
import { KafkaError } from './errors.js';
import type { Requests } from './requests.js';

/** A request waits behind its connection's fetch, which idles for 100 ms by default. */
const ASK_NEXT_AFTER_MS = 500;
const MOST_BROKERS_ASKED = 3;
const REFRESH_MS = 2500;
const LIST_TIMEOUT_MS = 10_000;
/** librdkafka's work on a question about partitions grows with the square of their number. */
const MOST_PARTITIONS_ASKED = 200;
/** Any other error about a topic passes. */
const NOT_THERE = [CODES.ERR_UNKNOWN_TOPIC_OR_PART, CODES.ERR_TOPIC_AUTHORIZATION_FAILED, CODES.ERR_TOPIC_EXCEPTION];

export type TopicSettings = Record<string, string | undefined>;

/** Infinity for a topic that never deletes by age, and NaN when the settings do not say. */
export function retentionMsOf(settings: TopicSettings): number {
  const ms = settings['cleanup.policy']?.includes('delete') === false ? -1 : Number(settings['retention.ms']);
  return ms < 0 ? Infinity : ms;
}

/** Each is undefined when the broker does not tell. */
export interface TopicRights {
  /** In capitals. */
  operations: string[] | undefined;
  partitions: number | undefined;
}

/**
 * Asks the cluster about topics, in a way that no single broker can hold up.
 *
 * librdkafka sends its own questions to any broker with an open connection, and waits a minute for one that is frozen
 * or cut off. It drops such a broker, with all that waits for it, as soon as another's answer leaves it out. So these
 * questions are also what brings a join, a commit or a fetch to the broker that has taken over.
 */
export class Metadata {
  readonly #client: NativeClient;
  readonly #requests: Requests;
  readonly #topics = new Map<string, { id: string; leaders: readonly (number | undefined)[] }>();
  readonly #settingsAskers = new Map<string, ((settings: TopicSettings) => void)[]>();
  /** The broker that answered last. */
  #broker: number | undefined;
  #askedAtMs = 0;
  #refresher: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(client: NativeClient, requests: Requests) {
    this.#client = client;
    this.#requests = requests;
  }

  /** Goes on asking about one of these while nobody else asks, as during a join or a stop. */
  keepFresh(topics: () => readonly string[]): void {
    this.#refresher ??= setInterval(() => {
      const some = topics().slice(0, 1);
      if (some.length > 0 && performance.now() - this.#askedAtMs >= REFRESH_MS) this.topicIds(some, () => undefined);
    }, REFRESH_MS / 2).unref();
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#refresher);
  }

  /** Splits partitions by their last known leader, so that a question for one need not wait for another. */
  byLeader<P extends TopicPartition>(partitions: readonly P[]): P[][] {
    const groups: P[][] = [];
    const open = new Map<number | undefined, P[]>();
    for (const each of partitions) {
      const leader = this.#topics.get(each.topic)?.leaders[each.partition];
      let group = open.get(leader);
      if (!group || group.length === MOST_PARTITIONS_ASKED) {
        open.set(leader, (group = []));
        groups.push(group);
      }
      group.push(each);
    }
    return groups;
  }

  topicIds(topics: readonly string[], done: Reply<Map<string, string>>): void {
    this.#askedAtMs = performance.now();
    this.#askAny('describeTopics', topics, ({ code, message, topics: found = [] }) => {
      for (const { topic, id, leaders } of found) {
        if (id !== (this.#topics.get(topic)?.id ?? id)) this.#client.forgetLeaders(topic);
        this.#topics.set(topic, { id, leaders });
      }
      done(code ? new KafkaError(code, message) : new Map(found.map(({ topic, id }) => [topic, id])));
    });
  }

  /** Those of these topics that do not exist, or may not be seen, each with Kafka's code. */
  absent(topics: readonly string[], done: Reply<{ topic: string; code: number }[]>): void {
    this.#askAny('describeTopics', topics, ({ code, message, refusedTopics = [] }) =>
      done(code ? new KafkaError(code, message) : refusedTopics),
    );
  }

  /** `entries` has the topics of each subscribed name or pattern. Those that do not exist are left out. */
  describe(entries: ReadonlyMap<string, readonly string[] | undefined>, done: Reply<Subscribed>): void {
    const names = [...new Set([...entries.values()].flatMap((some) => some ?? []))];
    const answer = ({ code, message, topics = [], refusedTopics = [] }: NativeReply): void => {
      const failed = code || refusedTopics.find((each) => !NOT_THERE.includes(each.code))?.code;
      if (failed) return done(new KafkaError(failed, code ? message : ''));
      const found = new Map(topics.map(({ topic, id, leaders }) => [topic, { topic, id, partitions: leaders.length }]));
      const subscribed = new Map(
        [...entries].map(([entry, some]) => [entry, some?.flatMap((topic) => found.get(topic) ?? [])]),
      );
      // Kafka says this whether the topic exists or not.
      for (const { topic, code: why } of refusedTopics)
        if (why === CODES.ERR_TOPIC_AUTHORIZATION_FAILED && entries.has(topic)) subscribed.set(topic, undefined);
      done(subscribed);
    };
    if (names.length > 0) this.#askAny('describeTopics', names, answer);
    else queueMicrotask(() => answer({ code: 0, message: '', partitions: [] }));
  }

  /** A topic that one answer leaves out keeps its last count: a total that is too small would raise a member's share. */
  partitionCounts(topics: readonly string[], done: Reply<Map<string, number>>): void {
    this.topicIds(topics, (ids) => {
      if (ids instanceof Error) return done(ids);
      const known = [...this.#topics].filter(([topic]) => topics.includes(topic));
      done(new Map(known.map(([topic, { leaders }]) => [topic, leaders.length])));
    });
  }

  /** It does not call back when the topic's settings cannot be read. */
  retentionMs(topic: string, done: (retentionMs: number) => void): void {
    this.settings(topic, (settings) => {
      const ms = retentionMsOf(settings);
      if (!Number.isNaN(ms)) done(ms);
    });
  }

  /** Empty when they cannot be read. */
  settings(topic: string, done: (settings: TopicSettings) => void): void {
    // Every thread asks, so those who ask together share one request.
    if (this.#settingsAskers.get(topic)?.push(done) !== undefined) return;
    const askers = [done];
    this.#settingsAskers.set(topic, askers);
    this.#askAny('describeConfigs', [topic], ({ configs = [] }) => {
      this.#settingsAskers.delete(topic);
      for (const asker of askers) asker(configs.at(0)?.settings ?? {});
    });
  }

  /** What this principal may do with a topic, and how many partitions it has. */
  rights(topic: string, done: Reply<TopicRights>): void {
    const answered = ({ code, message, topics = [], refusedTopics = [] }: NativeReply): void => {
      const failure = code || refusedTopics.at(0)?.code;
      const { operations, leaders } = topics.at(0) ?? {};
      done(failure ? new KafkaError(failure, message) : { operations, partitions: leaders?.length });
    };
    this.#askAny('describeTopics', [topic], answered, true);
  }

  /** The partitions that have an owner. It fails while the group rebalances. */
  assignedIn(group: string, done: Reply<TopicPartition[]>): void {
    if (this.#closed) return;
    const id = this.#requests.expect(({ code, message, state, members = [] }) => {
      if (code || state !== 'Stable') done(new KafkaError(code || CODES.ERR_REBALANCE_IN_PROGRESS, message));
      else done(members.flatMap(({ partitions }) => partitions));
    });
    this.#client.describeGroup(id, group);
  }

  /** Every topic that this principal may see. */
  topicNames(done: Reply<string[]>): void {
    if (this.#closed) return;
    const id = this.#requests.expect(({ code, message, names = [] }) =>
      done(code ? new KafkaError(code, message) : names),
    );
    this.#client.listTopics(id, LIST_TIMEOUT_MS);
  }

  /** Calls back with the first answer, or with the last failure. */
  #askAny(
    question: 'describeTopics' | 'describeConfigs',
    topics: readonly string[],
    done: (reply: NativeReply) => void,
    rights = false,
  ): void {
    if (this.#closed) return;
    const unasked = this.#candidates();
    let left = unasked.length;
    let timer: NodeJS.Timeout | undefined;
    const askNext = (): void => {
      clearTimeout(timer);
      if (unasked.length === 0 || this.#closed) return;
      const broker = unasked.shift();
      const id = this.#requests.expect((reply) => {
        if (left === 0) return;
        if (reply.code && --left > 0) return askNext();
        left = 0;
        clearTimeout(timer);
        this.#broker = reply.code ? undefined : broker;
        done(reply);
      });
      this.#client[question](id, topics, broker, rights);
      timer = setTimeout(askNext, ASK_NEXT_AFTER_MS).unref();
    };
    askNext();
  }

  /** Undefined leaves the choice to librdkafka, for as long as it knows only the bootstrap addresses. */
  #candidates(): (number | undefined)[] {
    const ids = this.#client.brokerIds();
    const from = Math.floor(Math.random() * ids.length);
    const inTurn = [...ids.filter((id) => id === this.#broker), ...ids.slice(from), ...ids.slice(0, from)];
    return ids.length === 0 ? [undefined] : [...new Set(inTurn)].slice(0, MOST_BROKERS_ASKED);
  }
}
