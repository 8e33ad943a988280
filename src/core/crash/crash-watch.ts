import { NONE } from '../../protocol/slab.js';
import type { CoreSettings, Ports } from '../common/index.js';
import { isDirty, type Partition } from '../group/index.js';
import type { CrashHost } from './host.js';
import { Inquiry, type SuspectSnapshot } from './inquiry.js';
import { PATIENCE_MS, Trial } from './trial.js';

/** A fence stands for this long, beyond twice the time for which the last owner may have run without a commit. */
const FENCE_MS = 2000;
const TICK_MS = 10;

/**
 * Finds a record that ends the whole process. After one unclean end, a partition announces its records before they start.
 * After two with no progress, they run alone. A member whose partitions were handed over cleanly does nothing here.
 */
export class CrashWatch {
  /** While it is, only this module starts records. */
  halted = false;
  dueAtMs = Infinity;

  readonly #host: CrashHost;
  readonly #ports: Ports;
  readonly #fenceMs: number;
  /** Those whose turn is next come first. */
  readonly #inquiries = new Map<Partition, Inquiry>();
  readonly #known = new WeakSet<Partition>();
  #met: readonly Partition[] = [];
  #trial: Trial | undefined;
  /** Until this commit is accepted, a crash would be charged to the last record that ran alone. */
  #closing: { partition: Partition; version: number; untilMs: number } | undefined;
  #haltedAtMs = 0;
  #tickedAtMs = 0;

  constructor({ commitIntervalMs, leaseMs }: CoreSettings, ports: Ports, host: CrashHost) {
    this.#host = host;
    this.#ports = ports;
    this.#fenceMs = FENCE_MS + 2 * Math.min(commitIntervalMs, leaseMs / 4);
  }

  suspectOf(partition: Partition, nowMs: number): SuspectSnapshot | undefined {
    return this.#inquiries.get(partition)?.describe(nowMs);
  }

  /** Comes before a commit and a dispatch. `active` is a new list whenever it has changed. */
  tick(active: readonly Partition[], nowMs: number): void {
    const elapsedMs = this.#inquiries.size > 0 ? nowMs - this.#tickedAtMs : 0;
    this.#tickedAtMs = nowMs;
    if (active !== this.#met) this.#meet(active);
    if (this.#inquiries.size === 0 && !this.halted) return;

    this.#followTrial(nowMs);
    for (const [partition, inquiry] of this.#inquiries) if (inquiry.over) this.#inquiries.delete(partition);
    const all = [...this.#inquiries.values()];
    if (all.filter((inquiry) => inquiry.tick(nowMs, elapsedMs)).length > 0) for (const each of all) each.clear();
    const wanting = all.filter((inquiry) => inquiry.wantsAlone(nowMs));
    if (!this.halted) this.#haltedAtMs = nowMs;
    // The routes take back what they have sent only once they have seen the halt.
    else if (!this.#trial) this.#beginTrial(wanting, nowMs);
    const leaving = all.some((inquiry) => inquiry.awaitsCommit(nowMs - PATIENCE_MS));
    this.halted = wanting.length > 0 || leaving || this.#trial !== undefined || this.#closing !== undefined;
    this.dueAtMs = this.halted ? nowMs + TICK_MS : Infinity;

    for (const inquiry of all) {
      if (this.halted) inquiry.liftFence();
      else inquiry.moveFence(elapsedMs);
    }
  }

  #meet(active: readonly Partition[]): void {
    this.#met = active;
    for (const partition of active) {
      if (this.#known.has(partition)) continue;
      this.#known.add(partition);
      // A crash can be counted only once a commit has said that the partition has an owner at work.
      if (isDirty(partition)) this.#host.commitSoon();
      if (!partition.deaths) continue;
      this.#inquiries.set(partition, new Inquiry(partition, partition.deaths, this.#fenceMs, this.#host, this.#ports));
    }
  }

  #followTrial(nowMs: number): void {
    const version = this.#trial?.tick(nowMs);
    if (this.#trial && version !== undefined) {
      this.#closing = { partition: this.#trial.inquiry.partition, version, untilMs: nowMs + PATIENCE_MS };
      this.#trial = undefined;
    }
    if (!this.#closing) return;
    const { partition, version: closed, untilMs } = this.#closing;
    if (partition.state !== 'active' || partition.committedVersion >= closed || nowMs >= untilMs)
      this.#closing = undefined;
  }

  #beginTrial(wanting: readonly Inquiry[], nowMs: number): void {
    const most = Math.max(...wanting.map(({ crashes }) => crashes));
    // A call that hangs is not waited for. If it does end the process, the record that is charged runs first next time.
    const waitMs = most > 0 ? PATIENCE_MS : Math.max(...wanting.map(({ harmlessMs }) => harmlessMs));
    if (this.#host.busy && nowMs - this.#haltedAtMs < waitMs) return;
    for (const inquiry of wanting.filter(({ crashes }) => crashes === most)) {
      const id = inquiry.nextRecord();
      if (id === NONE) continue;
      this.#trial = new Trial(inquiry, id, this.#host, nowMs);
      this.#inquiries.delete(inquiry.partition);
      this.#inquiries.set(inquiry.partition, inquiry);
      return;
    }
  }
}
