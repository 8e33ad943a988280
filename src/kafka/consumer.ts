import { setTimeout as sleep } from 'node:timers/promises';
import type { KafkaConsumer, LibrdKafkaError, Metadata as RdKafkaMetadata } from '#node-rdkafka';
import {
  nameOf,
  plain,
  type Answers,
  type Bound,
  type Commit,
  type CommitResult,
  type Dequeued,
  type GroupIdentity,
  type KafkaPort,
  type LogBound,
  type PartitionRef,
  type Position,
  type Reply,
  type Subscribed,
} from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { RecordColumns } from '../protocol/record-columns.js';
import { ENTRY_WORDS } from '../protocol/slab.js';
import { SPELL } from '../protocol/spelling.js';
import {
  addon,
  addonPath,
  CODES,
  rdkafka,
  type NativeClient,
  type NativeError,
  type NativePartition,
} from './addon.js';
import { commitResultOf, dequeueFrom } from './answers.js';
import { diagnose, KafkaError, type Diagnosis } from './errors.js';
import { GroupEvents } from './group-events.js';
import type { ClientListener } from './listener.js';
import { Leaving } from './leaving.js';
import { feedTokens, loadLoginLibraries, type TokenFeed } from './login.js';
import { Metadata } from './metadata.js';
import { Requests } from './requests.js';
import { SecondReader, type RecordFilter } from './second-reader.js';
import { Subscription, type Reading, type SubscriptionOptions } from './subscription.js';

export interface ConsumerListener extends ClientListener {
  /** There is something to poll. */
  wake(): void;
  assigned(partitions: TopicPartition[]): void;
  revoked(partitions: TopicPartition[], lost: boolean): void;
  /** The group has gone on without waiting for a revoke, whose partitions may have another owner by now. */
  overtaken?(): void;
  readable(ids: number[]): void;
  /** The client is finished, and will bring no more events. */
  fatal(diagnosis: Diagnosis): void;
}

export interface ConsumerOptions extends SubscriptionOptions {
  properties: Record<string, string>;
  tokens?: TokenFeed;
  filter?: RecordFilter;
  /** Even as a static member, it leaves its group empty. */
  leavesForGood?: boolean;
  /** Events take away and give back the whole assignment. */
  eager: boolean;
}

/** node-rdkafka's connect() destroys the client when no broker answers in time. Ours waits for one while it polls. */
class PatientConsumer extends rdkafka.KafkaConsumer {
  override getMetadata(_options?: unknown, done?: (error: LibrdKafkaError, metadata: RdKafkaMetadata) => void): void {
    (done as ((error: null) => void) | undefined)?.(null);
  }
}

const LOG_WARNING = 4;
const CLOSE_POLL_MS = 10;

/** The group's consumer. node-rdkafka holds the membership, and the addon does all that is done per record or commit. */
export class Consumer implements KafkaPort {
  readonly metadata: Metadata;
  readonly subscription: Subscription;
  readonly secondReader: SecondReader;

  readonly #options: ConsumerOptions;
  #listener: ConsumerListener | undefined;
  readonly #member: KafkaConsumer;
  readonly #client: NativeClient;
  readonly #requests: Requests;
  readonly #stopTokens: () => void;
  readonly #open = new Map<number, PartitionRef>();
  readonly #events = new GroupEvents();
  #rejoining = false;
  #onLeft: (() => void) | undefined;
  #leaving: Leaving | undefined;
  #failed = false;

  /** Creates the client, but joins nothing. It throws when librdkafka refuses the properties. */
  static create(options: ConsumerOptions): Promise<Consumer> {
    const created = Promise.resolve(addon.lastCreation).then(() => Consumer.#create(options));
    addon.lastCreation = Promise.allSettled([created]).then(() => undefined);
    return created;
  }

  static async #create(options: ConsumerOptions): Promise<Consumer> {
    loadLoginLibraries(options.properties);
    // node-rdkafka would cut the setting's name off librdkafka's refusal.
    addon.checkConsumer(options.properties);
    const properties = {
      ...options.properties,
      'enable.auto.commit': false,
      'enable.auto.offset.store': false,
      'plugin.library.paths': [addonPath, options.properties['plugin.library.paths']].filter(Boolean).join(';'),
      // With a callback, librdkafka leaves rebalances to us. They come out of the addon's poll, so it is never called.
      rebalance_cb: () => undefined,
    };
    // The user's policy is applied by the core, which must know of every reset.
    const member = new PatientConsumer(properties, { 'auto.offset.reset': 'error' });
    await new Promise<void>((resolve, reject) =>
      member.connect({}, (error: LibrdKafkaError | null) =>
        error ? reject(new KafkaError(error.code, error.message)) : resolve(),
      ),
    );
    return new Consumer(options, member);
  }

  private constructor(options: ConsumerOptions, member: KafkaConsumer) {
    this.#options = options;
    this.#member = member;
    this.#client = new addon.Client(() => this.#listener?.wake());
    this.#stopTokens = feedTokens(this.#client, options.tokens);
    this.#requests = new Requests(this.#client);
    this.metadata = new Metadata(this.#client, this.#requests);
    this.subscription = new Subscription(options, {
      spell: (name) => (this.#listener?.spell ?? SPELL.variable)(name),
      list: (done) => this.metadata.topicNames(done),
      changed: () => this.#subscribe(),
      unmatched: (pattern) =>
        this.#onError({ code: CODES.ERR_UNKNOWN_TOPIC_OR_PART, message: `No topic matches ${pattern}` }),
    });
    this.secondReader = new SecondReader({
      properties: options.properties,
      tokens: options.tokens,
      filter: options.filter,
      consumer: this.#client,
      subscription: this.subscription,
      listener: () => this.#listener,
    });
  }

  /** Before the first poll. */
  listen(listener: ConsumerListener): void {
    this.#listener = listener;
    this.#member.on('event.log', ({ severity, fac, message }: { severity: number; fac: string; message: string }) =>
      listener.log(severity, fac, message),
    );
  }

  join(reading: Reading): void {
    this.subscription.start(reading);
    this.metadata.keepFresh(() => this.subscription.names);
  }

  poll(): void {
    this.#deliverEvents();
    for (const event of this.#client.poll()) {
      if (event.type === 'readable') this.#listener?.readable(event.ids);
      else if (event.type === 'reply') this.#requests.deliver(event.id, event);
      else if (event.type === 'error') this.#onError(event);
      else if (event.type === 'rebalance') this.#onRebalance(event.code, plain(event.partitions));
    }
    this.secondReader.poll();
    if (this.#onLeft && this.#leaving?.advance()) this.#onLeft();
  }

  /** Leaves the group. Polling must go on until it resolves. */
  leave(): Promise<void> {
    this.subscription.stop();
    const { eager, properties, leavesForGood = false } = this.#options;
    const classic = properties['group.protocol'] !== 'consumer';
    const leaving = (this.#leaving = new Leaving({
      isSubscribed: () => this.subscription.names.length > 0 && !this.#failed,
      isMember: () => (classic ? this.identity().memberId !== '' : this.identity().generation > 0),
      // A static member keeps its place.
      mustUnsubscribe: () =>
        classic && !eager && (leavesForGood || (!properties['group.instance.id'] && this.#open.size === 0)),
      unsubscribe: () => this.#member.unsubscribe(),
      close: () => this.#client.leave(),
      isClosed: () => this.#client.hasLeft(),
    }));
    return new Promise((resolve) => {
      this.#onLeft = resolve;
      if (leaving.advance()) resolve();
    });
  }

  /** Leaves the group with nobody else polling. It commits nothing, and answers every event at once. */
  async abandon(): Promise<void> {
    this.#listener = undefined;
    if (!this.#onLeft) void this.leave();
    this.#leaving?.closeNow();
    // The core may have left an event unanswered.
    for (let owed = true; !this.#client.hasLeft() && !this.#client.fatalError();) {
      if (owed && this.#options.eager) this.#member.unassign();
      else if (owed) this.#member.incrementalUnassign(this.#member.assignments());
      await sleep(CLOSE_POLL_MS);
      owed = this.#client.poll().some(({ type }) => type === 'rebalance');
    }
  }

  /** Nothing may be called afterwards. */
  async close(): Promise<void> {
    this.#listener = undefined;
    this.subscription.stop();
    this.metadata.close();
    this.secondReader.close();
    while (!this.#client.cancelCalls()) await sleep(CLOSE_POLL_MS);
    this.#stopTokens();
    this.#client.detach();
    await new Promise<void>((resolve) => this.#member.disconnect(() => resolve()));
  }

  /** A slab of the records that these entries name. */
  pack(entries: Int32Array, entryWords = ENTRY_WORDS): ArrayBuffer {
    return this.#client.pack(entries, entryWords);
  }

  assign(partitions: readonly PartitionRef[]): void {
    for (const ref of partitions) {
      if (!this.#open.has(ref.id))
        this.#client.open(ref.id, ref.topic, ref.partition, this.subscription.filterOf(ref.topic));
      this.#open.set(ref.id, ref);
    }
    this.pause(partitions);
    // Offset 0 stands in until the seek. A logical offset would start a lookup, whose answer could undo the seek.
    const unplaced = plain(partitions).map((partition) => ({ ...partition, offset: 0 }));
    if (this.#options.eager) this.#member.assign(unplaced);
    else this.#member.incrementalAssign(unplaced);
  }

  unassign(partitions: readonly PartitionRef[]): void {
    for (const { id } of partitions) if (this.#open.delete(id)) this.#client.close(id);
    if (this.#options.eager) this.#member.unassign();
    else if (!this.#events.answeredEarly) this.#member.incrementalUnassign(plain(partitions));
    this.#events.answeredEarly = false;
    this.#listener?.wake();
    if (!this.#rejoining || this.#open.size > 0) return;
    this.#rejoining = false;
    this.#subscribe();
  }

  rejoin(): void {
    // With no subscription left, librdkafka would ignore a second try.
    if (this.#rejoining) this.#member.subscribe([...this.subscription.names]);
    this.#rejoining = true;
    this.#member.unsubscribe();
  }

  /** Makes the whole group rebalance, by leaving it for a moment. */
  rebalance(): void {
    if (this.#rejoining || this.#onLeft || this.#failed) return;
    if (this.#open.size > 0) return this.rejoin();
    this.#member.unsubscribe();
    this.#subscribe();
  }

  isLost(): boolean {
    return this.#client.isLost();
  }

  identity(): GroupIdentity {
    return this.#client.identity();
  }

  heartbeatAgeMs(): number {
    return this.#client.heartbeatAgeMs();
  }

  pause(partitions: readonly PartitionRef[]): void {
    this.#report('paused', this.#client.pause(partitions));
  }

  resume(partitions: readonly PartitionRef[]): void {
    this.#report('resumed', this.#client.resume(partitions));
  }

  seek(positions: readonly Position[]): boolean[] {
    return this.#client.seek(positions).map(({ code }) => code === CODES.ERR_NO_ERROR);
  }

  dequeue(partition: PartitionRef, maxBytes: number, into: RecordColumns): Dequeued {
    const laneHeader = this.subscription.laneHeaderOf(partition.topic);
    const dequeued = dequeueFrom(this.#client, partition.id, maxBytes, into, laneHeader, this.#listener?.spell);
    return this.#options.filter?.(partition, dequeued, into, this.#client) ?? dequeued;
  }

  sameKey(id: number, other: number): boolean {
    return this.#client.sameKey(id, other);
  }

  queued({ id }: PartitionRef): number {
    return this.#client.queued(id);
  }

  release(ids: Int32Array): void {
    this.#client.release(ids);
  }

  commit(commits: readonly Commit[], done: (results: CommitResult[], detail: string) => void): void {
    this.#requests.commit(commits, this.#options.properties['group.id'], (codes) => {
      const failed = codes.find((code) => code !== CODES.ERR_NO_ERROR);
      done(codes.map(commitResultOf), failed === undefined ? '' : new KafkaError(failed).message);
    });
  }

  committed<P extends TopicPartition>(partitions: readonly P[], done: Answers<P, Commit | undefined>): void {
    this.#requests.committed(partitions, (commits) => done(partitions, commits));
  }

  offsets<P extends TopicPartition>(partitions: readonly P[], which: Bound, done: Answers<P, LogBound>): void {
    const stable = which === 'readable' && this.#options.properties['isolation.level'] === 'read_committed';
    for (const group of this.metadata.byLeader(partitions)) {
      this.#requests.bounds(group, which === 'readable' ? 'end' : which, stable, (bounds) => done(group, bounds));
    }
  }

  topicIds(topics: readonly string[], done: Reply<Map<string, string>>): void {
    this.metadata.topicIds(topics, done);
  }

  clusterId(): string {
    return this.#client.clusterId();
  }

  subscribed(done: Reply<Subscribed>): void {
    this.metadata.describe(this.subscription.entries, done);
  }

  partitionCounts(done: Reply<Map<string, number>>): void {
    this.metadata.partitionCounts(this.subscription.names, done);
  }

  /** During a rebalance a subscribe would cancel a rejoin's unsubscribe, so it waits until everything has been revoked. */
  #subscribe(): void {
    if (!this.#rejoining && !this.#onLeft && !this.#failed) this.#member.subscribe([...this.subscription.names]);
  }

  /** The core finds a partition that does not fetch by its silence, and places it again. This says why it had to. */
  #report(done: string, outcomes: readonly NativePartition[]): void {
    for (const outcome of outcomes) {
      if (outcome.code === CODES.ERR_NO_ERROR) continue;
      const reason = new KafkaError(outcome.code).message;
      this.#listener?.log(LOG_WARNING, 'PAUSE', `${nameOf(outcome)} could not be ${done}: ${reason}`);
    }
  }

  #onRebalance(code: number, partitions: TopicPartition[]): void {
    const type = code === CODES.ERR__ASSIGN_PARTITIONS ? 'assign' : 'revoke';
    if (this.#events.add({ type, partitions, lost: this.#client.isLost() })) this.#listener?.overtaken?.();
    this.#deliverEvents();
  }

  #deliverEvents(): void {
    const { eager, properties } = this.#options;
    const cooperative = !eager && properties['group.protocol'] !== 'consumer';
    for (let event = this.#events.next(); event; event = this.#events.next()) {
      if (event.type === 'assign') {
        this.#listener?.assigned(event.partitions);
        continue;
      }
      // No assign follows a loss, or the revoke of everything that comes with leaving.
      this.#events.answeredEarly = cooperative && !event.lost && event.partitions.length < this.#open.size;
      this.#listener?.revoked(event.partitions, event.lost);
      if (this.#events.answeredEarly) this.#member.incrementalUnassign(event.partitions);
    }
  }

  #onError(error: NativeError): void {
    if (this.#failed) return;
    const fatal = this.#client.fatalError();
    this.#failed = fatal !== undefined;
    if (fatal) this.#listener?.fatal(diagnose(fatal, this.#listener.spell));
    else this.#listener?.problem(diagnose(error, this.#listener.spell));
  }
}
