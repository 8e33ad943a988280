import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, NewRecord } from '../kafka/cluster.js';

const STEP_MS = 10;

/** Produces at a steady rate until it is stopped, or `mostRecords` have been sent. */
export class Traffic {
  sent = 0;
  /** Why it ended by itself, which `stop` also throws. */
  failure: Error | undefined;
  readonly #done: Promise<void>;
  #stopped = false;

  constructor(cluster: Cluster, perSecond: number, mostRecords: number, make: (index: number) => NewRecord) {
    this.#done = this.#run(cluster, perSecond, mostRecords, make);
    this.#done.catch((error: Error) => (this.failure = error));
  }

  /** Resolves when all that was sent is acknowledged. */
  stop(): Promise<void> {
    this.#stopped = true;
    return this.#done;
  }

  async #run(
    cluster: Cluster,
    perSecond: number,
    mostRecords: number,
    make: (index: number) => NewRecord,
  ): Promise<void> {
    const beganAtMs = performance.now();
    while (!this.#stopped && this.sent < mostRecords) {
      const due = Math.min(mostRecords, Math.floor(((performance.now() - beganAtMs) * perSecond) / 1000));
      const records = Array.from({ length: due - this.sent }, () => make(this.sent++));
      await Promise.all([cluster.produceAll(records), sleep(STEP_MS)]);
    }
  }
}
