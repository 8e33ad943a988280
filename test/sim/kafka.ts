import assert from 'node:assert/strict';
import type { Commit, CommitResult, KafkaPort, PartitionRef, Position, Reply } from '../../src/core/ports.js';
import type { Batch } from '../../src/protocol/batch.js';
import { Fetcher } from './fetcher.js';
import type { Member } from './member.js';
import { Membership } from './membership.js';
import { Store } from './store.js';
import { named, type World } from './world.js';

const COMMIT_TIMEOUT_MS = 500;

/** A model of the consumer: librdkafka and the addon. */
export class Kafka implements KafkaPort {
  readonly store = new Store();
  readonly group: Membership;
  readonly #world: World;
  readonly #member: Member;
  readonly #fetchers = new Map<number, Fetcher>();
  #committing = false;

  constructor(world: World, member: Member) {
    this.#world = world;
    this.#member = member;
    this.group = new Membership(world, member.name, (kind, partitions) => {
      for (const fetcher of this.#fetchers.values()) fetcher.dropPrefetch();
      world.ambushes.shift()?.(member.name);
      member.tell(() => {
        world.note(kind, member.name, { partitions, lost: this.group.lost });
        if (kind === 'assign') return member.engine.assigned(named(partitions));
        member.engine.revoked(named(partitions), this.group.lost);
        world.recordOwner('revoked', member.name, partitions);
      });
    });
  }

  assign(partitions: readonly PartitionRef[]): void {
    const member = this.#member;
    for (const { partition, id } of partitions) {
      const onReadable = () => member.tell(() => member.engine.readable([id]));
      this.#fetchers.set(partition, new Fetcher(this.#world, this.#world.logs[partition], this.group, onReadable));
    }
    this.#answer();
  }

  unassign(partitions: readonly PartitionRef[]): void {
    this.pause(partitions);
    for (const { partition } of partitions) this.#fetchers.delete(partition);
    this.#answer();
  }

  rejoin(): void {
    this.#world.note('rejoin', this.#member.name);
    this.group.resubscribe();
  }

  isLost(): boolean {
    return this.group.lost;
  }

  identity() {
    return this.group.identity;
  }

  pause(partitions: readonly PartitionRef[]): void {
    for (const each of partitions) this.#fetcher(each).pause();
  }

  resume(partitions: readonly PartitionRef[]): void {
    for (const each of partitions) this.#fetcher(each).resume();
  }

  seek(positions: readonly Position[]): boolean[] {
    return positions.map((each) => this.#fetcher(each).seek(each.offset));
  }

  drain(partition: PartitionRef, maxBytes: number, into: Batch) {
    return this.#fetcher(partition).drain(maxBytes, into, this.store);
  }

  queued(partition: PartitionRef): number {
    return this.#fetcher(partition).queue.length;
  }

  release(ids: Int32Array): void {
    for (const id of ids) this.store.release(id);
  }

  commit(commits: readonly Commit[], done: (results: CommitResult[], detail: string) => void): void {
    const world = this.#world;
    const { group } = this;
    const { identity } = group;
    assert(!this.#committing, 'two commits were in flight');
    this.#committing = true;
    let answered = false;
    const answer = (results: CommitResult[]) => {
      if (answered) return;
      answered = true;
      if (results.includes('unknown_member')) group.refused('unknown_member', identity);
      this.#member.tell(() => {
        this.#committing = false;
        done(results, '');
      });
    };
    const all = (result: CommitResult) => commits.map(() => result);
    // One that has timed out may still arrive.
    group.loop.after(COMMIT_TIMEOUT_MS, () => answer(all('unreachable')));
    group.request(() => {
      if (!world.strikes('commit')) return world.coordinator.commit(identity, commits);
      const fault = world.random.pick(['unreachable', 'stale', 'unheard', world.plan.planned ? 'stale' : 'refused']);
      if (fault !== 'unheard') return all(fault as CommitResult);
      world.coordinator.commit(identity, commits);
      return all('unreachable');
    }, answer);
  }

  committed(partitions: readonly PartitionRef[], done: Reply<Commit[]>): void {
    const { commits } = this.#world.coordinator;
    const none = { offset: -1001, leaderEpoch: -1, metadata: '' };
    this.#ask(
      () => partitions.map(({ topic, partition }) => commits.get(partition) ?? { topic, partition, ...none }),
      done,
    );
  }

  offsets(partitions: readonly PartitionRef[], which: 'start' | 'end' | 'readable', done: Reply<number[]>): void {
    const { logs, clock } = this.#world;
    const bound = ({ partition }: PartitionRef) =>
      which === 'start' ? logs[partition].start : logs[partition].endAt(clock.nowMs);
    this.#ask(() => partitions.map(bound), done);
  }

  topicIds(topics: readonly string[], done: Reply<Map<string, string>>): void {
    this.#ask(() => new Map(topics.map((topic) => [topic, `id of ${topic}`])), done);
  }

  #ask<T>(serve: () => T, done: Reply<T>): void {
    this.group.request(
      () => (this.#world.strikes('request') ? new Error('the broker did not answer') : serve()),
      (answer) => this.#member.tell(() => done(answer)),
    );
  }

  #answer(): void {
    this.group.answer([...this.#fetchers.keys()]);
    for (const fetcher of this.#fetchers.values()) fetcher.fetch();
  }

  #fetcher({ partition }: { partition: number }): Fetcher {
    return this.#fetchers.get(partition) ?? assert.fail(`partition ${partition} was used while not assigned`);
  }
}
