import { backoffMs, type Reply, type Wait } from '../core/common/index.js';
import { monotonicMs } from '../protocol/clock.js';
import type { HeaderFilter } from '../protocol/header-filter.js';
import type { Spell } from '../protocol/spelling.js';

const FIRST_RETRY_MS = 500;
/** With nothing to read yet, or after a failure, the next look comes this soon at the latest. */
const SOON_MS = 5000;

/** What a member reads. */
export interface Reading {
  /** Names, and patterns that start with ^. */
  topics: readonly string[];
  /** Whether a pattern may read this topic. */
  admits?(topic: string): boolean;
  /** The header whose value stands in for the key, when this topic's lanes are told apart. */
  laneHeaderOf?(topic: string): string | undefined;
  filterOf?(topic: string): HeaderFilter | undefined;
}

export interface SubscriptionOptions {
  /** librdkafka's topic.blacklist. It would wait for ever for the metadata of such a topic. */
  ignored?: readonly RegExp[];
  /** How often patterns are matched against the cluster's topics. */
  patternRefreshMs?: number;
}

export interface SubscriptionHost {
  spell: Spell;
  list(done: Reply<string[]>): void;
  changed(): void;
  /** No topic matches this pattern. */
  unmatched(pattern: string): void;
}

export function matching(pattern: string, topics: readonly string[]): string[] {
  const expression = new RegExp(pattern);
  return topics.filter((topic) => expression.test(topic));
}

/**
 * The names of the topics to read. Patterns are matched here, because librdkafka has a dialect of its own, the broker
 * under KIP-848 has another, and neither can leave out the dead-letter topic.
 */
export class Subscription {
  /** Empty until the first listing has ended, if there are patterns. */
  names: readonly string[] = [];
  /** The cluster has been listed, and has nothing to read. */
  empty = false;
  waits: Wait[] = [];

  readonly #options: SubscriptionOptions;
  readonly #host: SubscriptionHost;
  #reading: Reading = { topics: [] };
  #named: string[] = [];
  #patterns: string[] = [];
  /** By pattern, once the cluster has been listed. */
  #matched = new Map<string, string[]>();
  #unmatched: string[] = [];
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(options: SubscriptionOptions, host: SubscriptionHost) {
    this.#options = options;
    this.#host = host;
  }

  laneHeaderOf(topic: string): string | undefined {
    return this.#reading.laneHeaderOf?.(topic);
  }

  filterOf(topic: string): HeaderFilter | undefined {
    return this.#reading.filterOf?.(topic);
  }

  start(reading: Reading): void {
    this.#reading = reading;
    this.#named = reading.topics.filter((entry) => !entry.startsWith('^'));
    this.#patterns = reading.topics.filter((entry) => entry.startsWith('^'));
    if (this.#patterns.length > 0) this.#look(0);
    else this.#update();
  }

  /** The topics of each name and pattern. Those of a pattern are undefined until the cluster has been listed. */
  get entries(): Map<string, string[] | undefined> {
    const { topics } = this.#reading;
    return new Map(topics.map((entry) => [entry, entry.startsWith('^') ? this.#matched.get(entry) : [entry]]));
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #look(failures: number): void {
    this.#host.list((topics) => {
      if (this.#stopped) return;
      const failed = topics instanceof Error;
      if (failed)
        this.#waitFor(`The cluster's topics cannot be listed (${topics.message}), so new ones are not found.`);
      else this.#match(topics);
      this.#update();
      const { patternRefreshMs = SOON_MS } = this.#options;
      const usualMs = this.empty ? Math.min(SOON_MS, patternRefreshMs) : patternRefreshMs;
      const delayMs = failed ? backoffMs(failures + 1, FIRST_RETRY_MS, SOON_MS, Math.random()) : usualMs;
      this.#timer = setTimeout(() => this.#look(failed ? failures + 1 : 0), delayMs).unref();
    });
  }

  #match(topics: readonly string[]): void {
    const { ignored = [] } = this.#options;
    const visible = topics.filter(
      (topic) => this.#reading.admits?.(topic) !== false && !ignored.some((expression) => expression.test(topic)),
    );
    const matches = this.#patterns.map((pattern) => matching(pattern, visible));
    this.#matched = new Map(this.#patterns.map((pattern, i) => [pattern, matches[i]]));
    this.empty = matches.flat().length + this.#named.length === 0;
    const unmatched = this.#patterns.filter((_, i) => matches[i].length === 0);
    // While there is something else to read, once is enough.
    for (const pattern of unmatched)
      if (this.empty || !this.#unmatched.includes(pattern)) this.#host.unmatched(pattern);
    this.#unmatched = unmatched;
    if (unmatched.length === 0) this.waits = [];
    else
      this.#waitFor(
        `No topic that this worker may see matches ${unmatched.join(' or ')}, in ${this.#host.spell('topics')} or a route.`,
      );
  }

  #waitFor(sentence: string): void {
    this.waits = [{ what: 'topics', sentence, sinceMs: this.waits.at(0)?.sinceMs ?? monotonicMs() }];
  }

  /** When the last topic goes, its name stays: librdkafka cannot subscribe to nothing and remain in the group. */
  #update(): void {
    const names = [...new Set([this.#named, ...this.#matched.values()].flat())].sort();
    if (names.length === 0 || names.join() === this.names.join()) return;
    this.names = names;
    this.#host.changed();
  }
}
