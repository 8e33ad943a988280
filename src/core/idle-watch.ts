import type { TopicPartition } from '../protocol/messages.js';
import { nameOf, type KafkaPort } from './common/index.js';
import { isDirty, type Committer, type Ownership, type Partition } from './group/index.js';

/** Between looks at other members' commits, and before a question that failed is asked again. */
const LOOK_MS = 100;
/** A transaction's markers are written just after its producer is told that it has ended. So it gets this long. */
const RECHECK_MS = 1000;
/** Two heartbeats under KIP-848. A member that has been given nothing by then is a spare. */
const SPARE_AFTER_MS = 10_000;

interface Target extends TopicPartition {
  /** Where its log ended at the call. Infinity until that is known. */
  end: number;
  /** The last commit that was seen of another member's. */
  committed: number;
  /** It has been this member's since the call. */
  own: boolean;
}

interface Waiter {
  /** By name, those that have not reached their ends. */
  targets: Map<string, Target>;
  /** The names of all that have been among them. */
  chosen: Set<string>;
  /** `choosing` while partitions move, and `listing` while a member that has none asks which there are. */
  stage: 'choosing' | 'listing' | 'waiting';
  lookAtMs: number;
  recheckAtMs: number;
  /** Questions that Kafka has yet to answer. */
  asked: number;
  done: () => void;
}

/**
 * Tells when all that the partitions held at some moment is committed. It goes by their names, so it follows one that is
 * assigned again, and waits for the new owner of one that moves. A member with no partition may be between two rounds
 * of a rebalance, so it waits for the whole group's, until it turns out to be a spare.
 */
export class IdleWatch {
  readonly #kafka: KafkaPort;
  readonly #ownership: Ownership;
  readonly #committer: Committer;
  #waiters: Waiter[] = [];
  /** When a waiter last found the group unsettled, or began. */
  #unsettledAtMs = 0;
  #stopping = false;

  constructor(kafka: KafkaPort, ownership: Ownership, committer: Committer) {
    this.#kafka = kafka;
    this.#ownership = ownership;
    this.#committer = committer;
  }

  get any(): boolean {
    return this.#waiters.length > 0;
  }

  wait(nowMs: number, done: () => void): void {
    const waiter: Waiter = {
      targets: new Map(),
      chosen: new Set(),
      stage: 'choosing',
      lookAtMs: 0,
      recheckAtMs: 0,
      asked: 0,
      done,
    };
    if (!this.any) this.#unsettledAtMs = nowMs;
    this.#choose(waiter);
    this.#waiters.push(waiter);
  }

  /** From now on it asks Kafka nothing. The final commit can still end a wait. */
  stop(): void {
    this.#stopping = true;
  }

  tick(nowMs: number): void {
    if (!this.any) return;
    const { owned, changing } = this.#ownership;
    const ours = new Map(owned.map((partition) => [nameOf(partition), partition]));
    const { joining = false, memberId } = this.#kafka.identity();
    const moving = this.#stopping || changing || joining || owned.some(({ state }) => state === 'gone');
    if (moving || memberId === '') this.#unsettledAtMs = nowMs;
    const isSpare = nowMs - this.#unsettledAtMs >= SPARE_AFTER_MS;
    for (const waiter of this.#waiters) {
      const { targets } = waiter;
      if (waiter.stage === 'choosing') {
        this.#choose(waiter);
        if (!moving) waiter.stage = waiter.chosen.size > 0 ? 'waiting' : 'listing';
      }
      for (const [name, target] of targets) {
        const partition = ours.get(name);
        target.own ||= partition !== undefined;
        if (this.#hasReached(target, partition) || (isSpare && !target.own)) targets.delete(name);
      }
      if (!this.#stopping && waiter.asked === 0 && nowMs >= waiter.lookAtMs) this.#look(waiter, ours, nowMs);
    }
    const over = this.#waiters.filter(({ stage, targets }) => stage === 'waiting' && targets.size === 0);
    this.#waiters = this.#waiters.filter((waiter) => !over.includes(waiter));
    for (const { done } of over) done();
  }

  #choose(waiter: Waiter): void {
    for (const partition of this.#ownership.owned) add(waiter, partition, true);
  }

  #hasReached({ end, committed }: Target, partition: Partition | undefined): boolean {
    if (Math.max(committed, partition?.committedOffset ?? -1) >= end) return true;
    if (partition?.state !== 'active' || partition.tracker.commitPoint < end) return false;
    if (!isDirty(partition)) return true;
    this.#committer.commitSoon();
    return false;
  }

  #look(waiter: Waiter, ours: ReadonlyMap<string, Partition>, nowMs: number): void {
    const all = [...waiter.targets.values()];
    const unknown = all.filter(({ end }) => end === Infinity);
    const others = all.filter((target) => (ours.get(nameOf(target))?.state ?? 'gone') === 'gone');
    waiter.lookAtMs = nowMs + LOOK_MS;
    if (waiter.stage === 'listing') return this.#list(waiter);
    if (unknown.length > 0) this.#askEnds(waiter, unknown, 'end');
    if (others.length > 0) this.#askCommits(waiter, others);
    waiter.recheckAtMs ||= nowMs + RECHECK_MS;
    if (nowMs < waiter.recheckAtMs) return;
    waiter.recheckAtMs = nowMs + RECHECK_MS;
    // Nothing behind an open transaction can be read, and a log that is truncated or recreated may never get that far.
    const known = all.filter(({ end }) => end < Infinity);
    if (known.length > 0) this.#askEnds(waiter, known, 'readable');
    if (others.length > 0) this.#list(waiter);
  }

  #askEnds(waiter: Waiter, targets: readonly Target[], which: 'end' | 'readable'): void {
    waiter.asked += targets.length;
    this.#kafka.offsets(targets, which, (answered, ends) => {
      waiter.asked -= answered.length;
      ends.forEach((end, i) => {
        if (!(end instanceof Error)) answered[i].end = Math.min(answered[i].end, end.offset);
      });
    });
  }

  #askCommits(waiter: Waiter, targets: readonly Target[]): void {
    waiter.asked += targets.length;
    this.#kafka.committed(targets, (answered, commits) => {
      waiter.asked -= answered.length;
      commits.forEach((commit, i) => {
        if (commit && !(commit instanceof Error)) answered[i].committed = commit.offset;
      });
    });
  }

  /** Nobody will commit for a partition whose topic has been deleted. */
  #list(waiter: Waiter): void {
    waiter.asked++;
    this.#kafka.subscribed((subscribed) => {
      waiter.asked--;
      if (subscribed instanceof Error) return;
      const lists = [...subscribed.values()];
      const counts = new Map(lists.flatMap((list) => list ?? []).map(({ topic, partitions }) => [topic, partitions]));
      for (const [name, { topic, partition }] of lists.includes(undefined) ? [] : waiter.targets)
        if (partition >= (counts.get(topic) ?? 0)) waiter.targets.delete(name);
      if (waiter.stage !== 'listing') return;
      for (const [topic, count] of counts)
        for (let partition = 0; partition < count; partition++) add(waiter, { topic, partition }, false);
      waiter.stage = 'waiting';
      waiter.lookAtMs = 0;
    });
  }
}

function add({ targets, chosen }: Waiter, { topic, partition }: TopicPartition, own: boolean): void {
  const name = nameOf({ topic, partition });
  if (!chosen.has(name)) targets.set(name, { topic, partition, end: Infinity, committed: -1, own });
  chosen.add(name);
}
