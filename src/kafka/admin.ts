import { plain, type Commit } from '../core/common/index.js';
import { splitCommits } from '../protocol/commit-size.js';
import type { TopicPartition } from '../protocol/messages.js';
import { addon, CODES, type NativeClient, type NativeMember, type NativeReply } from './addon.js';
import { boundsOf, commitCodesOf } from './answers.js';
import { diagnose, KafkaError } from './errors.js';
import type { ClientListener } from './listener.js';
import { feedTokens, loadLoginLibraries, type TokenFeed } from './login.js';
import { Metadata } from './metadata.js';
import { allOrError, Requests } from './requests.js';
import { readerPropertiesOf } from './second-reader.js';

const SPECS = { end: -1, start: -2 };
/** What ListOffsets gives for a time after the last record. */
const NO_LATER_RECORD = -1;
/** Kafka stores a commit of this offset, with its metadata, but its tools count no lag from it and MirrorMaker copies none. */
export const NO_OFFSET = -1;
/** A question that takes this long may be waiting for a frozen broker. */
const SLOW_MS = 1000;

export interface GroupDescription {
  state: string;
  members: NativeMember[];
}

export interface TopicDescription {
  partitions: number;
  /** In capitals, as in READ. Undefined when the broker does not tell. */
  operations: string[] | undefined;
}

/** A client that joins no group, and asks about groups and logs. It keeps the process alive until it is closed. */
export class Admin {
  readonly client: NativeClient;
  readonly #requests: Requests;
  readonly #metadata: Metadata;
  readonly #stable: boolean;
  readonly #listener: ClientListener | undefined;
  readonly #stopTokens: () => void;
  #onReadable: (() => void) | undefined;
  /** One that this principal may see, so that asking about it leaves no denial in the broker's log. */
  #anyTopic = '__consumer_offsets';
  #closed = false;

  constructor(properties: Record<string, string>, listener?: ClientListener, tokens?: TokenFeed) {
    loadLoginLibraries(properties);
    this.#listener = listener;
    this.#stable = properties['isolation.level'] !== 'read_uncommitted';
    this.client = new addon.Client(this.#poll, { 'client.id': 'keylane', ...readerPropertiesOf(properties) }, 'own');
    this.#requests = new Requests(this.client);
    this.#metadata = new Metadata(this.client, this.#requests);
    this.#stopTokens = feedTokens(this.client, tokens);
    // Only a queue that was empty wakes us, and librdkafka may have logged to it before it was watched.
    setImmediate(this.#poll);
  }

  /** As they are advertised. Empty until one has answered. */
  get brokers(): { id: number; address: string }[] {
    const all = this.client.brokerIds().map((id) => ({ id, address: this.client.brokerAddress(id) }));
    return all.filter(({ address }) => address !== '');
  }

  /** A question that is still open is never answered. */
  close(): void {
    this.#closed = true;
    this.#metadata.close();
    this.#stopTokens();
    this.client.detach();
  }

  useTopic(topic: string): void {
    this.#anyTopic = topic;
  }

  /** For one listener, who hears when an open partition's queue has turned non-empty. */
  onReadable(listener: () => void): void {
    this.#onReadable = listener;
  }

  async describeGroup(group: string): Promise<GroupDescription> {
    const reply = await this.#ask((id) => this.client.describeGroup(id, group), [CODES.ERR_GROUP_ID_NOT_FOUND]);
    const members = (reply.members ?? []).map((member) => ({ ...member, partitions: plain(member.partitions) }));
    return { state: reply.state ?? 'Dead', members };
  }

  /** All of them, but for those of topics that this principal may not see. */
  async commits(group: string): Promise<Commit[]> {
    return (await this.stored(group)).filter(({ offset }) => offset !== NO_OFFSET);
  }

  /** The same, and those that have only metadata. */
  async stored(group: string): Promise<Commit[]> {
    const { partitions } = await this.#ask((id) => this.client.groupOffsets(id, group), [CODES.ERR_GROUP_ID_NOT_FOUND]);
    const failed = partitions.find(({ code }) => code);
    if (failed) throw new KafkaError(failed.code);
    return partitions
      .filter(({ offset, metadata }) => offset >= 0 || metadata !== '')
      .map(({ topic, partition, offset, leaderEpoch, metadata }) => ({
        topic,
        partition,
        offset: Math.max(offset, NO_OFFSET),
        leaderEpoch,
        metadata,
      }));
  }

  /** Kafka refuses it while the group has members. Many commits take several requests, so a failure can leave some stored. */
  async commit(group: string, commits: readonly Commit[]): Promise<void> {
    for (const some of splitCommits(commits, group)) {
      const reply = await this.#ask((id) => this.client.alterOffsets(id, group, some));
      const code = commitCodesOf(some, reply).find((each) => each !== CODES.ERR_NO_ERROR);
      if (code) throw new KafkaError(code);
    }
  }

  /** By topic. It leaves out those whose settings this principal may not see. */
  async topicSettings(topics: readonly string[]): Promise<Map<string, Record<string, string | undefined>>> {
    const { configs = [] } = await this.#ask((id) => this.client.describeConfigs(id, [...new Set(topics)], undefined));
    return new Map(configs.map(({ topic, settings }) => [topic, settings]));
  }

  async describeTopics(topics: readonly string[], rights = false): Promise<Map<string, TopicDescription | KafkaError>> {
    const described = new Map<string, TopicDescription | KafkaError>();
    if (topics.length === 0) return described;
    const reply = await this.#ask((id) => this.client.describeTopics(id, [...new Set(topics)], undefined, rights));
    for (const topic of topics) described.set(topic, new KafkaError(CODES.ERR__PARTIAL));
    for (const { topic, code } of reply.refusedTopics ?? []) described.set(topic, new KafkaError(code));
    for (const { topic, leaders, operations } of reply.topics ?? [])
      described.set(topic, { partitions: leaders.length, operations });
    return described;
  }

  /** The end is as the isolation level sees it. A time gives the first record from then on, or else the end. */
  async offsets(partitions: readonly TopicPartition[], at: 'start' | 'end' | Date): Promise<number[]> {
    if (partitions.length === 0) return [];
    // Before the time is looked up, so that a record which arrives in between is not passed over.
    const ends = at instanceof Date ? await this.offsets(partitions, 'end') : [];
    const offset = at instanceof Date ? Math.max(0, at.getTime()) : SPECS[at];
    const queries = plain(partitions).map((partition) => ({ ...partition, offset }));
    const reply = await this.#ask((id) => this.client.listOffsets(id, queries, this.#stable));
    for (const answer of reply.partitions) {
      if (!(at instanceof Date) || answer.offset !== NO_LATER_RECORD) continue;
      answer.offset = ends[queries.findIndex((q) => q.topic === answer.topic && q.partition === answer.partition)];
    }
    const bounds = allOrError(boundsOf(partitions, reply));
    if (bounds instanceof Error) throw bounds;
    return bounds.map((bound) => bound.offset);
  }

  readonly #poll = (): void => {
    for (const event of this.#closed ? [] : this.client.poll()) {
      if (event.type === 'reply') this.#requests.deliver(event.id, event);
      else if (event.type === 'readable') this.#onReadable?.();
      else if (event.type === 'log') this.#listener?.log(event.level, event.facility, event.message);
      else if (event.type === 'error') this.#listener?.problem(diagnose(event, this.#listener.spell));
    }
  };

  #ask(send: (id: number) => void, harmless: readonly number[] = []): Promise<NativeReply> {
    return new Promise((resolve, reject) => {
      // Another broker's answer makes librdkafka drop one that the cluster has given up on.
      const slow = setTimeout(() => this.#metadata.topicIds([this.#anyTopic], () => undefined), SLOW_MS).unref();
      send(
        this.#requests.expect((reply) => {
          clearTimeout(slow);
          if (!reply.code || harmless.includes(reply.code)) resolve(reply);
          else reject(new KafkaError(reply.code, reply.message));
        }),
      );
    });
  }
}
