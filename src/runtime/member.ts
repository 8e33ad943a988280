import type { Logger } from 'pino';
import type { Registry } from 'prom-client';
import { startTokens, tokensFor } from '../auth/open.js';
import type { Routing } from '../config/routing.js';
import type { Settings, SettingsError } from '../config/settings.js';
import type { Engine } from '../core/index.js';
import { Admin } from '../kafka/admin.js';
import { Consumer } from '../kafka/consumer.js';
import { errorFields, logBadSettings } from '../observe/event-log.js';
import type { Phase } from '../observe/verdict.js';
import type { Status } from '../observe/status.js';
import type { Failure } from '../protocol/messages.js';
import { consumerOptionsOf, readingOf } from './client-options.js';
import type { Host } from './host.js';
import { shutDown, type Ending } from './shutdown.js';
import { version } from './version.js';
import { Wiring, type Clients, type Fault } from './wiring.js';

export type { Ending, Fault };

const NATIVE_ABORT =
  "A native module of the handler's aborted as its thread ended, so the worker stops: fix what ended the thread, or update the module";
const JOIN_PATIENCE_MS = 10_000;

export interface MemberListener {
  /** Once, when the group has first given it an assignment. */
  joined?(): void;
  /** A stop has begun, asked for or not. Nothing of it has been done yet. */
  stopping(): void;
  stopped(ending: Ending): void;
}

/** One member of a group, from its start to its stop. What a process does about that is its owner's business. */
export class Member {
  readonly #settings: Settings;
  readonly #log: Logger;
  readonly #listener: MemberListener;
  readonly #wiring: Wiring;
  #phase: Phase = 'starting';
  #fault: Fault | undefined;
  #reason = '';
  #startFailure: Failure | undefined;
  #joined = false;

  /** Rejects when librdkafka refuses the settings. It neither loads the handler nor joins. */
  static async create(settings: Settings, host: Host, listener: MemberListener): Promise<Member> {
    const tokens = tokensFor(settings, host.auth);
    const options = {
      ...consumerOptionsOf(settings),
      tokens,
      filter: host.replay?.filter,
      leavesForGood: !!host.replay,
    };
    const consumer = await Consumer.create(options);
    // A client of its own, whose questions wait behind no fetch and no join. The consumer reports what both meet.
    const control = settings.control ? new Admin(options.properties, undefined, tokens) : undefined;
    return new Member(settings, host, listener, { consumer, control, tokens });
  }

  private constructor(settings: Settings, host: Host, listener: MemberListener, clients: Clients) {
    this.#settings = settings;
    this.#log = host.log;
    this.#listener = listener;
    const wiring = (this.#wiring = new Wiring(settings, host, clients, {
      giveUp: (fault, reason) => this.stop(fault, reason),
      polled: () => this.#checkJoined(),
      summary: () => this.#wiring.monitor.summary(this.#phase, this.#hasEpoch),
    }));
    clients.consumer.listen(wiring);
    wiring.loop.start();
  }

  get phase(): Phase {
    return this.#phase;
  }

  /** Why it could not go on, if it could not: a bug, or else the first reason. */
  get fault(): Fault | undefined {
    return this.#fault;
  }

  /** The same, in words. */
  get reason(): string {
    return this.#reason;
  }

  /** What the handler threw as it was loaded or set up. */
  get startFailure(): Failure | undefined {
    return this.#startFailure;
  }

  get ending(): boolean {
    return this.#phase !== 'starting' && this.#phase !== 'running';
  }

  get registry(): Registry {
    return this.#wiring.metrics.registry;
  }

  get groupView(): Wiring['groupView'] {
    return this.#wiring.groupView;
  }

  /** Undefined until the handler has been loaded. */
  get routing(): Routing | undefined {
    return this.#wiring.routes.routing;
  }

  status(): Status {
    return this.#wiring.monitor.status(this.#phase, this.#hasEpoch);
  }

  get #hasEpoch(): boolean {
    return this.#phase === 'running' && this.#wiring.hasEpoch;
  }

  /** Empty when it is in the group, with every thread up. */
  whyNotReady(): string {
    const { joined, pool } = this.#wiring;
    if (this.#phase !== 'running') return this.#phase;
    return joined ? pool.waits.map(({ sentence }) => sentence).join('\n') : 'joining the group';
  }

  /** Sets up the threads, and then asks to join. If that fails, the member logs why and stops. */
  async start(): Promise<void> {
    const wiring = this.#wiring;
    const log = this.#log;
    if (this.ending) return;
    void wiring.pool.aborted.then(() => {
      log.fatal({ event: 'fatal', cause: 'native_abort' }, NATIVE_ABORT);
      this.stop('fatal', NATIVE_ABORT);
    });
    const [failure, loginProblems] = await Promise.all([wiring.pool.start(), this.#startLogin()]);
    if (this.ending) return;
    const { routing } = wiring.routes;
    // A module that does not load fails for auth() too, and the handler's account of that says more.
    const problems = failure || !routing ? wiring.routes.problems : loginProblems;
    if (failure || !routing || problems.length > 0) {
      if (failure && problems.length === 0) {
        this.#startFailure = failure;
        log.fatal({ event: 'cannot-start', ...errorFields(failure) }, `The worker cannot start: ${failure.message}`);
      } else {
        logBadSettings(log, problems);
      }
      return this.stop('settings', failure?.message ?? problems.join('\n'));
    }
    this.#phase = 'running';
    wiring.consumer.join(readingOf(routing));
    const { threads, protocol, concurrency, ordering, spell } = this.#settings;
    const { topics } = routing;
    const routes = wiring.routes.names;
    const batches = routing.routes.some((route) => route.batches);
    wiring.absentTopics.watch(topics);
    // Under KIP-848 librdkafka says nothing of a classic group that the broker will not convert.
    const notJoined = `Not in the group yet. If its members use cooperative-sticky, the broker cannot convert it to ${spell('kafka.group.protocol')}=consumer while they run: this member joins when the last has stopped`;
    const warnIfNotJoined = (): void =>
      void (this.ending || wiring.joined || log.warn({ event: 'not-joined' }, notJoined));
    if (protocol === 'consumer') setTimeout(warnIfNotJoined, JOIN_PATIENCE_MS).unref();
    log.info(
      { event: 'started', version, topics, routes, batches, threads, concurrency, ordering, protocol },
      'Threads are set up; joining the group',
    );
  }

  /** Once this has returned, no record of these topics starts, and those of all others may. Each has when it was paused. */
  pauseOnly(topics: ReadonlyMap<string, number>): void {
    this.#wiring.engine.pause(({ topic }) => topics.has(topic), topics);
    this.#wiring.wake();
  }

  /** Once it has joined. `done` is called when all that its partitions hold now has finished and is committed. */
  whenIdle(done: () => void): void {
    this.#wiring.engine.whenCaughtUp(done);
    this.#wiring.wake();
  }

  /** By topic. */
  get stats(): Engine['stats'] {
    return this.#wiring.engine.stats;
  }

  /** Gets threads ready for a reload. */
  standBy(): void {
    if (!this.ending) this.#wiring.pool.standBy();
  }

  /** Loads the handler anew, and stays in the group. If that fails, the old one goes on, and it resolves with why. */
  async reload(): Promise<Failure | undefined> {
    const failure = await this.#wiring.pool.reload();
    if (!failure) this.#wiring.engine.retryAll();
    this.#wiring.wake();
    return failure;
  }

  /** Drains, commits and leaves the group. After a bug it does none of that. */
  stop(fault?: Fault, reason = ''): void {
    if (this.#phase === 'stopped') return;
    const again = this.ending;
    if (fault === 'bug' || !this.#fault) [this.#fault, this.#reason] = [fault, reason];
    this.#phase = this.#fault ? 'failed' : 'stopping';
    if (!again) this.#listener.stopping();
    if (fault === 'bug') return this.#listener.stopped({ clean: false, closed: false });
    if (again) return;
    void shutDown(this.#wiring, this.#settings, this.#log).then((ending) => {
      if (!this.#fault) this.#phase = 'stopped';
      this.#listener.stopped(ending);
    });
    this.#wiring.wake();
  }

  /** After a stop that did not close everything, for a process that lives on. It may take until the session ends. */
  async close(): Promise<void> {
    await this.#wiring.close();
  }

  /** Resolves to what is wrong with the source of tokens. */
  async #startLogin(): Promise<readonly string[]> {
    const { tokens, metrics } = this.#wiring;
    if (!tokens) return [];
    return startTokens(tokens, this.#settings, {
      refreshed: (expiresAtMs) => {
        metrics.tokenAsked('ok', expiresAtMs);
        this.#log.debug({ event: 'token-refreshed', expiresAt: new Date(expiresAtMs) }, 'auth() has given a token');
      },
      failed: (diagnosis) => {
        metrics.tokenAsked('failed');
        this.#wiring.problem(diagnosis);
      },
    }).then(
      () => [],
      (error: SettingsError) => error.problems,
    );
  }

  #checkJoined(): void {
    if (this.#joined || this.#phase !== 'running' || !this.#wiring.joined) return;
    this.#joined = true;
    this.#listener.joined?.();
  }
}
