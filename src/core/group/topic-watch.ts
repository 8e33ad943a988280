import type { CoreSettings, Ports } from '../common/index.js';
import type { Partition } from './partition.js';

const INTERVAL_MS = 2000;
/** One answer serves all commits that follow its question within this time. */
const SHARE_MS = 50;
const LONGEST_PATIENCE_MS = 1000;

interface Question {
  askedAtMs: number;
  open: boolean;
  /** A commit has gone out on it, or none was waiting for it. */
  spent: boolean;
  /** It repeats one that had grown old before its commit could go out. */
  repeat: boolean;
  missing: ReadonlySet<string>;
}

/**
 * Tells when a topic has been deleted and created again, by its id. Offsets and commits name a topic only by its name,
 * so librdkafka would read the new one from the old offset, and a commit for the old one would mislead other clients.
 */
export class TopicWatch {
  readonly #ports: Ports;
  readonly #patienceMs: number;
  readonly #onRecreated: (partition: Partition) => void;
  /** The first id that each topic was seen with. */
  readonly #firstIds = new Map<string, string>();
  #question: Question = { askedAtMs: -Infinity, open: false, spent: true, repeat: false, missing: new Set() };

  constructor({ leaseMs }: CoreSettings, ports: Ports, onRecreated: (partition: Partition) => void) {
    this.#ports = ports;
    this.#patienceMs = Math.min(LONGEST_PATIENCE_MS, leaseMs / 8);
    this.#onRecreated = onRecreated;
  }

  /** Notes the id that a partition's topic had when its start was chosen. */
  started(partition: Partition, topicId: string): void {
    partition.topicId = topicId;
    if (!this.#firstIds.has(partition.topic)) this.#firstIds.set(partition.topic, topicId);
  }

  /** Whether this member has read an earlier topic of that name. */
  wasRecreated(topic: string, topicId: string): boolean {
    return differ(this.#firstIds.get(topic), topicId);
  }

  /** Takes the id that a partition's topic has now. False when that is another topic. */
  confirm(partition: Partition, topicId: string | undefined): boolean {
    if (!partition.recreated && differ(partition.topicId, topicId)) {
      partition.recreated = true;
      this.#onRecreated(partition);
    }
    return !partition.recreated;
  }

  /** The last answer did not have this topic. */
  isMissing(topic: string): boolean {
    return this.#question.missing.has(topic);
  }

  tick(owned: readonly Partition[], nowMs: number): void {
    if (nowMs - this.#question.askedAtMs >= INTERVAL_MS && owned.length > 0) this.#ask(owned, nowMs, true, false);
  }

  /**
   * Asks just before a commit. Returns until when the commit should wait for the answer: not for long, since a
   * coordinator that answers must get its commits whatever the other brokers do.
   */
  holdCommitUntilMs(owned: readonly Partition[], nowMs: number): number {
    const { askedAtMs, spent, repeat } = this.#question;
    // The process may have been frozen since it asked.
    const outdated = !spent && !repeat && nowMs - askedAtMs > 2 * this.#patienceMs;
    if (outdated || (spent && nowMs - askedAtMs > SHARE_MS)) this.#ask(owned, nowMs, false, outdated);
    const question = this.#question;
    const untilMs = question.open ? question.askedAtMs + this.#patienceMs : nowMs;
    if (nowMs >= untilMs) question.spent = true;
    return untilMs;
  }

  #ask(owned: readonly Partition[], askedAtMs: number, spent: boolean, repeat: boolean): void {
    const partitions = owned.filter(({ topicId, state }) => topicId !== undefined && state !== 'gone');
    const topics = [...new Set(partitions.map(({ topic }) => topic))];
    const question: Question = { askedAtMs, open: topics.length > 0, spent, repeat, missing: new Set() };
    this.#question = question;
    if (!question.open) return;
    this.#ports.kafka.topicIds(topics, (ids) => {
      question.open = false;
      if (ids instanceof Error) return;
      question.missing = new Set(topics.filter((topic) => !ids.has(topic)));
      for (const partition of partitions) this.confirm(partition, ids.get(partition.topic));
    });
  }
}

/** Brokers before 2.8 have no ids, so an upgrade gives one to a topic that had none. */
export function differ(known: string | undefined, present: string | undefined): boolean {
  return Boolean(known && present) && known !== present;
}
