import type { Commit, CommitResult } from '../../src/core/ports.js';
import { SESSION_MS } from './plan.js';
import type { World } from './world.js';

export interface Identity {
  memberId: string;
  generation: number;
}

export type Refusal = 'unknown_member' | 'stale' | 'rebalancing';

interface Session {
  name: string;
  expiresAtMs: number;
  /** Set while its join waits for the others'. */
  joined?: (identity: Identity) => void;
}

/** A group under Kafka's classic protocol: join, sync, heartbeat and commit. It says who owns what in the history. */
export class Coordinator {
  readonly commits = new Map<number, Commit>();
  /** By partition. Under "latest", this is where the group began. */
  readonly firstOffsets = new Map<number, number>();
  /** How many of the logs exist yet. */
  partitions: number;
  readonly #world: World;
  readonly #sessions = new Map<string, Session>();
  /** Member ids by partition: who has been told that it is theirs, and who is to be in this generation. */
  readonly #holders = new Map<number, string>();
  #targets: (string | undefined)[] = [];
  #state: 'stable' | 'joining' | 'syncing' = 'stable';
  #generation = 0;
  #ids = 0;

  constructor(world: World) {
    this.#world = world;
    this.partitions = world.logs.length;
  }

  /** Returns the member's id, or nothing if the one given is unknown. A new member's claims count for nothing. */
  join(name: string, knownId: string, claims: number[], joined: (identity: Identity) => void): string | undefined {
    const memberId = knownId || `${name}-${++this.#ids}`;
    if (knownId === '') {
      this.#sessions.set(memberId, { name, expiresAtMs: 0 });
      this.#world.loop.after(SESSION_MS, () => this.#watch(memberId));
    }
    const session = this.#sessions.get(memberId);
    if (!session) return undefined;
    session.joined = joined;
    for (const partition of this.#heldBy(memberId)) if (!claims.includes(partition)) this.#holders.delete(partition);
    this.rebalance();
    return memberId;
  }

  sync(identity: Identity): number[] | Refusal {
    const refusal = this.heartbeat(identity);
    if (refusal) return refusal;
    const { memberId } = identity;
    const assigned = this.#targets.flatMap((target, partition) => (target === memberId ? [partition] : []));
    const added = assigned.filter((partition) => this.#holders.get(partition) !== memberId);
    for (const partition of added) this.#holders.set(partition, memberId);
    this.#state = 'stable';
    this.#world.recordOwner('assigned', this.#sessions.get(memberId)!.name, added);
    return assigned;
  }

  heartbeat(identity: Identity): Refusal | undefined {
    return this.#admit(identity) ?? (this.#state === 'joining' ? 'rebalancing' : undefined);
  }

  /** Like Kafka, it checks the membership and the generation, but not whose the partitions are. */
  commit(identity: Identity, commits: readonly Commit[]): CommitResult[] {
    const refusal = this.#admit(identity) ?? (this.#state === 'syncing' ? 'rebalancing' : undefined);
    return commits.map((commit) => {
      if (refusal) return refusal;
      if (commit.metadata.length > this.#world.plan.metadataBytes) return 'metadata_too_large';
      const holder = this.#holders.get(commit.partition);
      if (holder !== identity.memberId) {
        throw new Error(`${identity.memberId} committed partition ${commit.partition}, which ${holder} holds`);
      }
      this.commits.set(commit.partition, commit);
      if (!this.firstOffsets.has(commit.partition)) this.firstOffsets.set(commit.partition, commit.offset);
      this.#world.record({ type: 'commit', ...commit });
      return 'ok';
    });
  }

  leave(memberId: string): void {
    const session = this.#sessions.get(memberId);
    if (!session) return;
    const held = this.#heldBy(memberId);
    for (const partition of held) this.#holders.delete(partition);
    this.#world.recordOwner('lost', session.name, held);
    this.#sessions.delete(memberId);
    this.rebalance();
  }

  rebalance(): void {
    const { clock, random } = this.#world;
    this.#state = 'joining';
    const ids = [...this.#sessions.keys()];
    if (ids.length === 0 || [...this.#sessions.values()].some(({ joined }) => !joined)) return;
    this.#state = 'syncing';
    const generation = ++this.#generation;
    // A partition that is to move goes to nobody until its holder has joined without it.
    const share = Math.ceil(this.partitions / ids.length);
    const counts = new Map(ids.map((id) => [id, 0]));
    const give = (id: string) => (counts.set(id, counts.get(id)! + 1), id);
    const kept = Array.from({ length: this.partitions }, (_, partition) => {
      const holder = this.#holders.get(partition);
      return holder !== undefined && counts.get(holder)! < share ? give(holder) : undefined;
    });
    this.#targets = kept.map((holder, partition) =>
      this.#holders.has(partition) ? holder : give(random.pick(ids.filter((id) => counts.get(id)! < share))),
    );
    for (const [memberId, session] of this.#sessions) {
      session.expiresAtMs = clock.nowMs + SESSION_MS;
      session.joined!({ memberId, generation });
      session.joined = undefined;
    }
  }

  #admit({ memberId, generation }: Identity): Refusal | undefined {
    const session = this.#sessions.get(memberId);
    if (!session) return 'unknown_member';
    if (generation !== this.#generation) return 'stale';
    session.expiresAtMs = this.#world.clock.nowMs + SESSION_MS;
    return undefined;
  }

  #watch(memberId: string): void {
    const session = this.#sessions.get(memberId);
    if (!session) return;
    const leftMs = session.joined ? SESSION_MS : session.expiresAtMs - this.#world.clock.nowMs;
    if (leftMs > 0.001) return this.#world.loop.after(leftMs, () => this.#watch(memberId));
    this.#world.note('expired', memberId);
    this.leave(memberId);
  }

  #heldBy(memberId: string): number[] {
    return [...this.#holders].filter(([, holder]) => holder === memberId).map(([partition]) => partition);
  }
}
