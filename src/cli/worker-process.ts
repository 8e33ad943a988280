import type { Logger } from 'pino';
import type { Env } from '../config/environment.js';
import { heapFlagWarnings } from '../config/heap-flags.js';
import { readSettings, SettingsError, type Settings } from '../config/settings.js';
import { addon } from '../kafka/addon.js';
import { logBadSettings, logCrash } from '../observe/event-log.js';
import { createLogger } from '../protocol/logger.js';
import { finishOutput, finishOutputNow } from '../protocol/output-main.js';
import { logBindingsOf, metricsOf } from '../runtime/host.js';
import { listen } from '../runtime/listen.js';
import { Member, type Ending, type Fault, type MemberListener } from '../runtime/member.js';
import { unblockStdio } from './main-stdio.js';
import { Reloader } from './reloader.js';

const EXIT_STATUSES: Record<Fault, number> = { settings: 2, fatal: 1, bug: 1 };
const EXIT_PATIENCE_MS = 5000;
/** The last lines stop waiting this long before the deadline, whose exit status is that of a failed stop. */
const BEFORE_DEADLINE_MS = 100;

/** The life of `keylane run`, from the environment to the exit. */
export async function runWorkerProcess(env: Env, watch: boolean): Promise<void> {
  unblockStdio();
  let settings: Settings;
  try {
    settings = readSettings(env, (name, value) => addon.checkProperty(name, value));
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    logBadSettings(createLogger('info', {}), error.problems);
    await finishOutput(EXIT_PATIENCE_MS);
    process.exit(2);
  }
  await new WorkerProcess(settings).start(watch);
}

/** Turns signals into a member's stop, and that into an exit status. */
class WorkerProcess implements MemberListener {
  readonly #settings: Settings;
  readonly #log: Logger;
  #member: Member | undefined;
  #deadlineMs = Infinity;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#log = createLogger(settings.logLevel, logBindingsOf(settings));
  }

  async start(watch: boolean): Promise<void> {
    const settings = this.#settings;
    const log = this.#log;
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => this.#signalled(signal));
    process.on('uncaughtException', (error) => {
      logCrash(log, error);
      this.#exitNow(EXIT_STATUSES.bug);
    });
    const heapBytes = settings.workerHeapBytes;
    const heapWarnings = heapFlagWarnings(heapBytes, process.env.NODE_OPTIONS, process.execArgv);
    for (const warning of [...settings.warnings, ...heapWarnings]) log.warn({ event: 'odd-settings' }, warning);

    const reloader = watch ? new Reloader(log) : undefined;
    try {
      const host = { log, metrics: metricsOf(settings, log, true), sources: reloader?.add };
      this.#member = await Member.create(settings, host, this);
    } catch (error) {
      log.fatal({ event: 'cannot-start' }, `librdkafka refuses the KAFKA_* settings: ${(error as Error).message}`);
      return this.#exit(EXIT_STATUSES.settings, false);
    }
    await listen(this.#member, settings, log);
    await this.#member.start();
    reloader?.start(this.#member);
  }

  stopping(): void {
    if (this.#deadlineMs < Infinity) return;
    const timeoutMs = this.#settings.shutdownTimeout;
    this.#deadlineMs = performance.now() + timeoutMs;
    addon.exitAfter(timeoutMs, this.#exitStatus(false));
  }

  stopped({ clean, closed }: Ending): void {
    if (this.#member?.fault === 'bug') return this.#exitNow(EXIT_STATUSES.bug);
    const status = this.#exitStatus(clean);
    this.#log.info({ event: 'stopped', status }, 'Stopped');
    void this.#exit(status, closed);
  }

  get #patienceMs(): number {
    return Math.min(EXIT_PATIENCE_MS, this.#deadlineMs - BEFORE_DEADLINE_MS - performance.now());
  }

  #exitNow(status: number): void {
    finishOutputNow(this.#patienceMs);
    exitAtOnce(status);
  }

  async #exit(status: number, closed: boolean): Promise<void> {
    await finishOutput(this.#patienceMs);
    if (!closed) return exitAtOnce(status);
    // A handler may have left a blocking call in libuv's pool, for which an ordinary exit would wait.
    addon.exitAfter(Math.max(0, this.#patienceMs), status);
    process.exit(status);
  }

  #exitStatus(clean: boolean): number {
    const fault = this.#member?.fault;
    return fault ? EXIT_STATUSES[fault] : clean ? 0 : 1;
  }

  #signalled(signal: string): void {
    const member = this.#member;
    const message = member?.ending ? 'Stopping already' : 'Stopping: draining, committing and leaving the group';
    this.stopping();
    this.#log.info({ event: 'stopping', signal }, message);
    if (member) member.stop();
    else this.#exitNow(0);
  }
}

/** An ordinary exit could hang on a thread. The addon ends the process from one of its own, and nothing runs meanwhile. */
function exitAtOnce(status: number): void {
  addon.exitAfter(0, status);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}
