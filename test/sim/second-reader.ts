import assert from 'node:assert/strict';
import type { Dequeued, PartitionRef, SecondReaderPort } from '../../src/core/common/index.js';
import type { RecordColumns } from '../../src/protocol/record-columns.js';
import { Fetcher, type Client } from './fetcher.js';
import type { Member } from './member.js';
import type { World } from './world.js';

/** A model of the client that reads for parked keys. No rebalance pauses it, and it knows no leader epoch at first. */
export class SecondReader implements SecondReaderPort, Client {
  readonly group: Client['group'];
  topicId: string | undefined;
  readonly #world: World;
  readonly #member: Member;
  readonly #fetchers = new Map<number, Fetcher>();

  constructor(world: World, member: Member) {
    this.#world = world;
    this.#member = member;
    this.group = { loop: member.kafka.group.loop, awaitsAnswer: false };
  }

  get reading(): number {
    return this.#fetchers.size;
  }

  start({ partition }: PartitionRef, offset: number): void {
    assert(!this.#fetchers.has(partition), 'a partition was read twice at once');
    const fetcher = new Fetcher(this.#world, this.#world.logs[partition], this, () => this.#member.wake(), 0);
    this.#fetchers.set(partition, fetcher);
    fetcher.seek({ offset, leaderEpoch: -1 });
    fetcher.resume();
  }

  stop(ref: PartitionRef): void {
    this.#fetcher(ref).pause();
    this.#fetchers.delete(ref.partition);
  }

  dequeue(ref: PartitionRef, maxBytes: number, into: RecordColumns): Dequeued {
    return this.#fetcher(ref).dequeue(maxBytes, into, this.#member.kafka.store);
  }

  #fetcher({ partition }: PartitionRef): Fetcher {
    return this.#fetchers.get(partition) ?? assert.fail(`partition ${partition} is not being read`);
  }
}
