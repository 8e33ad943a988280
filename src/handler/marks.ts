/** How the Postgres helper and the runtime talk. Registered symbols still match when a bundler has copied the helper. */

/** Set to true on a record whose effects had happened before. */
export const DUPLICATE_MARK = Symbol.for('keylane.duplicate');
/** On a record: the Postgres helpers that it has been through in this attempt. */
export const WRAPPERS_MARK = Symbol.for('keylane.wrappers');
/** On a record: the consumer group that it was read for. */
export const GROUP_MARK = Symbol.for('keylane.group');
/** On a record: for how many ms its topic, or that one's dead-letter topic, can keep it. Infinity for ever. */
export const TOPIC_RETENTION_MARK = Symbol.for('keylane.topicRetention');
/** Set to true on the thread's global object by code that reads that mark. The brokers are then asked ahead of time. */
export const WANTS_RETENTION_MARK = Symbol.for('keylane.wantsRetention');
/** On a batch's context: a function that gives each of its records' lanes, as a value that only that lane has. */
export const LANE_MARK = Symbol.for('keylane.lane');
/** On a batch's context: a function that gives each of its records' places in the batch as it was handed over. */
export const PLACE_MARK = Symbol.for('keylane.place');
/** Set to true on a batch function that must see every record, because it skips those that it has seen before. */
export const CLAIMS_MARK = Symbol.for('keylane.claims');
/** True on a batch's context when older records of its keys may have been left out. */
export const KEEPS_LAST_MARK = Symbol.for('keylane.keepsLast');
/** On a context's `produce`: an object whose method of this name gives its `Relay`. */
export const RELAY_MARK = Symbol.for('keylane.relay');
/** Set to true on what `defineLimit` gives. */
export const LIMIT_MARK = Symbol.for('keylane.limit');

export interface Marked {
  [DUPLICATE_MARK]?: boolean;
  [WRAPPERS_MARK]?: unknown[];
  readonly [GROUP_MARK]?: string;
  /** Undefined while it is not known. */
  readonly [TOPIC_RETENTION_MARK]?: number;
}
