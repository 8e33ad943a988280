import type { Board } from '../protocol/board.js';
import type { Failure, TopicPartition } from '../protocol/messages.js';
import { Timers, type CoreSettings, type Ports, type Trigger } from './common/index.js';
import { Failures } from './failure/index.js';
import { Intake, LogWatch } from './fetch/index.js';
import { Committer, Ownership, Starter, TopicWatch, type TopicStats } from './group/index.js';
import { RecordBuffer } from './records/index.js';
import { Dispatcher, Scheduler } from './schedule/index.js';
import { countRunning, describePartition, type Rooms, type Snapshot } from './snapshot.js';
import { StallWatch } from './stall-watch.js';

const IDLE_TICK_MS = 100;
/** A thread that computes cannot say that it has finished something, so its ring is read this often. */
const BUSY_TICK_MS = 10;
const CHANGING_TICK_MS = 2;
const NAMED_RECORDS = 10;
/** An audit visits every buffered record, which takes a few milliseconds when the buffer is full. */
const AUDIT_INTERVAL_MS = 10_000;

/** One member's decisions. Tell it what happens, and call `tick` soon after that and whenever it asks. */
export class Engine {
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #rooms: Rooms;
  readonly #scheduler: Scheduler;
  readonly #ownership: Ownership;
  readonly #logWatch: LogWatch;
  readonly #topicWatch: TopicWatch;
  readonly #stallWatch: StallWatch;
  #auditAtMs = 0;
  /** What a tick or an audit has thrown. Commits go out only in a tick, and none follows this. */
  #broken: { error: unknown } | undefined;

  constructor(settings: CoreSettings, ports: Ports) {
    this.#settings = settings;
    this.#ports = ports;
    const timers = (this.#timers = new Timers(() => ports.nowMs()));
    const buffer = new RecordBuffer();
    const dispatcher = new Dispatcher(buffer, settings.ordering);
    const failures = new Failures(settings, ports, timers, buffer, dispatcher);
    this.#scheduler = new Scheduler(settings, ports, buffer, dispatcher, failures);

    const topics = new TopicWatch(settings, ports, (partition) => ownership.recreated(partition));
    const committer = new Committer(settings, ports, topics, {
      confirm: () => ownership.confirmMember(),
      unknown: () => ownership.lose('session_timeout'),
    });
    const starter = new Starter(settings, ports, timers, committer, topics);
    const ownership: Ownership = new Ownership(settings, ports, { records: this.#scheduler, committer, starter });
    this.#ownership = ownership;
    this.#topicWatch = topics;

    const intake = new Intake(settings.bufferBytes, ports, buffer, {
      isSameTopic: (partition, topicId) => topics.confirm(partition, topicId),
      reset: (partition, { message, truncatedAt }) => ownership.reset(partition, { reason: message, to: truncatedAt }),
      stopped: (partition) => ownership.fetcherStopped(partition),
    });
    this.#logWatch = new LogWatch(ports);
    this.#rooms = { intake, buffer, dispatcher, failures, committer };
    this.#stallWatch = new StallWatch(settings, ports, this.#rooms);
  }

  /** By topic. */
  get stats(): ReadonlyMap<string, Readonly<TopicStats>> {
    return this.#ownership.stats;
  }

  /** Makes a topic's counts exist, at zero, before any of it is assigned. */
  expectTopic(topic: string): void {
    this.#ownership.statsOf(topic);
  }

  assigned(partitions: readonly TopicPartition[]): void {
    this.#ownership.assigned(partitions);
  }

  revoked(partitions: readonly TopicPartition[], lost: boolean): void {
    this.#ownership.revoked(partitions, lost);
  }

  /** The group has not waited for a revoke. */
  overtaken(): void {
    this.#ownership.overtaken();
  }

  /** For a loss that brings no event. */
  lose(trigger: Trigger): void {
    this.#ownership.lose(trigger);
  }

  /** These partitions' queues have turned non-empty. */
  readable(ids: readonly number[]): void {
    for (const id of ids) {
      const partition = this.#ownership.byId(id);
      if (partition) this.#rooms.intake.fetcherOf(partition).setReadable(true);
    }
  }

  threadUp(thread: number, board: Board): void {
    this.#scheduler.threadUp(thread, board);
  }

  /** `failure` is charged to the record that caused it, once that is known. */
  threadDown(thread: number, failure: Failure): void {
    this.#scheduler.threadDown(thread, failure);
  }

  /** Hands over every partition. Keep ticking until `done`, which says whether the final commit was accepted. */
  stop(drainTimeoutMs: number, done: (clean: boolean) => void): void {
    this.#ownership.stop(drainTimeoutMs, done);
  }

  /** Returns how many records it dequeued, and how long the next tick can wait. Once it has thrown, it always does. */
  tick(): { records: number; waitMs: number } {
    if (this.#broken) throw this.#broken.error;
    try {
      return this.#tick(this.#ports.nowMs());
    } catch (error) {
      return this.#break(error);
    }
  }

  /** Checks every room's invariants, and throws an InvariantError for one that is broken. It changes nothing otherwise. */
  audit(): void {
    const { buffer, failures } = this.#rooms;
    try {
      this.#ownership.audit();
      buffer.audit(this.#ownership.owned);
      this.#scheduler.audit((id, reason) => failures.auditWait(id, reason));
    } catch (error) {
      this.#break(error);
    }
  }

  snapshot(): Snapshot {
    const nowMs = this.#ports.nowMs();
    const { owned, changing, identity } = this.#ownership;
    const { buffer, failures, committer } = this.#rooms;
    return {
      partitions: owned
        .filter(({ state }) => state !== 'gone')
        .map((partition) => ({
          ...describePartition(partition, this.#rooms, nowMs),
          holdup: this.#stallWatch.holdupOf(partition),
        })),
      running: countRunning(this.#rooms),
      concurrency: this.#settings.concurrency,
      bufferedRecords: buffer.records,
      bufferedBytes: buffer.bytes,
      outage: failures.outage.active,
      failing: failures.retries.failing(NAMED_RECORDS),
      leaseHeld: nowMs < committer.leaseUntilMs,
      rebalancing: changing,
      brokerSilentMs: Math.max(0, this.#logWatch.silentMs(nowMs) - this.#settings.fetchWaitMs),
      metadataBytes: committer.limit.bytes,
      generation: identity.generation,
      memberId: identity.memberId,
    };
  }

  #tick(nowMs: number): { records: number; waitMs: number } {
    const ownership = this.#ownership;
    const scheduler = this.#scheduler;
    const { intake, buffer, committer } = this.#rooms;
    if (nowMs >= this.#auditAtMs) {
      this.#auditAtMs = nowMs + AUDIT_INTERVAL_MS;
      this.audit();
    }

    scheduler.collect(nowMs);
    this.#timers.run(nowMs);
    ownership.tick(nowMs);
    const commitAtMs = committer.tick(ownership.owned, nowMs);
    // Threads are fed before the dequeue, which takes a while, and after it, for what it brought.
    scheduler.dispatch(ownership.active, committer.leaseUntilMs, committer.limit.bytes);
    const records = intake.poll(ownership.active, nowMs);
    if (records > 0) scheduler.dispatch(ownership.active, committer.leaseUntilMs, committer.limit.bytes);
    buffer.flush(this.#ports.kafka);
    this.#logWatch.tick(ownership.active, nowMs);
    this.#topicWatch.tick(ownership.owned, nowMs);
    this.#stallWatch.tick(ownership.owned, nowMs);

    const tickMs = ownership.handingOver ? CHANGING_TICK_MS : scheduler.busy ? BUSY_TICK_MS : IDLE_TICK_MS;
    const dueAtMs = Math.min(nowMs + tickMs, commitAtMs, this.#timers.nextDueMs, intake.dueAtMs);
    return { records, waitMs: Math.max(0, dueAtMs - nowMs) };
  }

  #break(error: unknown): never {
    this.#broken = { error };
    this.#scheduler.setLease(0);
    throw error;
  }
}
