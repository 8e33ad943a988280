import { Coordinator, type Identity, type Refusal, type Session } from './coordinator.js';
import { SESSION_MS } from './plan.js';

interface ConsumerSession extends Session {
  epoch: number;
  target: Target;
}

/** What a member is to have now. It acknowledges one by giving it back once it has carried it out. */
export interface Target {
  epoch: number;
  partitions: number[];
}

/**
 * A group under KIP-848. There are no rounds: each heartbeat takes one member a step towards its share. It first gives up
 * what it has too much, in its old epoch, and a partition goes to its next owner only when that has been acknowledged.
 */
export class ConsumerCoordinator extends Coordinator<ConsumerSession> {
  #shares: string[] = [];
  #epoch = 0;

  /** A member keeps its id when it joins again, and nothing else. */
  join(name: string, memberId: string): Target | Refusal {
    this.leave(memberId);
    this.open(memberId, { name, expiresAtMs: 0, epoch: 0, target: { epoch: 0, partitions: [] } });
    this.rebalance();
    return this.heartbeat(memberId, undefined);
  }

  heartbeat(memberId: string, acknowledged: Target | undefined): Target | Refusal {
    const session = this.sessions.get(memberId);
    if (!session) return this.refusalOfStranger(memberId);
    session.expiresAtMs = this.world.clock.nowMs + SESSION_MS;
    const isOwn = (partition: number) => this.#shares[partition] === memberId;
    const revoking = () => this.heldBy(memberId).filter((each) => !session.target.partitions.includes(each));
    if (acknowledged === session.target) for (const partition of revoking()) this.holders.delete(partition);
    if (revoking().length > 0) return session.target;

    if (this.heldBy(memberId).every(isOwn)) {
      const free = this.#shares.flatMap((_, each) => (isOwn(each) && !this.holders.has(each) ? [each] : []));
      for (const partition of free) this.holders.set(partition, memberId);
      this.world.recordOwner('assigned', session.name, free);
      session.epoch = this.#epoch;
    }
    const partitions = this.heldBy(memberId).filter(isOwn);
    const same = session.epoch === session.target.epoch && partitions.join() === session.target.partitions.join();
    return (session.target = same ? session.target : { epoch: session.epoch, partitions });
  }

  rebalance(): void {
    this.#epoch++;
    this.#shares = this.sessions.size > 0 ? this.share() : [];
  }

  /** Unlike a classic commit, it does not keep the session alive. */
  protected admitCommit({ memberId, generation }: Identity): Refusal | undefined {
    const session = this.sessions.get(memberId);
    return !session ? this.refusalOfStranger(memberId) : generation === session.epoch ? undefined : 'stale';
  }

  protected isWaiting(): boolean {
    return false;
  }
}
