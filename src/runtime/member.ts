import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { Consumer } from '../kafka/consumer.js';
import { errorFields, logBadSettings } from '../observe/event-log.js';
import type { Phase } from '../observe/lag-reason.js';
import type { Metrics } from '../observe/metrics.js';
import type { Status } from '../observe/status.js';
import { consumerOptionsOf, readingOf } from './client-options.js';
import { shutDown, type Ending } from './shutdown.js';
import { reportSilentProblems } from './silent-problems.js';
import { version } from './version.js';
import { Wiring, type Fault } from './wiring.js';

export type { Ending, Fault };

export interface MemberListener {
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

  /** Rejects when librdkafka refuses the settings. It neither loads the handler nor joins. */
  static async create(settings: Settings, log: Logger, listener: MemberListener): Promise<Member> {
    return new Member(settings, log, listener, await Consumer.create(consumerOptionsOf(settings)));
  }

  private constructor(settings: Settings, log: Logger, listener: MemberListener, consumer: Consumer) {
    this.#settings = settings;
    this.#log = log;
    this.#listener = listener;
    const wiring = (this.#wiring = new Wiring(settings, log, consumer, (fault) => this.stop(fault)));
    consumer.listen(wiring);
    wiring.loop.start();
  }

  get phase(): Phase {
    return this.#phase;
  }

  /** Why it could not go on, if it could not: a bug, or else the first reason. */
  get fault(): Fault | undefined {
    return this.#fault;
  }

  get ending(): boolean {
    return this.#phase === 'stopping' || this.#phase === 'failed';
  }

  get metrics(): Metrics {
    return this.#wiring.metrics;
  }

  status(): Status {
    return this.#wiring.monitor.status(this.#phase, this.#phase === 'running' && this.#wiring.hasEpoch);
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
      log.fatal(
        { event: 'fatal', cause: 'native_abort' },
        "A native module of the handler's aborted as its thread ended, so the worker stops: mend what ended the thread, or update the module",
      );
      this.stop('fatal');
    });
    const failure = await wiring.pool.start();
    if (this.ending) return;
    const { routing, problems } = wiring.routes;
    if (failure || !routing) {
      if (failure && problems.length === 0) {
        log.fatal({ event: 'cannot-start', ...errorFields(failure) }, `The worker cannot start: ${failure.message}`);
      } else {
        logBadSettings(log, problems);
      }
      return this.stop('settings');
    }
    this.#phase = 'running';
    wiring.consumer.join(readingOf(routing));
    const { threads, protocol, variables } = this.#settings;
    const { KEYLANE_CONCURRENCY: concurrency, KEYLANE_ORDERING: ordering } = variables;
    const { topics } = routing;
    const routes = wiring.routes.names;
    const batches = routing.routes.some((route) => route.batches);
    if (protocol === 'consumer') reportSilentProblems(wiring, topics, log, () => !this.ending);
    log.info(
      { event: 'started', version, topics, routes, batches, threads, concurrency, ordering, protocol },
      'Threads are set up; joining the group',
    );
  }

  /** Drains, commits and leaves the group. After a bug it does none of that. */
  stop(fault?: Fault): void {
    const again = this.ending;
    this.#fault = fault === 'bug' ? fault : (this.#fault ?? fault);
    this.#phase = this.#fault ? 'failed' : 'stopping';
    if (!again) this.#listener.stopping();
    if (fault === 'bug') return this.#listener.stopped({ clean: false, closed: false });
    if (again) return;
    void shutDown(this.#wiring, this.#settings, this.#log).then((ending) => this.#listener.stopped(ending));
    this.#wiring.wake();
  }
}
