import type { RouteSettings } from '../common/index.js';
import { AutoConcurrency } from './auto-concurrency.js';
import { KeyRateLimit } from './key-rate-limit.js';
import { RateLimit } from './rate-limit.js';
import type { ThreadQueue } from '../threads/index.js';

/** What may keep a route's records from starting, beyond its slots. */
export class Limits {
  readonly rate: RateLimit | undefined;
  readonly keyRate: KeyRateLimit | undefined;
  readonly auto: AutoConcurrency | undefined;
  /** In this tick, the rate limit has had too few tokens. */
  outOfTokens = false;
  /** When it will have them. */
  dueAtMs = Infinity;

  private constructor({ rateLimit, keyRateLimit, autoConcurrency, concurrency, batch }: RouteSettings) {
    this.rate = rateLimit === undefined ? undefined : new RateLimit(rateLimit, batch?.waitMs);
    this.keyRate = keyRateLimit === undefined ? undefined : new KeyRateLimit(keyRateLimit);
    this.auto = autoConcurrency ? new AutoConcurrency(concurrency) : undefined;
  }

  /** Undefined for a route that has none, which then pays nothing for them. */
  static of(route: RouteSettings): Limits | undefined {
    return route.rateLimit || route.keyRateLimit || route.autoConcurrency ? new Limits(route) : undefined;
  }

  tick(nowMs: number): void {
    this.rate?.fill(nowMs);
    this.keyRate?.expire(nowMs);
    this.auto?.tick(nowMs);
    this.outOfTokens = false;
    this.dueAtMs = Infinity;
  }

  /** How many more calls may start now. */
  room(queues: readonly ThreadQueue[]): number {
    const { rate, auto } = this;
    const slots = auto ? auto.limit - queues.reduce((sum, queue) => sum + queue.lanes, 0) : Infinity;
    if (slots <= 0) auto?.noteFull();
    return this.hasTokens(1) ? Math.min(slots, rate?.tokens ?? Infinity) : 0;
  }

  /** No call needs more than the bucket holds. */
  hasTokens(records: number): boolean {
    const { rate } = this;
    const needed = Math.min(records, rate?.burst ?? 0);
    if (!rate || rate.tokens >= needed) return true;
    this.outOfTokens = true;
    this.dueAtMs = Math.min(this.dueAtMs, rate.dueAtMs(needed));
    return false;
  }
}
