import ms from 'ms';
import type { Logger } from 'pino';
import { TOPIC_RETENTION_MARK, type Marked } from '../handler/marks.js';
import type { KafkaRecord } from '../handler/types.js';

const SHORTEST_WAIT_MS = 10_000;
const LONGEST_WAIT_MS = 120_000;
const LONGEST_HOLD_MS = 3_600_000;
/** A claim is written again once it has used this share of its life, and is in danger with this share left. */
const MARGIN = 0.1;
/** In 2001. An earlier timestamp is missing, or in seconds, and says nothing of the record's age. */
const EARLIEST_TIMESTAMP = 1e12;

/**
 * Decides how long claims live. A record that shows a replay gets a claim that is dated ahead, and nobody prunes while
 * there is one. So every member learns of the replay from the table, with no other column, row or right.
 */
export class Retention {
  /** Infinity for ever. */
  readonly ms: number;
  readonly #holdMs: number;
  /** Topics that have had each of the two warnings. */
  readonly #outlasting = new Set<string>();
  readonly #outlived = new Set<string>();

  constructor(retentionMs: number) {
    this.ms = retentionMs;
    this.#holdMs = Math.max(SHORTEST_WAIT_MS, Math.min(retentionMs, LONGEST_HOLD_MS));
  }

  /** How far ahead to date this record's new claim. */
  aheadMs(record: KafkaRecord): number {
    return ageMsOf(record) > (1 - MARGIN) * this.ms ? this.#holdMs : 0;
  }

  /** How far ahead to date a claim that this record has met. Undefined to leave it as it is, which costs no write. */
  renewal(record: KafkaRecord, claimAgeMs: number): number | undefined {
    if (claimAgeMs <= 0) return undefined;
    if (claimAgeMs > (1 - MARGIN) * this.ms || this.aheadMs(record) > 0) return this.#holdMs;
    return claimAgeMs > MARGIN * this.ms ? 0 : undefined;
  }

  /** How long pruning waits, so that a replay that is just beginning, here or in another member, can show itself. */
  pruneWaitMs(record: Marked): number {
    const outlasts = (record[TOPIC_RETENTION_MARK] ?? 0) > this.ms;
    return outlasts ? Math.min(this.#holdMs, LONGEST_WAIT_MS) : SHORTEST_WAIT_MS;
  }

  /** Warns when a record can be delivered after its claim has been pruned. */
  check(record: KafkaRecord & Marked, context: { readonly log: Logger }): void {
    const { topic, [TOPIC_RETENTION_MARK]: topicMs = 0 } = record;
    const ageMs = ageMsOf(record);
    if (topicMs > this.ms && !this.#outlasting.has(topic)) {
      this.#outlasting.add(topic);
      this.#warn(context.log, `${topic} keeps records for ${topicMs === Infinity ? 'ever' : spelled(topicMs)}`);
    }
    if (ageMs > this.ms && !this.#outlived.has(topic)) {
      this.#outlived.add(topic);
      this.#warn(context.log, `${topic} has delivered a record that is ${spelled(ageMs)} old`);
    }
  }

  #warn(log: Logger, fact: string): void {
    log.warn(
      { event: 'retention-too-short' },
      `The topic ${fact}, but claims are kept for ${spelled(this.ms)}, so a replay can apply records again. Give idempotent() a longer retention, or 'forever'`,
    );
  }
}

function ageMsOf({ timestamp }: KafkaRecord): number {
  return timestamp < EARLIEST_TIMESTAMP ? 0 : Date.now() - timestamp;
}

function spelled(durationMs: number): string {
  return ms(durationMs, { long: true });
}
