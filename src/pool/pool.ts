import { createRequire } from 'node:module';
import type { EventLoopUtilization } from 'node:perf_hooks';
import { Piscina } from 'piscina';
import { backoffMs } from '../core/backoff.js';
import type { Assignment, ThreadsPort } from '../core/ports.js';
import { slotsOf, ticketsFor } from '../core/seat.js';
import { createBoard, type Board } from '../protocol/board.js';
import type {
  AbortReason,
  Failure,
  OutgoingRecord,
  PartitionHook,
  ThreadStats,
  ThreadTask,
  TopicPartition,
} from '../protocol/messages.js';
import { Thread, type Death } from './thread.js';

const BUSY_WINDOW_MS = 2000;
/**
 * Node gives a thread that runs out of heap 16 MB more in which to die. One collection of a larger young generation,
 * such as Node 24's, can need more than that, and then aborts the whole process. V8 uses a third of this at a time.
 */
const YOUNG_GENERATION_MB = 24;

export interface PoolOptions extends Pick<ThreadTask, 'handlerPath' | 'group' | 'logLevel' | 'logBindings'> {
  threads: number;
  concurrency: number;
  heapBytes: number | undefined;
}

export interface PoolListener {
  /** The thread can take records. */
  up(thread: number, board: Board): void;
  /** The thread has stopped, and another is on its way. `stats` are its last. */
  down(thread: number, death: Death, stats: ThreadStats): void;
  wake(): void;
  pack(entries: Int32Array): ArrayBuffer;
  produce(record: OutgoingRecord, done: (failure?: Failure) => void): void;
}

export interface ThreadReport extends ThreadStats {
  /** How much of the last seconds its event loop was not idle. */
  busyRatio: number;
}

/** The worker threads. Each has one long-lived Piscina task, and is replaced when it dies. */
export class Pool implements ThreadsPort {
  readonly #options: PoolOptions;
  readonly #listener: PoolListener;
  readonly #piscina: Piscina;
  readonly #threads: (Thread | undefined)[] = [];
  /** By epoch: the partitions for which every thread, a new one too, must have run `onAssigned`. */
  readonly #assigned = new Map<number, Assignment>();
  readonly #busyRatios: number[] = [];
  readonly #utilization = new WeakMap<Thread, EventLoopUtilization>();
  readonly #sampler = setInterval(() => this.#sample(), BUSY_WINDOW_MS).unref();
  #turn = 0;
  #closing = false;

  constructor(options: PoolOptions, listener: PoolListener) {
    this.#options = options;
    this.#listener = listener;
    this.#piscina = new Piscina({
      filename: createRequire(import.meta.url).resolve('#thread'),
      minThreads: options.threads,
      maxThreads: options.threads,
      // The default would freeze an idle thread's timers and sockets.
      atomics: 'disabled',
      recordTiming: false,
      resourceLimits: {
        maxYoungGenerationSizeMb: YOUNG_GENERATION_MB,
        ...(options.heapBytes && { maxOldGenerationSizeMb: options.heapBytes / 2 ** 20 }),
      },
    });
    // A thread with no task has nothing of ours to lose, and Piscina replaces it.
    this.#piscina.on('error', () => undefined);
  }

  /** Resolves when every thread is set up, or with why one could not be. */
  start(): Promise<Failure | undefined> {
    return new Promise((resolve) => {
      let left = this.#options.threads;
      for (let index = 0; index < this.#options.threads; index++) {
        this.#spawn(index, 0, (failure) => {
          if (failure || --left === 0) resolve(failure);
        });
      }
    });
  }

  reports(): ThreadReport[] {
    return this.#threads.map((thread, index) => ({
      ...(thread?.stats ?? { heapBytes: 0, gcSeconds: 0 }),
      busyRatio: this.#busyRatios[index] ?? 0,
    }));
  }

  send(thread: number, entries: Int32Array): void {
    this.#threads[thread]?.post(this.#listener.pack(entries));
  }

  abort(thread: number, ticket: number, reason: AbortReason): void {
    this.#threads[thread]?.post({ type: 'abort', ticket, reason });
  }

  takeFailure(thread: number, ticket: number): Failure {
    const found = this.#threads[thread];
    if (!found) throw new Error(`thread ${thread} is gone`);
    return found.takeFailure(ticket);
  }

  kill(thread: number): void {
    const message = 'the handler ran past KEYLANE_HANDLER_TIMEOUT and did not stop, so its thread was replaced';
    this.#threads[thread]?.kill({ cause: 'timeout', failure: { kind: 'error', name: 'TimeoutError', message } });
  }

  hook(name: PartitionHook, partitions: readonly Assignment[], done: (failure?: Failure) => void): void {
    for (const partition of partitions) {
      if (name === 'onAssigned') this.#assigned.set(partition.epoch, partition);
      else this.#assigned.delete(partition.epoch);
    }
    void Promise.all(this.#ready().map((thread) => thread.hook(name, partitions))).then((failures) => {
      done(failures.find(Boolean));
      this.#listener.wake();
    });
  }

  startOffset(
    { topic, partition }: TopicPartition,
    committed: number | undefined,
    done: (offset: number | undefined, failure?: Failure) => void,
  ): void {
    const ready = this.#ready();
    const failure: Failure = { kind: 'error', name: 'ThreadDied', message: 'no thread is running' };
    const thread = ready.at(this.#turn++ % ready.length);
    const answered = thread?.call({ name: 'startOffset', partition: { topic, partition, committed } });
    void (answered ?? Promise.resolve({ offset: undefined, failure })).then((answer) => {
      done(answer.offset, answer.failure);
      this.#listener.wake();
    });
  }

  /** Runs `teardown` in every thread, and returns what it threw. No thread is replaced from now on. */
  async teardown(): Promise<Failure[]> {
    this.#closing = true;
    const answers = await Promise.all(this.#ready().map((thread) => thread.call({ name: 'teardown' })));
    return answers.flatMap(({ failure }) => failure ?? []);
  }

  /** Resolves when every thread has stopped. */
  close(): Promise<void> {
    this.#closing = true;
    clearInterval(this.#sampler);
    return this.#piscina.destroy();
  }

  #ready(): Thread[] {
    return this.#threads.filter((thread): thread is Thread => thread?.calls !== undefined);
  }

  /** `failures` counts the lives in a row that ended before they took records. */
  #spawn(index: number, failures: number, onFirstLife?: (failure?: Failure) => void): void {
    if (this.#closing) return;
    const { threads, concurrency, handlerPath, group, logLevel, logBindings } = this.#options;
    const slots = slotsOf(index, threads, concurrency);
    const board = createBoard(ticketsFor(slots));
    const task = { handlerPath, group, logLevel, logBindings, board, slots, workerIndex: index, workerCount: threads };
    let up = false;
    const thread: Thread = new Thread(this.#piscina, task, {
      wake: () => this.#listener.wake(),
      produce: (record, done) => {
        if (!this.#closing) this.#listener.produce(record, done);
      },
      ready: () => {
        void thread.hook('onAssigned', [...this.#assigned.values()]).then((failure) => {
          if (this.#threads[index] !== thread) return;
          if (failure) return thread.kill({ cause: 'setup', failure });
          up = true;
          this.#listener.up(index, board);
          onFirstLife?.();
        });
      },
      died: (death) => {
        if (this.#closing) return;
        if (!up && onFirstLife) return onFirstLife(death.failure);
        this.#listener.down(index, death, thread.stats);
        this.#threads[index] = undefined;
        const delayMs = up ? 0 : backoffMs(failures + 1, 200, 10_000, Math.random());
        setTimeout(() => this.#spawn(index, up ? 0 : failures + 1), delayMs);
      },
    });
    this.#threads[index] = thread;
  }

  /** Measured from here, because a thread that spins reports nothing. */
  #sample(): void {
    this.#threads.forEach((thread, index) => {
      const meter = thread?.worker?.performance;
      if (!thread || !meter) return;
      const now = meter.eventLoopUtilization();
      const before = this.#utilization.get(thread);
      this.#busyRatios[index] = (before ? meter.eventLoopUtilization(now, before) : now).utilization || 0;
      this.#utilization.set(thread, now);
    });
  }
}
