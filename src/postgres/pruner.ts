import type { Pool } from 'pg';
import type { Logger } from 'pino';
import { toFailure } from '../handler/failure.js';
import type { KafkaRecord } from '../handler/types.js';
import type { Claims, Scope } from './claims.js';
import type { OutboxTable } from './outbox-table.js';
import type { Retention } from './retention.js';

const INTERVAL_MS = 60_000;
/** Records that always carry old timestamps look like a replay with no end, and the table must not grow for ever. */
const LONGEST_REPLAY_MS = 86_400_000;

/** Deletes old claims in the background. New claims set it off, and its timer keeps no thread or test alive. */
export class Pruner {
  readonly #pool: Pool;
  readonly #claims: Claims;
  readonly #outbox: OutboxTable;
  readonly #retention: Retention;
  readonly #dueAtMs = new Map<string, number>();
  readonly #heldSinceMs = new Map<string, number>();

  constructor(pool: Pool, claims: Claims, outbox: OutboxTable, retention: Retention) {
    this.#pool = pool;
    this.#claims = claims;
    this.#outbox = outbox;
    this.#retention = retention;
  }

  claimed(scope: Scope, record: KafkaRecord, context: { readonly log: Logger }): void {
    const name = `${scope.topic} ${scope.group}`;
    const retention = this.#retention;
    if (retention.chosenMs === Infinity || performance.now() < (this.#dueAtMs.get(name) ?? 0)) return;
    this.#dueAtMs.set(name, Infinity);
    const { log } = context;
    setTimeout(() => {
      // Only now, when the brokers have had time to answer.
      void this.#prune(name, scope, retention.pruneAtMs(scope.topic, record, log), log).then(() =>
        this.#dueAtMs.set(name, performance.now() + Math.min(INTERVAL_MS, retention.chosenMs ?? Infinity)),
      );
    }, retention.pruneWaitMs(record)).unref();
  }

  /** Each batch queues for a connection behind the records that wait for one. */
  async #prune(name: string, scope: Scope, retentionMs: number, log: Logger): Promise<void> {
    if (retentionMs === Infinity || this.#pool.ending) return;
    const heldSinceMs = this.#heldSinceMs.get(name);
    const despiteReplay = heldSinceMs !== undefined && performance.now() - heldSinceMs >= LONGEST_REPLAY_MS;
    try {
      const outbox = await this.#outbox.nameIfUsed(this.#pool);
      let result = 'more';
      while (result === 'more' && !this.#pool.ending) {
        result = await this.#claims.prune(this.#pool, scope, retentionMs, despiteReplay, outbox);
      }
      if (result !== 'held') {
        this.#heldSinceMs.delete(name);
      } else if (heldSinceMs === undefined) {
        this.#heldSinceMs.set(name, performance.now());
        log.info({ event: 'prune-held' }, `Old claims are kept while ${scope.topic} is replayed, for a day at most`);
      }
    } catch (error) {
      const { name: type, message } = toFailure(error);
      log.warn(
        { event: 'prune-failed', error: { type, message } },
        "Old claims were not deleted; trying again later. The role needs DELETE on the claims table, or set retention: 'forever'",
      );
    }
  }
}
