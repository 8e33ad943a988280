import type { Logger } from 'pino';
import type { Tokens } from '../auth/tokens.js';
import type { Routing } from '../config/routing.js';
import { SettingsError, type Settings } from '../config/settings.js';
import type { CoreEvent, RouteSettings } from '../core/common/index.js';
import { Engine } from '../core/index.js';
import { CODES } from '../kafka/addon.js';
import type { Admin } from '../kafka/admin.js';
import type { Consumer, ConsumerListener } from '../kafka/consumer.js';
import { controlPortOf } from '../kafka/control.js';
import { diagnose, type Diagnosis } from '../kafka/errors.js';
import { EventLog, explainFatal, logCrash } from '../observe/event-log.js';
import { GroupView } from '../observe/group-view.js';
import type { Metrics, Readings } from '../observe/metrics.js';
import { Monitor } from '../observe/monitor.js';
import { RetentionWatch } from '../observe/retention-watch.js';
import type { Summary } from '../observe/status.js';
import type { Pool } from '../pool/pool.js';
import { monotonicMs } from '../protocol/clock.js';
import type { PoolRoute } from '../pool/supervisor.js';
import type { Failure, RouteDescription, TopicFacts, TopicPartition } from '../protocol/messages.js';
import { ENTRY_RECORD, ENTRY_WORDS, Slab } from '../protocol/slab.js';
import type { Spell } from '../protocol/spelling.js';
import { AbsentTopics } from './absent-topics.js';
import { coreSettingsOf } from './client-options.js';
import { ExactlyOnce } from './exactly-once.js';
import { identityOf, type Host } from './host.js';
import { PollLoop } from './poll-loop.js';
import { createPool } from './pool-wiring.js';
import { Publisher } from './publisher.js';
import { RouteBook } from './route-book.js';
import { factsOf } from './topic-facts.js';
import { UnownedPartitions } from './unowned-partitions.js';

/** Why a member cannot go on: its `settings` will not do, Kafka has refused it for good (`fatal`), or Keylane has a `bug`. */
export type Fault = 'settings' | 'fatal' | 'bug';

export interface Clients {
  consumer: Consumer;
  /** Undefined when `control` is off. */
  control: Admin | undefined;
  /** Only for a login by `auth()`. */
  tokens: Tokens | undefined;
}

export interface WiringListener {
  giveUp(fault: Fault, reason: string): void;
  /** After each poll. */
  polled(): void;
  summary(): Summary;
}

/** Connects the core to librdkafka, the threads and the observers. */
export class Wiring implements ConsumerListener {
  readonly spell: Spell;
  readonly consumer: Consumer;
  readonly tokens: Tokens | undefined;
  readonly pool: Pool;
  readonly engine: Engine;
  readonly publisher: Publisher;
  readonly exactlyOnce: ExactlyOnce | undefined;
  readonly metrics: Metrics;
  readonly monitor: Monitor;
  readonly groupView: GroupView;
  readonly routes: RouteBook;
  readonly absentTopics: AbsentTopics;
  readonly unowned: UnownedPartitions | undefined;
  readonly loop = new PollLoop(
    () => this.#poll(),
    (error) => this.crashed(error),
  );

  readonly #settings: Settings;
  readonly #control: Admin | undefined;
  #assigned = false;
  #failed = false;
  #closing: Promise<unknown> | undefined;
  readonly #log: Logger;
  readonly #events: EventLog;
  readonly #listener: WiringListener;

  constructor(settings: Settings, host: Host, { consumer, control, tokens }: Clients, listener: WiringListener) {
    const { log } = host;
    const spell = (this.spell = settings.spell);
    this.consumer = consumer;
    this.tokens = tokens;
    this.#control = control;
    this.absentTopics = new AbsentTopics(consumer.metadata, spell, ({ topic, forbidden }) => {
      const code = forbidden ? CODES.ERR_TOPIC_AUTHORIZATION_FAILED : CODES.ERR_UNKNOWN_TOPIC_OR_PART;
      const message = `Subscribed topic not available: ${topic}`;
      if (settings.protocol === 'consumer') this.problem(diagnose({ code, message }, spell));
    });
    this.#settings = settings;
    this.#log = log;
    this.routes = new RouteBook(settings, (routing, routes) => this.#setRoutes(routing, routes), host.replay?.reroute);
    this.#events = new EventLog(log, spell, settings.kafka['group.id'], (topic) => this.routes.nameOf(topic));
    this.#listener = listener;
    this.metrics = host.metrics;
    const exactlyOnce = (this.exactlyOnce = settings.exactlyOnce ? new ExactlyOnce(settings, this) : undefined);
    this.publisher = new Publisher(settings.kafka, this, tokens, host.replay, exactlyOnce);
    this.pool = createPool(settings, host, this);
    const group = settings.kafka['group.id'];
    const keepsPlace = settings.protocol !== 'consumer' && settings.kafka['group.instance.id'];
    this.unowned = keepsPlace ? new UnownedPartitions(consumer, group, settings.timeouts.drainMs, log) : undefined;
    const view = (this.groupView = new GroupView(control, group, spell, () => listener.summary()));
    this.engine = new Engine(coreSettingsOf(settings), {
      kafka: consumer,
      control:
        control &&
        controlPortOf(
          control,
          group,
          () => this.wake(),
          () => view.report(),
        ),
      secondReader: consumer.secondReader,
      threads: this.pool,
      transactions: exactlyOnce,
      deadLetter: (letter, done) => {
        const entry = new Int32Array(ENTRY_WORDS);
        entry[ENTRY_RECORD] = letter.id;
        const slab = new Slab(consumer.pack(entry));
        const { routing } = this.routes;
        const topic = routing?.routes[routing.routeOf(letter.topic) ?? -1].deadLetterTopic;
        this.publisher.deadLetter(topic ?? '', letter, slab, (error, output) => {
          done(error, output);
          this.wake();
        });
      },
      nowMs: monotonicMs,
      wallMs: Date.now,
      random: Math.random,
      emit: (event) => this.#emit(event),
    });
    const retention = new RetentionWatch((topic, done) => consumer.metadata.retentionMs(topic, done), log);
    const readings: Readings = {
      snapshot: () => this.engine.snapshot(),
      census: (route, norms) => this.engine.census(route, norms),
      waiting: (route) => this.monitor.waiting(route),
      retentionUsed: (partition) => retention.usedBy(partition),
      delayRetention: (route) => retention.usedByDelay(route),
      stats: () => this.engine.stats,
      threads: () => this.pool.reports(),
      absentTopics: () => this.absentTopics.all,
      lacksToken: () => tokens?.lacking ?? false,
    };
    this.metrics.readFrom(readings);
    this.monitor = new Monitor(identityOf(settings), spell, readings, () => [
      ...(tokens?.waits ?? []),
      ...this.pool.waits,
      ...this.publisher.waits,
      ...(exactlyOnce?.waits(this.engine.transactions?.pendingSinceMs) ?? []),
      ...consumer.subscription.waits,
      ...this.absentTopics.waits,
      ...retention.waits,
    ]);
  }

  /** It has been given an assignment, perhaps an empty one. Ask only while the worker is running. */
  get joined(): boolean {
    return this.#assigned || this.hasEpoch;
  }

  /** Under KIP-848 an empty assignment brings no event, so only the member epoch tells of it, or that there is nothing to join for. */
  get hasEpoch(): boolean {
    const { consumer } = this;
    return (
      this.#settings.protocol === 'consumer' && (consumer.subscription.empty || consumer.identity().generation > 0)
    );
  }

  loaded(routes: RouteDescription[]): PoolRoute[] | Failure {
    return this.routes.loaded(routes);
  }

  factsOf(topic: string): Promise<TopicFacts> {
    return factsOf(topic, this.routes.deadLetterTopicOf(topic), this.consumer.metadata, this.#settings);
  }

  topicChanged(topic: string): void {
    this.pool.forgetTopic(topic);
  }

  wake(): void {
    this.loop.wake();
  }

  assigned(partitions: TopicPartition[]): void {
    if (!this.#assigned) this.unowned?.look();
    this.#assigned = true;
    if (partitions.length > 0) this.#control?.useTopic(partitions[0].topic);
    this.engine.assigned(partitions);
  }

  revoked(partitions: TopicPartition[], lost: boolean): void {
    this.engine.revoked(partitions, lost);
  }

  overtaken(): void {
    this.engine.overtaken();
  }

  readable(ids: number[]): void {
    this.engine.readable(ids);
  }

  log(level: number, facility: string, message: string): void {
    this.#events.librdkafka(level, facility, this.#redact(message));
  }

  problem(diagnosis: Diagnosis): void {
    if (diagnosis.cause === 'session_timeout') return this.fatal(diagnosis);
    if (diagnosis.cause === 'authentication') this.tokens?.refused();
    this.#events.problem({ ...diagnosis, detail: this.#redact(diagnosis.detail) });
    this.monitor.problem(diagnosis.cause);
    if (diagnosis.cause === 'strategy') this.metrics.groupEvent('assignment_error');
    if (diagnosis.cause === 'max_poll') this.engine.lose('max_poll');
  }

  fatal({ cause, advice, detail: said }: Diagnosis): void {
    const detail = this.#redact(said);
    // librdkafka goes on trying while we stop.
    if (this.#failed) return;
    this.#failed = true;
    this.#log.fatal({ event: 'fatal', cause, detail }, advice);
    if (cause === 'fenced') this.metrics.groupEvent('fenced');
    this.engine.lose('fatal');
    this.#listener.giveUp(cause === 'session_timeout' ? 'settings' : 'fatal', `${advice} (${detail})`);
  }

  /** The core's state cannot be trusted after this, so polling ends, and with it all commits. */
  crashed(error: unknown): void {
    this.loop.stop();
    logCrash(this.#log, error);
    this.#listener.giveUp('bug', `Keylane has hit a bug, and stops without committing: ${String(error)}`);
  }

  /** Lets go of the threads and the clients, and leaves the group if that has not happened. Polling must have ended. */
  close(): Promise<unknown> {
    return (this.#closing ??= (() => {
      this.publisher.close();
      this.absentTopics.stop();
      this.unowned?.stop();
      this.groupView.close();
      this.#control?.close();
      // Leaving the group may need a new login.
      const left = this.consumer.abandon().finally(() => this.tokens?.close());
      return Promise.all([this.pool.close(), this.exactlyOnce?.close(), left.then(() => this.consumer.close())]);
    })());
  }

  #redact(text: string): string {
    return this.tokens?.redact(text) ?? text;
  }

  #setRoutes(routing: Routing, routes: RouteSettings[]): void {
    for (const warning of routing.warnings) this.#log.warn({ event: 'odd-settings' }, warning);
    try {
      if (this.exactlyOnce) this.exactlyOnce.open();
      else if (routing.routes.some(({ deadLetterTopic }) => deadLetterTopic)) this.publisher.open();
    } catch (error) {
      throw new SettingsError([
        `librdkafka refuses the ${this.spell('kafka.*')} settings: ${(error as Error).message}`,
      ]);
    }
    this.engine.setRoutes(routes, (topic) => routing.routeOf(topic));
    for (const topic of routing.topics) if (!topic.startsWith('^')) this.engine.expectTopic(topic);
  }

  #poll(): number {
    const nowMs = monotonicMs();
    this.consumer.poll();
    const { records, waitMs } = this.engine.tick();
    this.metrics.polled(nowMs, records);
    this.monitor.polled(nowMs);
    this.#listener.polled();
    return waitMs;
  }

  #emit(event: CoreEvent): void {
    this.#events.event(event, () => this.engine.snapshot());
    this.metrics.event(event);
    this.monitor.event(event);
    // Not from inside the core's own call.
    if (event.type === 'fatal') queueMicrotask(() => this.#listener.giveUp('fatal', explainFatal(event, this.spell)));
  }
}
