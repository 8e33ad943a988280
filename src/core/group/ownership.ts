import type { TopicPartition } from '../../protocol/messages.js';
import type { Committer } from './committer.js';
import type { Trigger } from '../common/events.js';
import { Handover } from './handover.js';
import { nameOf, Partition, plain } from './partition.js';
import type { CoreSettings, FetchError, PartitionRef, Ports } from '../common/ports.js';
import { RebalanceReport } from './rebalance-report.js';
import type { RecordTable } from '../records/record-table.js';
import { RECREATED, type Reset } from './start-position.js';
import type { Starter } from './starter.js';
import { TopicStats } from './topic-stats.js';
import type { Work } from '../schedule/scheduler.js';

/** How long a rejoin waits for other partitions' resets, and how long it has before it is asked for again. */
const REJOIN_PATIENCE_MS = 10_000;
/** The least time for which a revoke's final commit is tried. A new coordinator can take longer, so a session if that is. */
const LEAST_FINAL_COMMIT_MS = 15_000;

export interface OwnershipParts {
  table: RecordTable;
  work: Work;
  committer: Committer;
  starter: Starter;
}

/** Follows the group's events, and takes each partition through assigning, active, draining and gone. */
export class Ownership {
  /** What librdkafka takes to be ours. A partition that is gone stays until its revoke event is answered. */
  owned: readonly Partition[] = [];
  readonly stats = new Map<string, TopicStats>();
  readonly report: RebalanceReport;
  stopping = false;

  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #parts: OwnershipParts;
  readonly #ids = new Map<string, number>();
  readonly #byId = new Map<number, Partition>();
  /** Ids of partitions whose fetcher has stopped, until they are unassigned. Only a rejoin restarts one. */
  readonly #stopped = new Set<number>();
  /** Those that have yet to commit their new position. */
  readonly #resetting = new Set<Partition>();
  /** Since when some partition has needed a rejoin, and whether one has been asked for then. */
  #stranded: { sinceMs: number; asked: boolean } | undefined;
  #active: readonly Partition[] | undefined;
  #epochs = 0;
  #handovers: Handover[] = [];
  /** What to do once a condition holds. They are checked in order. */
  #pending: { when: () => boolean; then: () => void }[] = [];
  #clean = true;

  constructor(settings: CoreSettings, ports: Ports, parts: OwnershipParts) {
    this.#settings = settings;
    this.#ports = ports;
    this.#parts = parts;
    this.report = new RebalanceReport(ports);
  }

  get active(): readonly Partition[] {
    return (this.#active ??= this.owned.filter(({ state }) => state === 'active'));
  }

  get changing(): boolean {
    return this.#pending.length > 0 || this.#handovers.length > 0;
  }

  /** Something is about to happen that no answer will announce. A partition that waits for a broker is not. */
  get handingOver(): boolean {
    return this.#handovers.length > 0 || this.#pending.some(({ when }) => when());
  }

  byId(id: number): Partition | undefined {
    return this.#byId.get(id);
  }

  statsOf(topic: string): TopicStats {
    const stats = this.stats.get(topic) ?? new TopicStats();
    this.stats.set(topic, stats);
    return stats;
  }

  assigned(partitions: readonly TopicPartition[]): void {
    // A new member id means that the old one was thrown out, whether or not an event said so.
    if (this.#ports.kafka.identity().memberId !== this.report.memberId) this.lose('session_timeout');
    const added = partitions.map((partition) => this.#refOf(partition));
    this.#ports.kafka.assign(added);
    const kept = this.#live();
    // What we gave up as lost, but librdkafka kept through the rejoin, is ours again.
    const revived = this.owned.filter((old) => old.state === 'gone' && !added.some(({ id }) => id === old.id));
    const fresh = this.#adopt([...added, ...revived]);
    const reported = this.report.begin('assigned', fresh, kept);
    this.#once(() => fresh.every(({ state }) => state !== 'assigning'), reported);
    if (this.stopping) {
      for (const partition of fresh) partition.state = 'gone';
      return;
    }
    // The hooks of an earlier assignment end before those of the next begin.
    const earlier = this.#handovers.filter((each) => each.partitions.some(({ id }) => fresh.some((p) => p.id === id)));
    this.#once(
      () => earlier.every(({ over }) => over),
      () =>
        this.#parts.starter.start(fresh, (partition) => {
          partition.state = 'active';
          this.#active = undefined;
          if (partition.recreated) this.recreated(partition);
        }),
    );
  }

  revoked(partitions: readonly TopicPartition[], lost: boolean): void {
    if (lost) this.lose('session_timeout');
    else this.confirmMember();
    const refs = partitions.map((partition) => this.#refOf(partition));
    const ids = new Set(refs.map(({ id }) => id));
    const leaving = this.#live().filter(({ id }) => ids.has(id));
    if (leaving.length > 0) this.#handOver(leaving, 'revoked');
    this.#once(
      () => !this.#handovers.some((handover) => handover.partitions.some(({ id }) => ids.has(id))),
      () => {
        for (const id of ids) {
          this.#byId.delete(id);
          this.#stopped.delete(id);
        }
        this.#refresh();
        this.#ports.kafka.unassign(refs);
      },
    );
  }

  /**
   * A member that is thrown out during a rebalance gets neither an event nor the lost flag: librdkafka only drops its id.
   * A static member then joins again with its old partitions, and Kafka would accept their commits under the new id.
   */
  confirmMember(): void {
    if (this.owned.every(({ state }) => state === 'gone')) return;
    const { memberId } = this.#ports.kafka.identity();
    if (memberId === '' || memberId !== this.report.memberId) this.lose('session_timeout');
  }

  /** The member is out of the group: nothing more starts, and nothing is committed. */
  lose(trigger: Trigger): void {
    const live = this.#live();
    this.#parts.committer.dropLease();
    this.#parts.work.setLease(0);
    if (live.length > 0) {
      this.report.trigger = trigger;
      this.#handOver(live, 'lost');
    }
    for (const handover of this.#handovers) handover.lose();
  }

  /** What is being handed over may have another owner already, so a commit for it could undo theirs. */
  overtaken(): void {
    const draining = this.owned.filter(({ state }) => state === 'draining');
    for (const handover of this.#handovers) handover.lose();
    if (draining.length > 0) this.#ports.emit({ type: 'final-commit-failed', partitions: plain(draining) });
  }

  /** The partition's offsets no longer mean what they did. It commits a new position, and starts there after a rejoin. */
  reset(old: Partition, reset: Reset): void {
    // One that is on its way in or out is checked against the log when it next starts.
    if (old.state !== 'active') return;
    this.#stopped.add(old.id);
    const handover = this.#release([old]);
    handover.lose();
    const [fresh] = this.#adopt([old]);
    this.#resetting.add(fresh);
    this.#once(
      () => handover.over,
      () => this.#parts.starter.reset(fresh, old, reset, () => this.#resetting.delete(fresh)),
    );
  }

  recreated(partition: Partition): void {
    this.reset(partition, { reason: RECREATED, to: 'start' });
  }

  /** Its next start finds out what is wrong with its position, if anything is. */
  fetcherStopped({ id, topic, partition, tracker }: Partition): void {
    if (this.#stopped.has(id)) return;
    this.#stopped.add(id);
    const error: FetchError = { kind: 'reset', message: 'the fetcher has stopped, so the member joins again' };
    this.#ports.emit({ type: 'fetch-error', topic, partition, offset: tracker.next, error });
  }

  /** Hands over everything. `clean` says whether all that had finished was committed. */
  stop(drainTimeoutMs: number, done: (clean: boolean) => void): void {
    this.confirmMember();
    this.stopping = true;
    if (this.report.trigger !== 'fatal') this.report.trigger = 'shutdown';
    this.#clean = true;
    if (this.#live().length > 0) this.#handOver(this.#live(), 'revoked', drainTimeoutMs);
    this.#once(
      () => this.#handovers.length === 0,
      () => done(this.#clean),
    );
  }

  tick(nowMs: number): void {
    // The flag is set before its event is polled.
    if (this.owned.some(({ state }) => state !== 'gone') && this.#ports.kafka.isLost()) this.lose('session_timeout');
    this.#rejoinIfStranded(nowMs);
    if (!this.changing) return;
    // A stop has a deadline of its own.
    const commitMs = this.stopping ? Infinity : Math.max(LEAST_FINAL_COMMIT_MS, 1.5 * this.#settings.leaseMs);
    for (const handover of this.#handovers) handover.tick(nowMs, commitMs);
    if (this.#handovers.some(({ over, clean }) => over && !clean)) this.#clean = false;
    this.#handovers = this.#handovers.filter(({ over }) => !over);
    for (const entry of [...this.#pending]) {
      if (!entry.when()) continue;
      this.#pending = this.#pending.filter((other) => other !== entry);
      entry.then();
    }
  }

  /** A partition is stranded when librdkafka takes it to be ours, and either its fetcher has stopped or we gave it up. */
  #rejoinIfStranded(nowMs: number): void {
    const abandoned = !this.changing && this.owned.some(({ state }) => state === 'gone');
    if (this.stopping || (this.#stopped.size === 0 && !abandoned)) {
      this.#stranded = undefined;
      return;
    }
    const { sinceMs, asked } = (this.#stranded ??= { sinceMs: nowMs, asked: false });
    for (const each of this.#resetting) if (each.state !== 'assigning') this.#resetting.delete(each);
    // A rejoin would revoke the partitions that have not committed their new positions yet.
    const ready = !asked && this.#stopped.size > 0 && this.#resetting.size === 0;
    if (!ready && (nowMs - sinceMs < REJOIN_PATIENCE_MS || this.#ports.kafka.identity().joining)) return;
    this.#stranded = { sinceMs: nowMs, asked: true };
    if (this.#stopped.size > 0) this.report.trigger = 'offset_reset';
    this.#ports.kafka.rejoin();
  }

  #handOver(partitions: readonly Partition[], kind: 'revoked' | 'lost', drainTimeoutMs?: number): void {
    const handover = this.#release(partitions, drainTimeoutMs);
    this.#once(() => handover.over, this.report.begin(kind, partitions, this.#live()));
  }

  #release(partitions: readonly Partition[], drainTimeoutMs = this.#settings.drainTimeoutMs): Handover {
    const { work, committer } = this.#parts;
    const handover = new Handover(partitions, drainTimeoutMs, this.#ports, work, committer);
    this.#handovers.push(handover);
    this.#active = undefined;
    this.#ports.kafka.pause(partitions);
    return handover;
  }

  #adopt(refs: readonly PartitionRef[]): Partition[] {
    const fresh = refs.map((ref) => new Partition(ref, ++this.#epochs, this.#parts.table, this.statsOf(ref.topic)));
    for (const partition of fresh) this.#byId.set(partition.id, partition);
    this.#refresh();
    return fresh;
  }

  #refresh(): void {
    this.owned = [...this.#byId.values()];
    this.#active = undefined;
  }

  #live(): Partition[] {
    return this.owned.filter(({ state }) => state === 'assigning' || state === 'active');
  }

  #once(when: () => boolean, then: () => void): void {
    this.#pending.push({ when, then });
  }

  #refOf({ topic, partition }: TopicPartition): PartitionRef {
    const name = nameOf({ topic, partition });
    const id = this.#ids.get(name) ?? this.#ids.size;
    this.#ids.set(name, id);
    return { topic, partition, id };
  }
}
