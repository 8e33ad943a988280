import type { Pool } from 'pg';
import type { Logger } from 'pino';
import type { Claims, Scope } from './claims.js';
import { toFailure } from './failure.js';

const INTERVAL_MS = 60_000;

/** Deletes old claims in the background. New claims set it off, so it has no timer to outlive the pool or a test. */
export class Pruner {
  readonly #pool: Pool;
  readonly #claims: Claims;
  readonly #retentionMs: number;
  readonly #dueAtMs = new Map<string, number>();

  constructor(pool: Pool, claims: Claims, retentionMs: number) {
    this.#pool = pool;
    this.#claims = claims;
    this.#retentionMs = retentionMs;
  }

  claimed(scope: Scope, context: { readonly log: Logger }): void {
    const name = `${scope.topic} ${scope.group}`;
    if (this.#retentionMs === Infinity || performance.now() < (this.#dueAtMs.get(name) ?? 0)) return;
    this.#dueAtMs.set(name, Infinity);
    void this.#prune(scope, context.log).then(() =>
      this.#dueAtMs.set(name, performance.now() + Math.min(INTERVAL_MS, this.#retentionMs)),
    );
  }

  /** Each batch queues for a connection behind the records that wait for one. */
  async #prune(scope: Scope, log: Logger): Promise<void> {
    try {
      while (!this.#pool.ending && (await this.#claims.prune(this.#pool, scope, this.#retentionMs)));
    } catch (error) {
      const { name: type, message } = toFailure(error);
      log.warn(
        { event: 'prune-failed', error: { type, message } },
        "Old claims were not deleted; trying again later. The role needs DELETE on the claims table, or set retention: 'forever'",
      );
    }
  }
}
