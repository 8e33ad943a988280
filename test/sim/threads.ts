import assert from 'node:assert/strict';
import type { Assignment, ThreadsPort } from '../../src/core/common/index.js';
import { slotsOf } from '../../src/core/schedule/thread-queue.js';
import type { AbortReason, Failure, PartitionHook } from '../../src/protocol/messages.js';
import {
  ENTRY_AFTER,
  ENTRY_ATTEMPT,
  ENTRY_EPOCH,
  ENTRY_RECORD,
  ENTRY_TICKET,
  ENTRY_WORDS,
} from '../../src/protocol/slab.js';
import { failureOf } from './handler.js';
import type { Member } from './member.js';
import { Thread, type Parcel } from './thread.js';
import type { World } from './world.js';

/** A model of the pool. */
export class Threads implements ThreadsPort {
  readonly all: Thread[] = [];
  readonly #world: World;
  readonly #member: Member;
  /** Partitions by epoch, from the success of `onAssigned` until the call of another hook. */
  readonly #open = new Map<number, number>();
  readonly #closed = new Set<number>();

  constructor(world: World, member: Member) {
    this.#world = world;
    this.#member = member;
  }

  spawn(index: number): void {
    const { threads, concurrency } = this.#world.plan.settings;
    const onExit = () => this.die(index, 'ThreadDied');
    this.all[index] = new Thread(this.#world, this.#member, index, slotsOf(index, threads, concurrency), onExit);
    this.#member.engine.threadUp(index, this.all[index].board);
  }

  die(index: number, cause: string): void {
    const { random } = this.#world;
    const member = this.#member;
    if (this.all[index].loop.dead) return;
    this.#world.note(`death:${cause}`, member.name, index);
    this.all[index].halt();
    member.tell(
      () => {
        member.engine.threadDown(index, failureOf('error', cause));
        member.tell(() => this.spawn(index), random.between(5, 60));
      },
      random.between(0, 20),
    );
  }

  checkStart({ entry, epoch }: Parcel): void {
    const running = this.all.reduce((sum, thread) => sum + thread.running, 0);
    if (running > this.#world.plan.settings.concurrency) assert.fail(`${running} records ran at once`);
    if (this.#open.get(epoch) !== entry.partition) assert.fail(`offset ${entry.offset} started outside its hooks`);
  }

  send(index: number, entries: Int32Array): void {
    const slab: Parcel[] = [];
    for (let at = 0; at < entries.length; at += ENTRY_WORDS) {
      slab.push({
        entry: this.#member.kafka.store.get(entries[at + ENTRY_RECORD], 'sent'),
        ticket: entries[at + ENTRY_TICKET],
        after: entries[at + ENTRY_AFTER],
        attempt: entries[at + ENTRY_ATTEMPT],
        epoch: entries[at + ENTRY_EPOCH],
      });
    }
    const thread = this.all[index];
    thread.loop.post(this.#messageMs(), () => thread.receive(slab));
  }

  abort(index: number, ticket: number, reason: AbortReason): void {
    const thread = this.all[index];
    thread.loop.post(this.#messageMs(), () => thread.abort(ticket, reason));
  }

  takeFailure(index: number, ticket: number): Failure {
    const { failures } = this.all[index];
    const failure = failures.get(ticket) ?? assert.fail(`no failure was reported for ticket ${ticket}`);
    failures.delete(ticket);
    return failure;
  }

  kill(index: number): void {
    const thread = this.all[index];
    this.#member.tell(() => this.all[index] === thread && this.die(index, 'TimeoutError'), this.#messageMs());
  }

  hook(name: PartitionHook, partitions: readonly Assignment[], done: (failure?: Failure) => void): void {
    for (const { epoch } of name === 'onAssigned' ? [] : partitions) {
      this.#open.delete(epoch);
      this.#closed.add(epoch);
    }
    this.#call((failure) => {
      for (const { epoch, partition } of partitions) {
        if (!failure && !this.#closed.has(epoch)) this.#open.set(epoch, partition);
      }
      done(failure);
    });
  }

  startOffset(_partition: unknown, _committed: unknown, done: (offset: undefined, failure?: Failure) => void): void {
    this.#call((failure) => done(undefined, failure));
  }

  #call(done: (failure?: Failure) => void): void {
    const world = this.#world;
    const failure = world.strikes('hook') ? failureOf('error', 'HookError') : undefined;
    const slowMs = world.strikes('hook') ? world.random.pick([50, 200, 1200]) : 0;
    this.#member.tell(() => done(failure), slowMs + this.#messageMs());
  }

  #messageMs(): number {
    return this.#world.random.between(0.01, this.#world.plan.messageMs);
  }
}
