import assert from 'node:assert/strict';
import type { Assignment, Output, ThreadsPort } from '../../src/core/common/index.js';
import { Precedence, slotsOf } from '../../src/core/threads/index.js';
import type { AbortReason, BatchReport, Failure, PartitionHook } from '../../src/protocol/messages.js';
import {
  ENTRY_AFTER,
  ENTRY_ATTEMPT,
  ENTRY_ASSIGNMENT,
  ENTRY_RECORD,
  ENTRY_TICKET,
  ENTRY_WORDS,
  type RunHead,
} from '../../src/protocol/slab.js';
import { Loop } from './clock.js';
import { Executor, type Parcel } from './executor.js';
import { failureOf } from './handler.js';
import { WALL_ORIGIN_MS, type Entry } from './log.js';
import type { Member } from './member.js';
import type { World } from './world.js';

/** One life of a worker thread. */
class Thread {
  readonly loop: Loop;
  /** By route. */
  readonly executors: Executor[];

  constructor(world: World, member: Member, index: number) {
    const { settings, routes } = world.plan;
    this.loop = new Loop(world.clock);
    const precedences = Precedence.of(routes.map(({ priority = 0 }) => priority));
    this.executors = routes.map(
      ({ concurrency }, route) =>
        new Executor(
          world,
          member,
          this.loop,
          index,
          slotsOf(index, settings.threads, concurrency, route),
          precedences.at(route),
        ),
    );
  }

  halt(): void {
    this.loop.dead = true;
    for (const executor of this.executors) executor.halt();
  }
}

/** A model of the pool. */
export class Threads implements ThreadsPort {
  readonly all: Thread[] = [];
  readonly #world: World;
  readonly #member: Member;
  /** Partitions by assignment id, from the success of `onAssigned` until the call of another hook. */
  readonly #open = new Map<number, number>();
  readonly #closed = new Set<number>();
  /** By lane. */
  readonly #startedAtMs = new Map<string, number>();
  /** A suspect runs alone whatever its key's limit says. */
  #diedAtAll = false;

  constructor(world: World, member: Member) {
    this.#world = world;
    this.#member = member;
  }

  spawn(index: number): void {
    const thread = (this.all[index] = new Thread(this.#world, this.#member, index));
    this.#member.engine.threadUp(
      index,
      thread.executors.map(({ callTable }) => callTable),
    );
  }

  die(index: number, cause: string): void {
    const { random } = this.#world;
    const member = this.#member;
    if (this.all[index].loop.dead) return;
    this.#world.note(`death:${cause}`, member.name, index);
    this.all[index].halt();
    this.#diedAtAll = true;
    member.tell(
      () => {
        member.engine.threadDown(index, failureOf('error', cause));
        member.tell(() => this.spawn(index), random.between(5, 60));
      },
      random.between(0, 20),
    );
  }

  /** Lets a thread finish what it runs, and starts another. */
  reload(index: number): void {
    const member = this.#member;
    const thread = this.all[index];
    const swap = () => {
      if (thread.loop.dead) return;
      if (!member.engine.isIdle(index)) return member.tell(swap, 20);
      assert.deepEqual(
        thread.executors.flatMap(({ running }) => running),
        [],
        'an idle thread runs a record',
      );
      thread.halt();
      member.engine.threadDown(index, failureOf('error', 'Reloaded'));
      this.spawn(index);
      member.engine.retryAll();
    };
    member.tell(() => {
      if (!thread.loop.dead) member.engine.retireThread(index);
      swap();
    });
  }

  checkStart(parcels: readonly Parcel[]): void {
    const world = this.#world;
    const { nowMs } = world.clock;
    const route = world.routeOf(parcels[0].entry.partition);
    const index = world.plan.routes.indexOf(route);
    const { concurrency, batch, keyRateLimit, delayMs } = route;
    const running = this.all.flatMap(({ executors }) => executors[index].running);
    assert(running.length < concurrency, `more than ${concurrency} calls ran at once`);
    const bytes = parcels.reduce((sum, { entry }) => sum + entry.bytes, 0);
    assert(
      parcels.length === 1 || (batch && parcels.length <= batch.records && bytes <= batch.bytes),
      'a batch is too large',
    );
    parcels.forEach(({ entry, assignmentId }, i) => {
      const before = parcels.slice(0, i).findLast((other) => world.sameLane(other.entry, entry));
      assert(world.routeOf(entry.partition) === route, "a batch holds another route's record");
      assert(!world.plan.exactlyOnce || assignmentId === parcels[0].assignmentId, 'a batch holds two partitions');
      assert(!this.#member.paused.has(entry.partition), `offset ${entry.offset} started in a pause`);
      assert(this.#open.get(assignmentId) === entry.partition, `offset ${entry.offset} started outside its hooks`);
      assert(!before || (batch?.keep === 'all' && before.entry.offset < entry.offset), 'a batch is out of order');
      assert(!before || before === parcels[i - 1], "a key's records are not side by side");
      assert(!running.flat().some((other) => world.sameLane(other, entry)), 'a key is in two running calls');
      assert(!entry.filtered, `offset ${entry.offset} has run against its filter`);
      if (delayMs) this.#checkDue(entry, delayMs);
      world.startsMs[route.sharedLimit ?? index].push(nowMs);
      if (!keyRateLimit || world.laneOf(entry) === null || this.#diedAtAll) return;
      const lane = `${entry.partition} ${world.laneOf(entry)}`;
      const gapMs = nowMs - (this.#startedAtMs.get(lane) ?? -Infinity);
      assert(gapMs >= 1000 / keyRateLimit - 5.001, `a key started again after ${gapMs} ms`);
      this.#startedAtMs.set(lane, nowMs);
    });
  }

  send(index: number, entries: Int32Array, route: number, run?: RunHead): void {
    const slab: Parcel[] = [];
    for (let at = 0; at < entries.length; at += run?.entryWords ?? ENTRY_WORDS) {
      slab.push({
        entry: this.#member.kafka.store.get(entries[at + ENTRY_RECORD], 'sent'),
        ticket: run?.ticket ?? entries[at + ENTRY_TICKET],
        after: run?.after ?? entries[at + ENTRY_AFTER],
        attempt: run ? 1 : entries[at + ENTRY_ATTEMPT],
        assignmentId: run?.assignmentId ?? entries[at + ENTRY_ASSIGNMENT],
      });
    }
    const thread = this.all[index];
    thread.loop.post(this.#messageMs(), () => thread.executors[route].receive(slab, run));
  }

  abort(index: number, ticket: number, reason: AbortReason, route: number): void {
    const thread = this.all[index];
    thread.loop.post(this.#messageMs(), () => thread.executors[route].abort(ticket, reason));
  }

  takeFailure(index: number, ticket: number, route: number): Failure | BatchReport {
    const { failures } = this.all[index].executors[route];
    const failure = failures.get(ticket) ?? assert.fail(`no failure was reported for ticket ${ticket}`);
    failures.delete(ticket);
    return failure;
  }

  takeOutput(index: number, ticket: number, route: number, calls: number): Output | undefined {
    return this.all[index].executors[route].takeOutput(ticket, calls);
  }

  kill(index: number): void {
    assert(!this.#world.plan.settings.inCallersThread, "the caller's thread was to be killed");
    const thread = this.all[index];
    this.#member.tell(() => this.all[index] === thread && this.die(index, 'TimeoutError'), this.#messageMs());
  }

  hook(name: PartitionHook, partitions: readonly Assignment[], done: (failure?: Failure) => void): void {
    for (const { assignmentId } of name === 'onAssigned' ? [] : partitions) {
      this.#open.delete(assignmentId);
      this.#closed.add(assignmentId);
    }
    this.#call((failure) => {
      for (const { assignmentId, partition } of partitions) {
        if (!failure && !this.#closed.has(assignmentId)) this.#open.set(assignmentId, partition);
      }
      done(failure);
    });
  }

  startOffset(
    { partition }: { partition: number },
    committed: number | undefined,
    done: (offset: number | undefined, failure?: Failure) => void,
  ): void {
    const { plan, logs, finished, rewound } = this.#world;
    const { entries, rewrites } = logs[partition];
    // Whoever seeks also clears the store, or it would end the replay at the next assignment.
    const stored = plan.ownStore && rewrites === 0 && !rewound.has(partition);
    const last = stored ? entries.findLast((entry) => finished.has(entry)) : undefined;
    // One that is no higher than the commit would discard its map, and repeat records by design.
    const offset = last && last.offset >= (committed ?? 0) ? last.offset + 1 : undefined;
    this.#call((failure) => done(failure ? undefined : offset, failure));
  }

  /** One with no usable timestamp counts from when it was appended, unless a truncation has put it where another was seen. */
  #checkDue({ partition, offset, timestampMs, appendedAtMs }: Entry, delayMs: number): void {
    const { wallMs, logs } = this.#world;
    const appendedMs = WALL_ORIGIN_MS + appendedAtMs;
    const usable = timestampMs >= 0 && timestampMs <= appendedMs;
    if (!usable && logs[partition].rewrites > 0) return;
    const earlyMs = (usable ? timestampMs : appendedMs) + delayMs - wallMs;
    assert(earlyMs < 0.01, `offset ${offset} started ${earlyMs} ms early`);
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
