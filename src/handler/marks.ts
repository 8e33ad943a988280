/** How the Postgres helper and the runtime talk. Registered symbols still match when a bundler has copied the helper. */

/** Set to true on a record whose effects had happened before. */
export const DUPLICATE_MARK = Symbol.for('keylane.duplicate');
/** On a record: the consumer group that it was read for. */
export const GROUP_MARK = Symbol.for('keylane.group');

export interface Marked {
  [DUPLICATE_MARK]?: boolean;
  readonly [GROUP_MARK]?: string;
}
