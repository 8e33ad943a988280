import type { CoreEvent } from '../../src/core/common/index.js';
import type { PlacedRoute, DeadLetter, Ports } from '../../src/core/common/index.js';
import { Timers } from '../../src/core/common/timers.js';
import { Failures } from '../../src/core/failure/failures.js';
import { OffsetLinks } from '../../src/core/group/offset-tracker.js';
import type { Range } from '../../src/core/group/gap-map.js';
import { Partition } from '../../src/core/group/partition.js';
import { TopicStats } from '../../src/core/group/topic-stats.js';
import { RecordBuffer } from '../../src/core/records/record-buffer.js';
import { Dispatcher } from '../../src/core/lanes/dispatcher.js';
import { Scheduler } from '../../src/core/schedule/scheduler.js';
import { Runner } from '../../src/core/threads/runner.js';
import { slotsOf, ticketsFor } from '../../src/core/threads/thread-queue.js';
import { createCallTable, FAILED, FINISHED, OVERDUE, type CallTable } from '../../src/protocol/call-table.js';
import type { Failure } from '../../src/protocol/messages.js';
import { createRecordColumns } from '../../src/protocol/record-columns.js';
import { ENTRY_AFTER, ENTRY_RECORD, ENTRY_TICKET, ENTRY_WORDS, type RunHead } from '../../src/protocol/slab.js';
import { Random } from '../sim/random.js';

export const FAILURE: Failure = { kind: 'error', name: 'Error', message: 'it failed' };

const DEFAULTS = {
  name: 'default',
  index: 0,
  threads: 2,
  concurrency: 256,
  ordering: 'key',
  bufferBytes: 2 ** 26,
  handlerTimeoutMs: 0,
  retryBackoffMs: 200,
  retryBackoffMaxMs: 30_000,
  maxAttempts: 3,
  outageDetection: true,
};

/** What one attempt does: it takes `ms`, and then ends as `end` says. With nothing, it finishes. */
export interface Conduct {
  ms: number;
  /** It ends before its call returns, in no time. */
  returns?: boolean;
  end?: () => Failure | 'exit' | undefined | false;
}

interface RigThread {
  callTable: CallTable;
  runner: Runner;
  /** By ticket, the record of each call. */
  records: number[][];
  failures: Map<number, Failure>;
  running: Set<number>;
  /** Until then it reads no message. */
  deafUntilMs: number;
  dead: boolean;
}

/** The real scheduler, failure policy and runners on a fake clock, with no group and no broker. Records are numbered as they are added. */
export class SchedulerRig {
  nowMs = 1000;
  leaseUntilMs = Infinity;
  finished = 0;
  /** How many records have been copied into slabs. */
  packed = 0;
  readonly dispatcher: Dispatcher;
  readonly scheduler: Scheduler;
  readonly failures: Failures;
  readonly partitions: Partition[];
  readonly threads: RigThread[] = [];
  readonly deadLetters: DeadLetter[] = [];
  readonly outagesAtMs: number[] = [];
  onEvent: (event: CoreEvent) => void = () => undefined;
  /** `beside` are the other records that run in the thread. */
  handle: (record: number, beside: ReadonlySet<number>) => Conduct = () => ({ ms: 1 });

  readonly #settings: PlacedRoute;
  readonly #buffer = new RecordBuffer();
  readonly #world = new Timers(() => this.nowMs);
  readonly #timers = new Timers(() => this.nowMs);
  readonly #columns = createRecordColumns(1);
  #added = 0;
  #tickAtMs = 0;

  /** `inherited` is what an earlier owner finished of each partition. */
  constructor(settings: Partial<PlacedRoute> = {}, { partitions = 1, seed = 1, inherited = [] as Range[] } = {}) {
    const random = new Random(seed);
    this.#settings = { ...DEFAULTS, ...settings } as PlacedRoute;
    const ports = {
      nowMs: () => this.nowMs,
      wallMs: () => this.nowMs,
      random: () => random.next(),
      emit: (event: CoreEvent) => {
        if (event.type === 'outage' && event.active) this.outagesAtMs.push(this.nowMs);
        this.onEvent(event);
      },
      deadLetter: (letter: DeadLetter, done: () => void) => {
        this.deadLetters.push(letter);
        this.after(2, done);
      },
      threads: {
        send: (index: number, entries: Int32Array, _: number, run?: RunHead) =>
          this.#send(this.threads[index], entries.slice(), run),
        abort: (index: number, ticket: number) => (this.threads[index].callTable.states[ticket] = OVERDUE),
        kill: (index: number) => this.after(1, () => this.kill(index)),
        takeFailure: (index: number, ticket: number) => {
          const failure = this.threads[index].failures.get(ticket);
          this.threads[index].failures.delete(ticket);
          return failure;
        },
      },
    } as unknown as Ports;
    const dispatcher = (this.dispatcher = new Dispatcher(this.#buffer, this.#settings, this.#timers, ports.kafka));
    const links = new OffsetLinks();
    this.failures = new Failures(this.#settings, ports, this.#timers, this.#buffer, dispatcher);
    this.scheduler = new Scheduler(this.#settings, ports, this.#buffer, dispatcher, this.failures);
    this.partitions = Array.from({ length: partitions }, (_, id) => {
      const partition = new Partition({ topic: 't', partition: id, id }, id, links, new TopicStats());
      partition.moveTo('active');
      partition.tracker.start(0, 0, inherited);
      return partition;
    });
    for (let index = 0; index < this.#settings.threads; index++) this.#spawn(index);
  }

  get unfinished(): number {
    return this.#buffer.records;
  }

  add(count: number, keyOf: (record: number) => number = (record) => record): void {
    const columns = this.#columns;
    for (let left = count; left > 0; left--) {
      const id = this.#added++;
      const key = keyOf(id);
      const partition = this.partitions[key % this.partitions.length];
      [columns.ids[0], columns.offsets[0], columns.hashes[0]] = [id, partition.tracker.next, key];
      this.#buffer.take(partition, columns, 1);
    }
  }

  after(delayMs: number, task: () => void): void {
    this.#world.after(delayMs, task);
  }

  /** Runs until the condition holds after a tick. False when the time ran out first. */
  run(mostMs: number, done: () => boolean = () => false): boolean {
    for (const endMs = this.nowMs + mostMs; this.nowMs < endMs;) {
      this.nowMs = Math.max(this.nowMs, Math.min(this.#tickAtMs, this.#world.nextDueMs));
      this.#world.run(this.nowMs);
      if (this.nowMs < this.#tickAtMs) continue;
      this.#tick();
      if (done()) return true;
    }
    return false;
  }

  kill(index: number): void {
    if (this.threads[index].dead) return;
    this.threads[index].dead = true;
    this.after(1, () => this.scheduler.threadDown(index, { kind: 'error', name: 'ThreadDied', message: 'it exited' }));
    this.after(20, () => this.#spawn(index));
  }

  #tick(): void {
    const { scheduler } = this;
    scheduler.collect(this.nowMs);
    this.#timers.run(this.nowMs);
    scheduler.dispatch(this.partitions, this.leaseUntilMs, 4096);
    this.#tickAtMs = Math.min(
      this.nowMs + (scheduler.busy ? 10 : 100),
      Math.max(this.nowMs + 1, Math.min(this.#timers.nextDueMs, scheduler.dueAtMs)),
    );
  }

  #spawn(index: number): void {
    const slots = slotsOf(index, this.#settings.threads, this.#settings.concurrency);
    const callTable = createCallTable(ticketsFor(slots));
    const later = (delayMs: number, task: () => void) => this.after(delayMs, () => thread.dead || task());
    const runner = new Runner(callTable, slots, {
      nowMs: () => this.nowMs,
      start: (ticket, call) => {
        const record = thread.records[ticket][call];
        const { ms, end, returns } = this.handle(record, thread.running);
        thread.running.add(record);
        const finish = () => {
          const failure = end?.();
          if (failure === 'exit') return this.kill(index);
          thread.running.delete(record);
          if (failure) thread.failures.set(ticket, failure);
          else this.finished++;
          runner.settle(ticket, failure ? FAILED : FINISHED);
        };
        if (returns) finish();
        else later(ms, finish);
      },
      discard: () => undefined,
      notify: () => (this.#tickAtMs = Math.min(this.#tickAtMs, this.nowMs + 0.5)),
      waits: () => false,
      afterMicrotasks: (callback) => later(0.002, callback),
      afterTurn: (callback) => later(0.05, callback),
      afterMs: later,
    });
    const state = { records: [], failures: new Map(), running: new Set<number>(), deafUntilMs: 0, dead: false };
    const thread: RigThread = (this.threads[index] = { callTable, runner, ...state });
    this.scheduler.threadUp(index, callTable);
  }

  #send(thread: RigThread, slab: Int32Array, run?: RunHead): void {
    this.packed += slab.length / ENTRY_WORDS;
    // Each arrives a little after the one before, so that slabs keep their order.
    thread.deafUntilMs = Math.max(thread.deafUntilMs, this.nowMs + 0.1) + 1e-6;
    this.after(thread.deafUntilMs - this.nowMs, () => {
      if (thread.dead) return;
      for (let at = 0; !run && at < slab.length; at += ENTRY_WORDS) {
        thread.records[slab[at + ENTRY_TICKET]] = [slab[at + ENTRY_RECORD]];
        thread.runner.accept(slab[at + ENTRY_TICKET], slab[at + ENTRY_AFTER]);
      }
      if (run) {
        thread.records[run.ticket] = [...slab];
        thread.runner.acceptRun(run.ticket, run.after, run.slot, slab.length);
      }
      thread.runner.run();
    });
  }
}
