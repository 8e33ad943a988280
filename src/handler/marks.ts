/** How the Postgres helper and the runtime talk. Registered symbols still match when a bundler has copied the helper. */

/** Set to true on a record whose effects had happened before. */
export const DUPLICATE_MARK = Symbol.for('keylane.duplicate');
/** On a record: the consumer group that it was read for. */
export const GROUP_MARK = Symbol.for('keylane.group');
/** On a record: its topic's retention in ms. Infinity if it keeps records for ever or is only compacted. */
export const TOPIC_RETENTION_MARK = Symbol.for('keylane.topicRetention');
/** Set to true on the thread's global object by code that reads that mark. Otherwise the brokers are not asked. */
export const WANTS_RETENTION_MARK = Symbol.for('keylane.wantsRetention');
/** On a batch's context: a function that gives each of its records' lanes, as a value that only that lane has. */
export const LANE_MARK = Symbol.for('keylane.lane');
/** On a batch's context: a function that gives each of its records' places in the batch as it was handed over. */
export const PLACE_MARK = Symbol.for('keylane.place');
/** Set to true on a batch function that must see every record, because it skips those that it has seen before. */
export const CLAIMS_MARK = Symbol.for('keylane.claims');

export interface Marked {
  [DUPLICATE_MARK]?: boolean;
  readonly [GROUP_MARK]?: string;
  /** Undefined while it is not known. */
  readonly [TOPIC_RETENTION_MARK]?: number;
}
