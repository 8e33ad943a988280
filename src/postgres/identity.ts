/** What a record is claimed as. */
import { GROUP_MARK, type Marked } from '../handler/marks.js';
import type { KafkaRecord } from '../handler/types.js';
import type { Scope } from './claims.js';
import type { HelperName } from './options.js';

/** A dead letter is claimed under the topic that it first came from, where its repeats are. */
export function scopeOf(helper: HelperName, record: KafkaRecord & Marked): Scope {
  const group = record[GROUP_MARK];
  if (group === undefined) {
    throw new TypeError(`${helper}() needs the record itself, not a copy. In a test, make one with createRecord()`);
  }
  const origin = record.headers.find(({ key }) => key === 'keylane-topic')?.value;
  return { group, topic: origin?.length ? origin.toString() : record.topic };
}

/** Anything that two different ids could both turn into is refused: the second event would be skipped. */
export function textOf(id: unknown): string {
  if (typeof id === 'string' && id !== '' && !/\p{Surrogate}/u.test(id)) return id;
  if (typeof id === 'bigint' || Number.isSafeInteger(id)) return String(id);
  const found = typeof id === 'string' ? 'empty or malformed text' : id === null ? 'null' : typeof id;
  throw new TypeError(`id() must return text that is not empty, or a safe whole number; it gave ${found}`);
}
