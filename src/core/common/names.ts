import type { TopicPartition } from '../../protocol/messages.js';

export function nameOf({ topic, partition }: TopicPartition): string {
  return `${topic}:${partition}`;
}

/** Copies that are safe to log or to send to a thread. */
export function plain(partitions: readonly TopicPartition[]): TopicPartition[] {
  return partitions.map(({ topic, partition }) => ({ topic, partition }));
}
