import assert from 'node:assert/strict';
import { Loop } from './clock.js';
import type { Identity, Refusal } from './coordinator.js';
import { HEARTBEAT_MS, SESSION_MS } from './plan.js';
import type { World } from './world.js';

export type GroupEvent = (kind: 'assign' | 'revoke', partitions: number[]) => void;

/** librdkafka's side of the group. It has a thread of its own, so it goes on while the main thread is stalled. */
export class Membership {
  readonly loop: Loop;
  /** The connection to the coordinator. */
  readonly up: Loop;
  readonly down: Loop;
  identity: Identity = { memberId: '', generation: -1 };
  assignment: number[] = [];
  lost = false;

  readonly #world: World;
  readonly #name: string;
  readonly #onEvent: GroupEvent;
  /** What follows the answer to the event that is out. */
  #afterAnswer: (() => void) | undefined;
  #joining = false;
  #mustRejoin = false;
  #resubscribing = false;
  #heardAtMs = 0;
  /** The id that the coordinator gave last, which Kafka tells a member before its join completes. */
  #grantedId = '';

  constructor(world: World, name: string, onEvent: GroupEvent) {
    this.#world = world;
    this.#name = name;
    this.#onEvent = onEvent;
    [this.loop, this.up, this.down] = [1, 2, 3].map(() => new Loop(world.clock));
    this.#join();
    this.loop.after(world.random.between(0, HEARTBEAT_MS), this.#beat);
  }

  /** librdkafka fetches nothing meanwhile. */
  get awaitsAnswer(): boolean {
    return this.#afterAnswer !== undefined;
  }

  request<T>(serve: () => T, done: (answer: T) => void): void {
    this.up.post(this.#latencyMs(), () => this.#reply(serve(), done));
  }

  answer(assignment: number[]): void {
    const next = this.#afterAnswer;
    assert(next, 'an event was answered twice');
    this.assignment = assignment;
    this.#afterAnswer = undefined;
    this.lost = false;
    next();
  }

  refused(refusal: Refusal, asked: Identity): void {
    if (asked !== this.identity || this.#joining) return;
    if (refusal === 'unknown_member') return this.#lose();
    this.#mustRejoin = true;
    if (!this.awaitsAnswer) this.#rejoin();
  }

  /** Gives up everything, leaves and joins again. During a rebalance that is put off until its end. */
  resubscribe(): void {
    this.#resubscribing = this.#joining || this.awaitsAnswer;
    if (this.#resubscribing || this.assignment.length === 0) return;
    this.#raise('revoke', this.assignment, () => {
      this.leave();
      this.identity = { memberId: '', generation: -1 };
      this.#join();
    });
  }

  leave(): void {
    this.up.post(this.#latencyMs(), () => this.#world.coordinator.leave(this.#grantedId));
  }

  readonly #beat = (): void => {
    const { clock, coordinator } = this.#world;
    const { identity } = this;
    this.loop.after(HEARTBEAT_MS, this.#beat);
    if (this.#joining) return;
    if (clock.nowMs - this.#heardAtMs > SESSION_MS) return this.#lose();
    this.request(
      () => coordinator.heartbeat(identity),
      (refusal) => {
        this.#heardAtMs = clock.nowMs;
        if (refusal) this.refused(refusal, identity);
      },
    );
  };

  /** While an event waits for its answer, librdkafka only forgets the member id: no flag is set, and no event comes. */
  #lose(): void {
    this.identity = { ...this.identity, memberId: '' };
    if (this.awaitsAnswer) return;
    this.lost = this.assignment.length > 0;
    this.#rejoin();
  }

  #rejoin(): void {
    const givesUpAll = this.assignment.length > 0 && (this.lost || this.#world.plan.eager);
    if (givesUpAll) this.#raise('revoke', this.assignment, () => this.#join());
    else this.#join();
  }

  #join(): void {
    const { memberId } = this.identity;
    const claims = this.assignment;
    if (memberId === '' && claims.length > 0) {
      // The flag is set on MEMBER_ID_REQUIRED, which Kafka does not answer to a static member.
      if (!this.#world.plan.static) return this.#lose();
      this.#world.note('silent-rejoin', this.#name);
    }
    this.#joining = true;
    this.#mustRejoin = false;
    this.up.post(this.#latencyMs(), () => {
      const joined = (identity: Identity) => this.#reply(identity, () => this.#sync(identity));
      const grantedId = this.#world.coordinator.join(this.#name, memberId, claims, joined);
      if (grantedId) this.#grantedId = grantedId;
      else this.#reply({ ...this.identity, memberId: '' }, this.#joinRefused);
    });
  }

  readonly #joinRefused = (identity: Identity): void => {
    this.identity = identity;
    this.#joining = false;
    this.#join();
  };

  #sync(identity: Identity): void {
    this.identity = identity;
    // The leader takes its time over the assignment.
    this.loop.after(2 * this.#latencyMs(), () =>
      this.request(() => this.#world.coordinator.sync(identity), this.#synced),
    );
  }

  readonly #synced = (answer: number[] | Refusal): void => {
    this.#joining = false;
    this.#heardAtMs = this.#world.clock.nowMs;
    if (answer === 'unknown_member') return this.#lose();
    if (typeof answer === 'string') return this.#join();
    const revoked = this.assignment.filter((partition) => !answer.includes(partition));
    const added = answer.filter((partition) => !this.assignment.includes(partition));
    const assign = () =>
      this.#raise('assign', added, () => {
        if (revoked.length > 0 || this.#mustRejoin) this.#rejoin();
        else if (this.#resubscribing) this.resubscribe();
      });
    if (revoked.length > 0) this.#raise('revoke', revoked, assign);
    else assign();
  };

  #raise(kind: 'assign' | 'revoke', partitions: number[], next: () => void): void {
    this.#afterAnswer = next;
    this.#onEvent(kind, partitions);
  }

  #reply<T>(answer: T, done: (answer: T) => void): void {
    this.down.post(this.#latencyMs(), () => this.loop.offer(() => done(answer)));
  }

  #latencyMs(): number {
    return this.#world.random.between(0.1, this.#world.plan.networkMs);
  }
}
