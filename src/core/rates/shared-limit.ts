import { LOWER_SHARE, type Ports } from '../common/index.js';
import type { Partition } from '../group/index.js';
import type { RateLimit } from '../lanes/index.js';
import { divide, sum, topOf } from './divide.js';
import { Lending, type Holder } from './lending.js';

const LOOK_INTERVAL_MS = 50;
/** A route's pace is its mean over about this long. */
const PACE_MS = 400;
/** It asks for this much more than it uses, and for enough to start its waiting records in this time. */
const HEADROOM = 1.1;
const CATCH_UP_SECONDS = 0.5;
const LEAST_WEIGHT = 1e-6;

export interface LimitedRoute {
  readonly priority: number;
  readonly rate: RateLimit;
  readonly topics: () => [topic: string, partitions: number][];
  active(): readonly Partition[];
  /** How many records could start now, but for the limit. */
  starved(): number;
}

/** One limit of several routes. It pours this member's share into their buckets by priority, so what one leaves goes to the next. */
export class SharedLimit {
  readonly #perSecond: number;
  readonly #routes: readonly LimitedRoute[];
  readonly #lending: Lending;
  /** By route. */
  readonly #paces: { spent: number; perSecond: number }[];
  #shares: readonly number[];
  #share = 0;
  /** What a single bucket for all routes would hold, after so many tokens were spent. */
  #balance = 0;
  #spent = 0;
  #lookedAtMs = -Infinity;
  #filledAtMs: number;

  constructor(perSecond: number, routes: readonly LimitedRoute[], ports: Ports, commitSoon: () => void) {
    this.#perSecond = perSecond;
    this.#routes = routes;
    this.#lending = new Lending(ports, commitSoon);
    this.#paces = routes.map(() => ({ spent: 0, perSecond: 0 }));
    this.#shares = routes.map(() => 0);
    this.#filledAtMs = ports.nowMs();
  }

  /** Its partitions, here or in the group, have changed. */
  deal(): void {
    this.#lending.setPartitions(
      this.#routes.flatMap(({ topics, priority }, route) =>
        topics().flatMap(([topic, length]) =>
          Array.from({ length }, (_, partition): Holder => ({ topic, partition, priority, route })),
        ),
      ),
    );
    this.#takeShare(this.#filledAtMs);
  }

  /** Comes before the routes' own tick. */
  tick(nowMs: number): void {
    if (nowMs - this.#lookedAtMs >= LOOK_INTERVAL_MS) this.#look(nowMs);
    const routes = this.#routes;
    const whole = (this.#perSecond * (nowMs - this.#filledAtMs)) / 1000;
    const claims = routes.map(({ priority, rate }, i) => ({
      priority,
      wants: rate.room,
      weight: this.#shares[i] + LEAST_WEIGHT,
    }));
    const top = topOf(claims);
    // What the group has given to the lower ones' partitions here is their part of its twentieth.
    const kept = Math.min(LOWER_SHARE * this.#share, sum(this.#shares.filter((_, i) => routes[i].priority < top)));
    const total = this.#afterDebt(whole * this.#share);
    const parts = divide(total, total > 0 ? (total * kept) / this.#share : 0, claims);
    parts.forEach((tokens, i) => routes[i].rate.fill(nowMs, tokens));
    this.#filledAtMs = nowMs;
  }

  /** Buckets that were all full have let more start than one would. What is left of these tokens when that is made up for. */
  #afterDebt(tokens: number): number {
    const spent = sum(this.#routes.map(({ rate }) => rate.spent));
    const most = Math.max(...this.#routes.map(({ rate }) => rate.burst));
    const balance = this.#balance - (spent - this.#spent) + tokens;
    this.#balance = Math.min(most, balance);
    this.#spent = spent;
    return Math.max(0, Math.min(tokens, balance));
  }

  #look(nowMs: number): void {
    const elapsedMs = nowMs - this.#lookedAtMs;
    this.#lookedAtMs = nowMs;
    const wants = this.#routes.flatMap((route, i) => {
      const pace = this.#paces[i];
      const perSecond = (1000 * (route.rate.spent - pace.spent)) / elapsedMs;
      pace.perSecond += (perSecond - pace.perSecond) * Math.min(1, elapsedMs / PACE_MS);
      pace.spent = route.rate.spent;
      const part = Math.min(1, (HEADROOM * pace.perSecond + route.starved() / CATCH_UP_SECONDS) / this.#perSecond);
      return route.active().map((partition, _, { length }) => [partition, part / length] as const);
    });
    this.#lending.tick(new Map(wants), nowMs);
    this.#takeShare(nowMs);
  }

  #takeShare(nowMs: number): void {
    const routes = this.#routes;
    const own = routes.map((route) => route.active());
    this.#shares = own.map((partitions) => this.#lending.shareOf(partitions, nowMs));
    this.#share = this.#lending.shareOf(own.flat(), nowMs);
    for (const { rate } of routes) rate.setShare(this.#share, routes.length);
  }
}
