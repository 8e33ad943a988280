import type { Logger } from 'pino';
import { backoffMs, nameOf } from '../core/common/index.js';
import type { Consumer } from '../kafka/consumer.js';
import type { TopicPartition } from '../protocol/messages.js';
import { partitionsOf } from '../protocol/partitions.js';

const FIRST_AGAIN_MS = 1000;
const LONGEST_AGAIN_MS = 60_000;
/** For the commit that follows a drain. */
const COMMIT_MS = 2000;
/** About a minute's. */
const WARN_AT_FAILURES = 7;

/**
 * A static member that restarts is given its old assignment, with no rebalance. So partitions or topics that are new since
 * then would have no owner, for as long as the group stays as it is. This asks for one rebalance if it finds any.
 */
export class UnownedPartitions {
  readonly #consumer: Consumer;
  readonly #group: string;
  readonly #drainMs: number;
  readonly #log: Logger;
  /** The generation in which the last look found some. */
  #foundIn: number | undefined;
  #failures = 0;
  #stopped = false;

  constructor(consumer: Consumer, group: string, drainMs: number, log: Logger) {
    this.#drainMs = drainMs;
    this.#consumer = consumer;
    this.#group = group;
    this.#log = log;
  }

  /** After the first assignment. */
  look(): void {
    if (this.#stopped) return;
    const consumer = this.#consumer;
    const { generation } = consumer.identity();
    consumer.partitionCounts((counts) => {
      if (counts instanceof Error) return this.#failed(counts);
      consumer.metadata.assignedIn(this.#group, (assigned) => {
        if (this.#stopped) return;
        const now = consumer.identity();
        if (assigned instanceof Error) this.#failed(assigned);
        else if (now.joining || now.generation !== generation) this.#lookIn(FIRST_AGAIN_MS);
        else this.#found(unownedOf(counts, assigned), generation);
      });
    });
  }

  stop(): void {
    this.#stopped = true;
  }

  #found(partitions: TopicPartition[], generation: number): void {
    if (partitions.length === 0) return;
    // Those that move have no owner either, while the last one drains them. Members that start together take turns.
    if (this.#foundIn !== generation) {
      this.#foundIn = generation;
      return this.#lookIn((this.#drainMs + COMMIT_MS) * (1 + Math.random()));
    }
    const advice = 'No member reads these partitions, so this one asks for a rebalance';
    this.#log.info({ event: 'unowned-partitions', partitions }, advice);
    this.#consumer.rebalance();
  }

  #failed({ message }: Error): void {
    const advice = 'This member cannot tell whether every partition has an owner, and keeps asking';
    if (++this.#failures === WARN_AT_FAILURES) this.#log.warn({ event: 'unowned-partitions', detail: message }, advice);
    this.#lookIn(backoffMs(this.#failures, FIRST_AGAIN_MS, LONGEST_AGAIN_MS, Math.random()));
  }

  #lookIn(delayMs: number): void {
    setTimeout(() => this.look(), delayMs).unref();
  }
}

function unownedOf(counts: ReadonlyMap<string, number>, assigned: readonly TopicPartition[]): TopicPartition[] {
  const owned = new Set(assigned.map(nameOf));
  return [...counts]
    .flatMap(([topic, count]) => partitionsOf(topic, count))
    .filter((partition) => !owned.has(nameOf(partition)));
}
