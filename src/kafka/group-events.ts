import type { TopicPartition } from '../protocol/messages.js';

export type GroupEvent =
  { type: 'assign'; partitions: TopicPartition[] } | { type: 'revoke'; partitions: TopicPartition[]; lost: boolean };

/**
 * Lets the core take a cooperative revoke at its own pace, without leaving librdkafka's event unanswered.
 *
 * When a topic's metadata changes, librdkafka rejoins even in the middle of a revoke. It then keeps the assign that was
 * to follow, takes itself to be rebalancing for ever, and ignores the group. So such a revoke is answered at once, and
 * it is the assign behind it that waits for the drain. That holds the group back just as well.
 */
export class GroupEvents {
  /** The core is busy with a revoke that librdkafka has had its answer to. */
  answeredEarly = false;
  readonly #waiting: GroupEvent[] = [];

  /** Returns true when the group has gone on without waiting for that revoke. */
  add(event: GroupEvent): boolean {
    this.#waiting.push(event);
    return this.answeredEarly && this.#waiting.length > 1;
  }

  next(): GroupEvent | undefined {
    return this.answeredEarly ? undefined : this.#waiting.shift();
  }
}
