import { DEFAULT_METADATA_BYTES, encodeGapMap } from './gap-map.js';
import type { Partition } from './partition.js';
import type { Commit, CommitResult, CoreSettings, Ports } from './ports.js';

const RETRY_MS = 50;
const REFUSED_RETRY_MS = 1000;
/** Answers that the coordinator gives only to a member. */
const AS_TO_A_MEMBER: readonly CommitResult[] = ['ok', 'rebalancing', 'metadata_too_large'];

interface Waiter {
  partitions: readonly Partition[];
  done: (failed: Partition[]) => void;
  deadlineMs: number;
  refused: Set<Partition>;
}

export interface Membership {
  /** Called before each commit. It may find that the partitions are lost. */
  confirm(): void;
  /** The coordinator does not know this member. */
  unknown(): void;
}

/** Commits, one request at a time, and keeps the lease that the coordinator's answers earn. */
export class Committer {
  /** Records may start until then. It runs from when a commit was sent, because its answer may have been held up. */
  leaseUntilMs = 0;
  /** The longest metadata that the broker is known to take. */
  metadataBytes = DEFAULT_METADATA_BYTES;

  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #membership: Membership;
  #waiters: Waiter[] = [];
  #inFlight = false;
  #sentAtMs = -Infinity;
  #notBeforeMs = 0;
  #leaseHeld: boolean | undefined;

  constructor(settings: CoreSettings, ports: Ports, membership: Membership) {
    this.#settings = settings;
    this.#ports = ports;
    this.#membership = membership;
  }

  /** Commits these partitions at once, and again until it is accepted, refused for good, or the deadline has passed. */
  flush(partitions: readonly Partition[], deadlineMs: number, done: (failed: Partition[]) => void): void {
    this.#waiters.push({ partitions, done, deadlineMs, refused: new Set() });
  }

  dropLease(): void {
    this.leaseUntilMs = 0;
    this.#leaseHeld = undefined;
  }

  /** Returns when it next has something to do. */
  tick(owned: readonly Partition[], nowMs: number): number {
    if (this.#waiters.length > 0) this.#settleWaiters(nowMs);
    if (owned.length === 0) this.#leaseHeld = undefined;
    else if (nowMs < this.leaseUntilMs) this.#leaseHeld ??= true;
    if (this.#leaseHeld === true && nowMs >= this.leaseUntilMs) this.#setLeaseHeld(false);
    if (this.#inFlight) return Infinity;

    const { leaseMs, commitIntervalMs } = this.#settings;
    const renewAtMs = this.leaseUntilMs - 0.75 * leaseMs;
    const wantedAtMs = this.#waiters.length > 0 ? nowMs : Math.min(renewAtMs, this.#sentAtMs + commitIntervalMs);
    const dueAtMs = Math.max(wantedAtMs, this.#notBeforeMs);
    if (nowMs < dueAtMs) return dueAtMs;

    const renewing = nowMs >= renewAtMs;
    const due = owned.filter((each) => isDirty(each) || (renewing && each.state !== 'gone' && each.tracker.started));
    if (due.length === 0) return Infinity;
    this.#membership.confirm();
    // It would wait behind the join and be refused for its generation, which librdkafka can mistake for a loss.
    if (this.#ports.kafka.identity().joining) return (this.#notBeforeMs = nowMs + RETRY_MS);
    if (due.some(({ state }) => state !== 'gone')) this.#send(due, nowMs);
    return Infinity;
  }

  #send(partitions: readonly Partition[], sentAtMs: number): void {
    const versions = partitions.map(({ tracker }) => tracker.version);
    const commits = partitions.map((partition) => this.#commitOf(partition));
    this.#inFlight = true;
    this.#sentAtMs = sentAtMs;
    this.#ports.kafka.commit(commits, (results, detail) => {
      this.#inFlight = false;
      const failure = results.find((result) => result !== 'ok');
      this.#ports.emit({ type: 'commit', result: failure ?? 'ok', detail });
      // An answer about an assignment that has ended says nothing about the present one.
      const live = results.filter((_, i) => partitions[i].state !== 'gone');
      if (live.some((result) => AS_TO_A_MEMBER.includes(result))) this.#renew(sentAtMs);
      results.forEach((result, i) => {
        if (result === 'ok') partitions[i].committedVersion = versions[i];
        if (result === 'ok') partitions[i].committedOffset = commits[i].offset;
        if (result === 'metadata_too_large') this.#shrinkBelow(commits[i].metadata.length);
        if (result === 'refused') for (const { refused } of this.#waiters) refused.add(partitions[i]);
      });
      if (failure) this.#notBeforeMs = this.#ports.nowMs() + (failure === 'refused' ? REFUSED_RETRY_MS : RETRY_MS);
      if (live.includes('unknown_member')) this.#membership.unknown();
    });
  }

  /** The offset and the gap map come from the same instant. */
  #commitOf({ topic, partition, tracker }: Partition): Commit {
    const offset = tracker.commitPoint;
    const metadata = encodeGapMap(offset, tracker.finishedRanges(), this.metadataBytes);
    return { topic, partition, offset, leaderEpoch: tracker.leaderEpochAt(offset), metadata };
  }

  #renew(sentAtMs: number): void {
    this.leaseUntilMs = sentAtMs + this.#settings.leaseMs;
    if (this.#ports.nowMs() < this.leaseUntilMs) this.#setLeaseHeld(true);
  }

  #setLeaseHeld(held: boolean): void {
    if (this.#leaseHeld === !held) this.#ports.emit({ type: 'lease', held });
    this.#leaseHeld = held;
  }

  #shrinkBelow(refusedBytes: number): void {
    if (refusedBytes > this.metadataBytes || refusedBytes === 0) return;
    this.metadataBytes = 2 ** Math.ceil(Math.log2(refusedBytes) - 1);
    this.#ports.emit({ type: 'gap-map-limit', bytes: this.metadataBytes });
  }

  #settleWaiters(nowMs: number): void {
    const isOver = ({ partitions, deadlineMs, refused }: Waiter): boolean =>
      nowMs >= deadlineMs || partitions.every((partition) => !isDirty(partition) || refused.has(partition));
    const over = this.#waiters.filter(isOver);
    this.#waiters = this.#waiters.filter((waiter) => !over.includes(waiter));
    for (const { partitions, done } of over) done(partitions.filter(isDirty));
  }
}

function isDirty({ state, tracker, committedVersion }: Partition): boolean {
  return state !== 'gone' && tracker.version !== committedVersion;
}
