import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import type { Env } from '../config/environment.js';
import { heapFlagWarnings } from '../config/heap-flags.js';
import { readSettings, SettingsError, type Settings } from '../config/settings.js';
import { addon } from '../kafka/addon.js';
import { Consumer } from '../kafka/consumer.js';
import { errorFields } from '../observe/event-log.js';
import { serve } from '../observe/http.js';
import { createLogger } from '../protocol/logger.js';
import { consumerOptionsOf } from '../runtime/client-options.js';
import { Member, type ExitStatus } from '../runtime/member.js';
import { logBindingsOf } from '../runtime/pool-wiring.js';
import { routesOf, type Phase } from '../runtime/routes.js';
import { shutDown } from '../runtime/shutdown.js';
import { reportSilentProblems } from '../runtime/silent-problems.js';
import { version } from '../runtime/version.js';

const EXIT_PATIENCE_MS = 5000;

/** The life of `keylane run`, from the environment to the exit. */
export async function runWorkerProcess(env: Env): Promise<void> {
  let settings: Settings;
  try {
    settings = readSettings(env, (name, value) => addon.checkProperty(name, value));
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    createLogger('info', {}).fatal(
      { event: 'bad-settings', problems: error.problems },
      `Bad settings: ${error.problems.join('; ')}`,
    );
    process.exit(2);
  }
  await new WorkerProcess(settings).start();
}

class WorkerProcess {
  readonly #settings: Settings;
  readonly #log: Logger;
  #member: Member | undefined;
  #phase: Phase = 'starting';
  #status: ExitStatus = 0;
  #hasDeadline = false;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#log = createLogger(settings.variables.KEYLANE_LOG_LEVEL, logBindingsOf(settings));
  }

  async start(): Promise<void> {
    const settings = this.#settings;
    const log = this.#log;
    for (const signal of ['SIGTERM', 'SIGINT']) {
      process.on(signal, () => {
        const message = this.#ending ? 'Stopping already' : 'Stopping: draining, committing and leaving the group';
        // The deadline comes first, because a line waits for as long as nobody reads stdout.
        this.#setDeadline();
        log.info({ event: 'stopping', signal }, message);
        this.#stop(0);
      });
    }
    // The core's state cannot be trusted after this, so nothing more is committed.
    process.on('uncaughtException', (error) => {
      log.fatal({ event: 'crash', err: error }, 'Keylane has hit a bug, and exits without committing');
      addon.exitAfter(0, 1);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    });
    const heapBytes = settings.variables.KEYLANE_WORKER_HEAP_BYTES;
    const heapWarnings = heapFlagWarnings(heapBytes, process.env.NODE_OPTIONS, process.execArgv);
    for (const warning of [...settings.warnings, ...heapWarnings]) log.warn({ event: 'odd-settings' }, warning);

    let member: Member;
    try {
      const consumer = await Consumer.create(consumerOptionsOf(settings));
      member = this.#member = new Member(settings, log, consumer, (status) => this.#stop(status));
      consumer.listen(member);
      member.loop.start();
      if (settings.variables.KEYLANE_DEAD_LETTER_TOPIC !== undefined) member.publisher.open();
    } catch (error) {
      return this.#refuse(`librdkafka refuses the KAFKA_* settings: ${(error as Error).message}`);
    }
    if (!(await this.#listen(member)) || this.#ending) return;

    void member.pool.aborted.then(() => {
      log.fatal(
        { event: 'fatal', cause: 'native_abort' },
        "A native module of the handler's aborted as its thread ended, so the worker stops: mend what ended the thread, or update the module",
      );
      this.#stop(1);
    });
    const failure = await member.pool.start();
    if (this.#ending) return;
    if (failure) return this.#refuse(`The worker cannot start: ${failure.message}`, errorFields(failure));
    this.#phase = 'running';
    member.consumer.join();
    const { threads, protocol, variables } = settings;
    const { KEYLANE_TOPICS: topics, KEYLANE_CONCURRENCY: concurrency, KEYLANE_ORDERING: ordering } = variables;
    if (protocol === 'consumer') reportSilentProblems(member, topics, log, () => !this.#ending);
    log.info(
      { event: 'started', version, topics, threads, concurrency, ordering, protocol },
      'Threads are set up; joining the group',
    );
  }

  get #ending(): boolean {
    return this.#phase === 'stopping' || this.#phase === 'failed';
  }

  async #listen(member: Member): Promise<boolean> {
    const address = this.#settings.variables.KEYLANE_HTTP_ADDRESS;
    if (address === 'off') return true;
    try {
      const onError = (err: unknown): void => this.#log.error({ event: 'http-failed', err }, 'An HTTP route failed');
      const server = await serve(
        address.host,
        address.port,
        routesOf(member, () => this.#phase),
        onError,
      );
      const { port } = server.address() as AddressInfo;
      this.#log.info({ event: 'listening', host: address.host, port }, 'Serving metrics and probes');
      return true;
    } catch (error) {
      this.#refuse(`KEYLANE_HTTP_ADDRESS cannot be used (${(error as Error).message}): choose another, or off`);
      return false;
    }
  }

  #refuse(message: string, fields: object = {}): void {
    this.#log.fatal({ event: 'cannot-start', ...fields }, message);
    this.#stop(2);
  }

  #setDeadline(): void {
    if (!this.#hasDeadline) addon.exitAfter(this.#settings.variables.KEYLANE_SHUTDOWN_TIMEOUT, this.#status || 1);
    this.#hasDeadline = true;
  }

  #stop(status: ExitStatus): void {
    this.#status ||= status;
    const again = this.#ending;
    this.#phase = this.#status === 0 ? 'stopping' : 'failed';
    if (again) return;
    this.#setDeadline();
    if (!this.#member) return addon.exitAfter(0, this.#status);
    void shutDown(this.#member, this.#settings, this.#log).then(({ clean, closed }) => {
      const exitStatus = this.#status || (clean ? 0 : 1);
      this.#log.info({ event: 'stopped', status: exitStatus }, 'Stopped');
      // A handler may have left a blocking call in libuv's pool, for which an ordinary exit would wait.
      addon.exitAfter(closed ? EXIT_PATIENCE_MS : 0, exitStatus);
      if (closed) process.exit(exitStatus);
    });
    this.#member.wake();
  }
}
