import type { Logger } from 'pino';
import type { Wait } from '../core/common/index.js';
import type { PartitionSnapshot, RouteSnapshot } from '../core/index.js';
import { monotonicMs } from '../protocol/clock.js';
import { span } from './wording.js';

const ASK_AGAIN_MS = 60_000;
const UNKNOWN_AGAIN_MS = 10_000;
const WARN_AGAIN_MS = 600_000;
/** The alert rules have the same share. */
const WARN_AT = 0.5;

type Ask = (topic: string, done: (retentionMs: number) => void) => void;

interface Topic {
  askedAtMs: number;
  warnedAtMs: number;
  retentionMs?: number;
  /** While its delay is too long for its retention. */
  wait?: Wait;
}

/** Undefined for a delay that leaves time enough. */
export function explainLongDelay(topic: string, delayMs: number, retentionMs: number): string | undefined {
  if (!(delayMs >= WARN_AT * retentionMs)) return undefined;
  const fate = delayMs >= retentionMs ? 'Kafka can delete them before they are due' : 'little time is left to run them';
  return `${topic} keeps records for ${span(retentionMs)}, and they are delayed by ${span(delayMs)}, so ${fate}. Raise its retention.ms to more than twice the delay.`;
}

/** Knows how near retention is to records that are parked or delayed, and warns while there is still time. */
export class RetentionWatch {
  readonly #ask: Ask;
  readonly #log: Logger;
  readonly #topics = new Map<string, Topic>();

  constructor(ask: Ask, log: Logger) {
    this.#ask = ask;
    this.#log = log;
  }

  get waits(): Wait[] {
    return [...this.#topics.values()].flatMap(({ wait }) => wait ?? []);
  }

  /** For each of the route's topics whose retention.ms is known, the share of it that the delay takes. */
  usedByDelay({ topics, delayMs }: RouteSnapshot): [topic: string, share: number][] {
    if (!delayMs) return [];
    return topics.flatMap((topic) => {
      const known = this.#known(topic);
      const { retentionMs } = known;
      if (retentionMs === undefined) return [];
      const sentence = explainLongDelay(topic, delayMs, retentionMs);
      if (sentence && sentence !== known.wait?.sentence)
        this.#log.warn({ event: 'delay-near-retention', topic, delayMs, retentionMs }, sentence);
      known.wait = sentence ? { sinceMs: monotonicMs(), ...known.wait, what: 'retention', sentence } : undefined;
      return [[topic, delayMs / Math.max(1, retentionMs)]];
    });
  }

  /** The share of retention.ms that its oldest parked record has used. Undefined when either is not known. */
  usedBy({ topic, partition, parked }: PartitionSnapshot): number | undefined {
    const oldest = parked.find(({ timestampMs = -1 }) => timestampMs >= 0);
    if (oldest?.timestampMs === undefined) return undefined;
    const nowMs = monotonicMs();
    const known = this.#known(topic);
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

  #known(topic: string): Topic {
    const known = this.#topics.get(topic) ?? { askedAtMs: -Infinity, warnedAtMs: -Infinity };
    this.#topics.set(topic, known);
    // A question that is asked at the start may find no broker yet.
    if (monotonicMs() - known.askedAtMs >= (known.retentionMs === undefined ? UNKNOWN_AGAIN_MS : ASK_AGAIN_MS)) {
      known.askedAtMs = monotonicMs();
      this.#ask(topic, (retentionMs) => (known.retentionMs = retentionMs));
    }
    return known;
  }
}
