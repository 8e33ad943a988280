import type { Board } from '../protocol/board.js';
import type { Failure, TopicPartition } from '../protocol/messages.js';
import { Committer } from './group/committer.js';
import type { Trigger } from './common/events.js';
import { Intake } from './fetch/intake.js';
import { LogWatch } from './fetch/log-watch.js';
import { Ownership } from './group/ownership.js';
import type { CoreSettings, Ports } from './common/ports.js';
import { RecordBuffer } from './records/record-buffer.js';
import { countRunning, describePartition, type Snapshot } from './snapshot.js';
import { StallWatch } from './stall-watch.js';
import { Starter } from './group/starter.js';
import { Timers } from './common/timers.js';
import type { TopicStats } from './group/topic-stats.js';
import { TopicWatch } from './group/topic-watch.js';
import { Work } from './schedule/scheduler.js';

const IDLE_TICK_MS = 100;
/** A thread that computes cannot say that it has finished something, so its ring is read this often. */
const BUSY_TICK_MS = 10;
const CHANGING_TICK_MS = 2;
const NAMED_RECORDS = 10;

/** One member's decisions. Tell it what happens, and call `tick` soon after that and whenever it asks. */
export class Engine {
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #buffer = new RecordBuffer();
  readonly #work: Work;
  readonly #committer: Committer;
  readonly #ownership: Ownership;
  readonly #intake: Intake;
  readonly #logWatch: LogWatch;
  readonly #topicWatch: TopicWatch;
  readonly #stallWatch: StallWatch;

  constructor(settings: CoreSettings, ports: Ports) {
    this.#settings = settings;
    this.#ports = ports;
    const timers = (this.#timers = new Timers(() => ports.nowMs()));
    const work = (this.#work = new Work(settings, ports, timers, this.#buffer));
    const topics = new TopicWatch(settings, ports, (partition) => this.#ownership.recreated(partition));
    const committer = (this.#committer = new Committer(settings, ports, topics, {
      confirm: () => this.#ownership.confirmMember(),
      unknown: () => this.lose('session_timeout'),
    }));
    this.#topicWatch = topics;
    this.#logWatch = new LogWatch(ports);
    this.#stallWatch = new StallWatch(settings, ports, work, committer);
    const starter = new Starter(settings, ports, timers, committer, topics);
    const parts = { table: this.#buffer.table, work, committer, starter };
    const ownership = (this.#ownership = new Ownership(settings, ports, parts));
    this.#intake = new Intake(settings.bufferBytes, ports, this.#buffer, {
      isSameTopic: (partition, topicId) => topics.confirm(partition, topicId),
      reset: (partition, { message, truncatedAt }) => ownership.reset(partition, { reason: message, to: truncatedAt }),
      stopped: (partition) => ownership.fetcherStopped(partition),
    });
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
      if (partition) partition.fetch.readable = true;
    }
  }

  threadUp(thread: number, board: Board): void {
    this.#work.threadUp(thread, board);
  }

  /** `failure` is charged to the record that caused it, once that is known. */
  threadDown(thread: number, failure: Failure): void {
    this.#work.threadDown(thread, failure);
  }

  /** Hands over every partition. Keep ticking until `done`, which says whether the final commit was accepted. */
  stop(drainTimeoutMs: number, done: (clean: boolean) => void): void {
    this.#ownership.stop(drainTimeoutMs, done);
  }

  /** Returns how many records it drained, and how long the next tick can wait if nothing happens. */
  tick(): { records: number; waitMs: number } {
    const nowMs = this.#ports.nowMs();
    const ownership = this.#ownership;
    const committer = this.#committer;
    const work = this.#work;

    work.collect(nowMs);
    this.#timers.run(nowMs);
    ownership.tick(nowMs);
    const commitAtMs = committer.tick(ownership.owned, nowMs);
    // Threads are fed before the drain, which takes a while, and after it, for what it brought.
    this.#dispatch();
    const records = this.#intake.poll(ownership.active, nowMs);
    if (records > 0) this.#dispatch();
    this.#buffer.flush(this.#ports.kafka);
    this.#logWatch.tick(ownership.active, nowMs);
    this.#topicWatch.tick(ownership.owned, nowMs);
    this.#stallWatch.tick(ownership.owned, nowMs);

    const tickMs = ownership.handingOver ? CHANGING_TICK_MS : work.busy ? BUSY_TICK_MS : IDLE_TICK_MS;
    const dueAtMs = Math.min(nowMs + tickMs, commitAtMs, this.#timers.nextDueMs, this.#intake.dueAtMs);
    return { records, waitMs: Math.max(0, dueAtMs - nowMs) };
  }

  snapshot(): Snapshot {
    const nowMs = this.#ports.nowMs();
    const { owned, changing, report } = this.#ownership;
    return {
      partitions: owned
        .filter(({ state }) => state !== 'gone')
        .map((partition) => ({
          ...describePartition(partition, this.#buffer.table, this.#work, nowMs),
          holdup: this.#stallWatch.holdupOf(partition),
        })),
      running: countRunning(this.#work),
      concurrency: this.#settings.concurrency,
      bufferedRecords: this.#buffer.records,
      bufferedBytes: this.#buffer.bytes,
      outage: this.#work.outage.active,
      failing: this.#work.retries.failing(NAMED_RECORDS),
      leaseHeld: nowMs < this.#committer.leaseUntilMs,
      rebalancing: changing,
      brokerSilentMs: Math.max(0, this.#logWatch.silentMs(nowMs) - this.#settings.fetchWaitMs),
      metadataBytes: this.#committer.limit.bytes,
      generation: report.generation,
      memberId: report.memberId,
    };
  }

  #dispatch(): void {
    this.#work.dispatch(this.#ownership.active, this.#committer.leaseUntilMs, this.#committer.limit.bytes);
    this.#work.flush();
  }
}
