/** How a commit or a fetch can end. */

export type CommitResult =
  | 'ok'
  /** The coordinator knows the member, but the group is moving. */
  | 'rebalancing'
  /** The generation or member epoch changed under the request. */
  | 'stale'
  | 'unknown_member'
  | 'metadata_too_large'
  | 'unreachable'
  /** Sending it again will not help: no such topic, or no permission. */
  | 'refused';

export interface FetchError {
  /** `reset`: the position is not in the log. librdkafka then fetches nothing until the partition is assigned again. */
  kind: 'reset' | 'codec' | 'other';
  message: string;
  /** Where the log now parts from what was read, when the broker has said so. */
  truncatedAt?: number;
}
