import ms from 'ms';
import type { Logger } from 'pino';
import { TOPIC_RETENTION_MARK, type Marked } from '../handler/marks.js';
import type { KafkaRecord } from '../handler/types.js';

/** A sender's retries can come later than a short topic's retention. */
const SHORTEST_DEFAULT_MS = 14 * 86_400_000;
const SHORTEST_WAIT_MS = 10_000;
const LONGEST_WAIT_MS = 120_000;
const LONGEST_HOLD_MS = 3_600_000;
/** A claim is written again once it has used this share of its life, and is in danger with this share left. */
const MARGIN = 0.1;
/** In 2001. An earlier timestamp is missing, or in seconds, and says nothing of the record's age. */
const EARLIEST_TIMESTAMP = 1e12;

type Subject = KafkaRecord & Marked;

/**
 * Decides how long claims live. A record that shows a replay gets a claim that is dated ahead, and nobody prunes while
 * there is one. So every member learns of the replay from the table, with no other column, row or right.
 */
export class Retention {
  /** The option's. Infinity for ever, and undefined to follow each topic. */
  readonly chosenMs: number | undefined;
  readonly #holdMs: number;
  /** Topics that have had each of the warnings. */
  readonly #outlasting = new Set<string>();
  readonly #outlived = new Set<string>();
  readonly #unpruned = new Set<string>();

  constructor(chosenMs: number | undefined) {
    this.chosenMs = chosenMs;
    this.#holdMs = Math.max(SHORTEST_WAIT_MS, Math.min(chosenMs ?? Infinity, LONGEST_HOLD_MS));
  }

  /** Whether a claim that this record meets can be due for renewal. */
  renews(record: Subject): boolean {
    return this.#msOf(record) < Infinity;
  }

  /** How far ahead to date this record's new claim. */
  aheadMs(record: Subject): number {
    const ageMs = ageMsOf(record);
    // Nearly every record is young enough to spare the look at its topic.
    if (ageMs <= (1 - MARGIN) * (this.chosenMs ?? SHORTEST_DEFAULT_MS)) return 0;
    return ageMs > (1 - MARGIN) * this.#msOf(record) ? this.#holdMs : 0;
  }

  /** How far ahead to date a claim that this record has met. Undefined to leave it as it is, which costs no write. */
  renewal(record: Subject, claimAgeMs: number): number | undefined {
    if (claimAgeMs <= 0) return undefined;
    const lifeMs = this.#msOf(record);
    if (claimAgeMs > (1 - MARGIN) * lifeMs || this.aheadMs(record) > 0) return this.#holdMs;
    return claimAgeMs > MARGIN * lifeMs ? 0 : undefined;
  }

  /** How long pruning waits, so that a replay that is just beginning, here or in another member, can show itself. */
  pruneWaitMs(record: Subject): number {
    const outlasts = (record[TOPIC_RETENTION_MARK] ?? 0) > this.#msOf(record);
    return outlasts ? Math.min(this.#holdMs, LONGEST_WAIT_MS) : SHORTEST_WAIT_MS;
  }

  /** The age at which to prune the claims of `topic`, which this record is claimed under. Infinity for never. */
  pruneAtMs(topic: string, record: Subject, log: Logger): number {
    if (this.chosenMs !== undefined) return this.chosenMs;
    // A dead letter's own topic says nothing of the one that it came from.
    if (topic !== record.topic) return Infinity;
    const topicMs = record[TOPIC_RETENTION_MARK];
    if (topicMs !== undefined && topicMs < Infinity) return this.#msOf(record);
    if (isFirst(this.#unpruned, topic)) {
      const why = topicMs
        ? 'keeps records for ever'
        : 'has a retention that cannot be read, which takes DescribeConfigs';
      log.warn(
        { event: 'claims-not-pruned' },
        `Claims are kept for ever, because ${topic} or its dead-letter topic ${why}. To choose for yourself, give idempotent() a retention, such as '90d' or 'forever'`,
      );
    }
    return Infinity;
  }

  /** Warns when the option lets a record be delivered after its claim has been pruned. */
  check(record: Subject, context: { readonly log: Logger }): void {
    const { chosenMs = Infinity } = this;
    if (chosenMs === Infinity) return;
    const { topic, [TOPIC_RETENTION_MARK]: topicMs = 0 } = record;
    const ageMs = ageMsOf(record);
    const warn = (fact: string): void =>
      context.log.warn(
        { event: 'retention-too-short' },
        `The topic ${fact}, but claims are kept for ${spelled(chosenMs)}, so a replay can apply records again. Leave out the option retention, or make it longer`,
      );
    if (topicMs > chosenMs && isFirst(this.#outlasting, topic)) {
      warn(
        `${topic} or its dead-letter topic can keep records for ${topicMs === Infinity ? 'ever' : spelled(topicMs)}`,
      );
    }
    if (ageMs > chosenMs && isFirst(this.#outlived, topic)) {
      warn(`${topic} has delivered a record that is ${spelled(ageMs)} old`);
    }
  }

  /** By default, even a claim that is not yet due for renewal outlasts the repeat that has met it. */
  #msOf(record: Subject): number {
    return this.chosenMs ?? Math.max(SHORTEST_DEFAULT_MS, (record[TOPIC_RETENTION_MARK] ?? 0) / (1 - MARGIN));
  }
}

function isFirst(seen: Set<string>, topic: string): boolean {
  return !seen.has(topic) && Boolean(seen.add(topic));
}

function ageMsOf({ timestamp }: KafkaRecord): number {
  return timestamp < EARLIEST_TIMESTAMP ? 0 : Date.now() - timestamp;
}

function spelled(durationMs: number): string {
  return ms(durationMs, { long: true });
}
