import type { KafkaPort } from '../common/index.js';
import type { Partition } from './partition.js';

/** How long a rejoin waits for other partitions' resets, and how long it has before it is asked for again. */
const PATIENCE_MS = 10_000;

/**
 * Decides when to rejoin. Nothing else gets a partition going that librdkafka takes to be ours, once its fetcher has
 * stopped or we have given it up.
 */
export class RejoinNeed {
  readonly #kafka: KafkaPort;
  /** Ids of partitions whose fetcher has stopped, until they are unassigned. */
  readonly #stopped = new Set<number>();
  /** Those that have yet to commit their new position. A rejoin would revoke them first. */
  readonly #resetting = new Set<Partition>();
  /** Since when a rejoin has been needed, and whether one was asked for then. */
  #need: { sinceMs: number; asked: boolean } | undefined;

  constructor(kafka: KafkaPort) {
    this.#kafka = kafka;
  }

  get anyStopped(): boolean {
    return this.#stopped.size > 0;
  }

  /** False when that was known. */
  fetcherStopped({ id }: Partition): boolean {
    return !this.#stopped.has(id) && Boolean(this.#stopped.add(id));
  }

  resetBegan(fresh: Partition): void {
    this.#stopped.add(fresh.id);
    this.#resetting.add(fresh);
  }

  resetEnded(fresh: Partition): void {
    this.#resetting.delete(fresh);
  }

  unassigned(id: number): void {
    this.#stopped.delete(id);
  }

  /** True when a rejoin is to be asked for now. `abandoned`: some partition was given up, and no event has followed. */
  takeRejoin(abandoned: boolean, nowMs: number): boolean {
    if (!this.anyStopped && !abandoned) {
      this.#need = undefined;
      return false;
    }
    const { sinceMs, asked } = (this.#need ??= { sinceMs: nowMs, asked: false });
    for (const each of this.#resetting) if (each.state !== 'assigning') this.#resetting.delete(each);
    const ready = !asked && this.anyStopped && this.#resetting.size === 0;
    if (!ready && (nowMs - sinceMs < PATIENCE_MS || this.#kafka.identity().joining)) return false;
    this.#need = { sinceMs: nowMs, asked: true };
    return true;
  }
}
