import type { Logger } from 'pino';
import type { PartitionSnapshot } from '../core/index.js';
import { monotonicMs } from '../protocol/clock.js';
import { span } from './wording.js';

const ASK_AGAIN_MS = 60_000;
const WARN_AGAIN_MS = 600_000;
/** The alert rule has the same share. */
const WARN_AT = 0.5;

type Ask = (topic: string, done: (retentionMs: number) => void) => void;

/** Knows how near retention is to the parked keys' records, and warns while there is still time. */
export class RetentionWatch {
  readonly #ask: Ask;
  readonly #log: Logger;
  readonly #topics = new Map<string, { askedAtMs: number; warnedAtMs: number; retentionMs?: number }>();

  constructor(ask: Ask, log: Logger) {
    this.#ask = ask;
    this.#log = log;
  }

  /** The share of retention.ms that its oldest parked record has used. Undefined when either is not known. */
  usedBy({ topic, partition, parked }: PartitionSnapshot): number | undefined {
    const oldest = parked.find(({ timestampMs = -1 }) => timestampMs >= 0);
    if (oldest?.timestampMs === undefined) return undefined;
    const nowMs = monotonicMs();
    const known = this.#topics.get(topic) ?? { askedAtMs: -Infinity, warnedAtMs: -Infinity };
    this.#topics.set(topic, known);
    if (nowMs - known.askedAtMs >= ASK_AGAIN_MS) {
      known.askedAtMs = nowMs;
      this.#ask(topic, (retentionMs) => (known.retentionMs = retentionMs));
    }
    const { retentionMs } = known;
    if (retentionMs === undefined) return undefined;
    const ageMs = Math.max(0, Date.now() - oldest.timestampMs);
    const used = ageMs / Math.max(1, retentionMs);
    if (used >= WARN_AT && nowMs - known.warnedAtMs >= WARN_AGAIN_MS) {
      known.warnedAtMs = nowMs;
      this.#log.warn(
        { event: 'parked-near-retention', topic, partition, offset: oldest.offset, ageMs, retentionMs },
        `A parked key is ${span(ageMs)} behind, and its topic keeps records for ${span(retentionMs)}: fix what holds it, or raise retention.ms`,
      );
    }
    return used;
  }
}
