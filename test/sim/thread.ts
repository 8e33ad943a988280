import assert from 'node:assert/strict';
import { LaneRunner, type RunnerHost } from '../../src/core/schedule/lane-runner.js';
import { createBoard, FAILED, FINISHED, OVERDUE, type Board } from '../../src/protocol/board.js';
import type { AbortReason, Failure } from '../../src/protocol/messages.js';
import { Loop } from './clock.js';
import { conductOf, failureOf } from './handler.js';
import type { Entry } from './log.js';
import type { Member } from './member.js';
import type { World } from './world.js';

/** One record in a slab. */
export interface Parcel {
  entry: Entry;
  ticket: number;
  after: number;
  attempt: number;
  epoch: number;
}

interface Run extends Parcel {
  heedsSignal: boolean;
  aborted?: Failure;
}

/** One life of a worker thread: the real lane runner, with a model of the handler. */
export class Thread implements RunnerHost {
  readonly loop: Loop;
  readonly board: Board;
  readonly failures = new Map<number, Failure>();
  readonly #world: World;
  readonly #member: Member;
  readonly #index: number;
  readonly #runner: LaneRunner;
  readonly #onExit: () => void;
  readonly #parcels = new Map<number, Parcel>();
  readonly #runs = new Map<number, Run>();

  constructor(world: World, member: Member, index: number, slots: number, onExit: () => void) {
    this.#world = world;
    this.#member = member;
    this.#index = index;
    this.#onExit = onExit;
    this.loop = new Loop(world.clock);
    // Far fewer than a real board has, so that tickets are reused and run out.
    this.board = createBoard(3 * slots + world.plan.spareTickets);
    this.#runner = new LaneRunner(this.board, slots, this);
  }

  get running(): number {
    return this.#runs.size;
  }

  receive(slab: readonly Parcel[]): void {
    for (const parcel of slab) {
      if (this.#parcels.has(parcel.ticket) || this.#runs.has(parcel.ticket)) assert.fail('a ticket was issued twice');
      this.#parcels.set(parcel.ticket, parcel);
      this.#runner.accept(parcel.ticket, parcel.after);
    }
    this.#runner.run();
  }

  abort(ticket: number, reason: AbortReason): void {
    const run = this.#runs.get(ticket);
    if (!run) return;
    this.#world.note(`abort:${reason}`, this.#member.name, run.entry.offset);
    if (reason === 'timeout') this.board.states[ticket] = OVERDUE;
    run.aborted = failureOf('error', 'AbortError');
    if (run.heedsSignal) this.loop.after(this.#world.random.between(0, 5), () => this.#end(run, undefined));
  }

  start(ticket: number): void {
    const parcel = this.#parcels.get(ticket) ?? assert.fail('a ticket started with no record');
    const { entry, after, attempt, epoch } = parcel;
    const { style, forMs, failure, heedsSignal } = conductOf(this.#world, entry);
    const run = { entry, ticket, after, attempt, epoch, heedsSignal, aborted: undefined };
    this.#parcels.delete(ticket);
    this.#runs.set(ticket, run);
    this.#world.recordRun('start', this.#member.name, this.#index, entry, attempt);
    this.#member.threads.checkStart(run);
    if (style === 'return' && !failure) return this.#end(run, undefined);
    if (style === 'compute') this.loop.block(forMs);
    if (style === 'exit') this.loop.after(forMs, this.#onExit);
    else this.loop.after(style === 'compute' ? 0 : forMs, () => this.#end(run, failure));
  }

  /** Ends the thread where it stands. */
  halt(): void {
    this.loop.dead = true;
    for (const run of this.#runs.values()) this.#report(run, 'fail');
    this.#runs.clear();
  }

  discard(ticket: number): void {
    this.#parcels.delete(ticket);
  }

  nowMs(): number {
    return this.#world.clock.nowMs;
  }

  notify(): void {
    this.#member.wake();
  }

  afterMicrotasks(callback: () => void): void {
    this.loop.after(0, callback);
  }

  afterTurn(callback: () => void): void {
    this.loop.after(0.01, callback);
  }

  #end(run: Run, thrown: Failure | undefined): void {
    if (this.#runs.get(run.ticket) !== run) return;
    const failure = thrown ?? run.aborted;
    this.#runs.delete(run.ticket);
    this.#report(run, failure ? 'fail' : 'finish');
    if (failure) this.failures.set(run.ticket, failure);
    this.#runner.settle(run.ticket, failure ? FAILED : FINISHED);
  }

  #report({ entry, attempt }: Run, type: 'fail' | 'finish'): void {
    if (type === 'fail') this.#member.failures.set(entry, (this.#member.failures.get(entry) ?? 0) + 1);
    this.#world.recordRun(type, this.#member.name, this.#index, entry, attempt);
  }
}
