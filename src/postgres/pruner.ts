import type { Pool } from 'pg';
import type { Logger } from 'pino';
import type { Claims, Scope } from './claims.js';
import { toFailure } from '../handler/failure.js';

const INTERVAL_MS = 60_000;
/** Records that always carry old timestamps look like a replay with no end, and the table must not grow for ever. */
const LONGEST_REPLAY_MS = 86_400_000;

/** Deletes old claims in the background. New claims set it off, and its timer keeps no thread or test alive. */
export class Pruner {
  readonly #pool: Pool;
  readonly #claims: Claims;
  readonly #retentionMs: number;
  readonly #dueAtMs = new Map<string, number>();
  readonly #heldSinceMs = new Map<string, number>();

  constructor(pool: Pool, claims: Claims, retentionMs: number) {
    this.#pool = pool;
    this.#claims = claims;
    this.#retentionMs = retentionMs;
  }

  /** The pruning begins `waitMs` later. */
  claimed(scope: Scope, context: { readonly log: Logger }, waitMs: number): void {
    const name = `${scope.topic} ${scope.group}`;
    if (this.#retentionMs === Infinity || performance.now() < (this.#dueAtMs.get(name) ?? 0)) return;
    this.#dueAtMs.set(name, Infinity);
    const { log } = context;
    setTimeout(() => {
      void this.#prune(name, scope, log).then(() =>
        this.#dueAtMs.set(name, performance.now() + Math.min(INTERVAL_MS, this.#retentionMs)),
      );
    }, waitMs).unref();
  }

  /** Each batch queues for a connection behind the records that wait for one. */
  async #prune(name: string, scope: Scope, log: Logger): Promise<void> {
    const heldSinceMs = this.#heldSinceMs.get(name);
    const despiteReplay = heldSinceMs !== undefined && performance.now() - heldSinceMs >= LONGEST_REPLAY_MS;
    try {
      let result = 'more';
      while (result === 'more' && !this.#pool.ending) {
        result = await this.#claims.prune(this.#pool, scope, this.#retentionMs, despiteReplay);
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
