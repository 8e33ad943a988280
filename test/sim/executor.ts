import assert from 'node:assert/strict';
import { Runner, type Precedence, type RunnerHost } from '../../src/core/threads/index.js';
import { createCallTable, FAILED, FINISHED, OVERDUE, type CallTable } from '../../src/protocol/call-table.js';
import type { AbortReason, BatchReport, Failure } from '../../src/protocol/messages.js';
import type { RunHead } from '../../src/protocol/slab.js';
import type { Loop } from './clock.js';
import { conductOf, failureOf } from './handler.js';
import type { Entry } from './log.js';
import type { Member } from './member.js';
import { outputOf, type SimEvent, type SimOutput } from './transactions.js';
import type { World } from './world.js';

/** One record in a slab. */
export interface Parcel {
  entry: Entry;
  ticket: number;
  after: number;
  attempt: number;
  assignmentId: number;
}

/** One call of the handler. */
interface Call {
  ticket: number;
  parcels: Parcel[];
  /** The first record of each lane. Only these can be blamed for the call as a whole. */
  heads: Parcel[];
  heedsSignal: boolean;
  /** It waits as one does that has produced. */
  awaitsKafka: boolean;
  /** Under exactly once, one for each record. They are written as the call begins. */
  events: SimEvent[];
  aborted?: Failure;
}

/** One route's part in one life of a worker thread: the real runner, with a model of the handler. */
export class Executor implements RunnerHost {
  readonly callTable: CallTable;
  readonly failures = new Map<number, Failure | BatchReport>();
  readonly #world: World;
  readonly #member: Member;
  readonly #loop: Loop;
  readonly #index: number;
  readonly #runner: Runner;
  /** By ticket, the records of each of its calls. */
  readonly #parcels = new Map<number, Parcel[][]>();
  readonly #calls = new Map<number, Call>();
  /** By ticket, what the main thread has yet to take. */
  readonly #written = new Map<number, { place: number; events: SimEvent[] }[]>();

  constructor(world: World, member: Member, loop: Loop, index: number, slots: number, precedence?: Precedence) {
    this.#world = world;
    this.#member = member;
    this.#loop = loop;
    this.#index = index;
    // Far fewer than a real call table has, so that tickets are reused and call out.
    this.callTable = createCallTable(3 * slots + world.plan.spareTickets, world.plan.mostRuns, world.plan.runCalls);
    this.#runner = new Runner(this.callTable, slots, this, world.plan.settings.inCallersThread, precedence);
  }

  /** The records of each call that runs. */
  get running(): Entry[][] {
    return [...this.#calls.values()].map(({ parcels }) => parcels.map(({ entry }) => entry));
  }

  receive(slab: readonly Parcel[], run: RunHead | undefined): void {
    const batches = this.#world.routeOf(slab[0].entry.partition).batch !== undefined;
    for (const ticket of new Set(slab.map(({ ticket }) => ticket))) {
      const parcels = slab.filter((parcel) => parcel.ticket === ticket);
      const calls = batches ? [parcels] : parcels.map((parcel) => [parcel]);
      if (this.#parcels.has(ticket) || (!run && calls.length > 1)) assert.fail('a ticket was issued twice');
      assert(!this.#written.get(ticket)?.length, "a ticket's events were never taken");
      this.#parcels.set(ticket, calls);
      if (run) this.#runner.acceptRun(ticket, run.after, run.slot, calls.length);
      else this.#runner.accept(ticket, batches ? -1 : parcels[0].after);
    }
    if (run) this.#world.reached.add(batches ? 'run:batch' : 'run').add(run.after < 0 ? 'run:first' : 'run:behind');
    this.#runner.run();
  }

  abort(ticket: number, reason: AbortReason): void {
    const call = this.#calls.get(ticket);
    if (!call) return;
    this.#world.note(`abort:${reason}`, this.#member.name, call.parcels[0].entry.offset);
    if (reason === 'timeout' || reason === 'skip') this.callTable.states[ticket] = OVERDUE;
    call.aborted = failureOf('error', 'AbortError');
    if (call.heedsSignal) this.#loop.after(this.#world.random.between(0, 5), () => this.#end(call, undefined));
  }

  start(ticket: number, place: number): void {
    const world = this.#world;
    const parcels = this.#parcels.get(ticket)?.[place] ?? assert.fail('a ticket started with no record');
    const culprit =
      parcels.find(({ entry }) => entry.poison === 'fatal') ??
      parcels.find(({ entry }) => entry.poison) ??
      world.random.pick(parcels);
    const { style, forMs, failure, heedsSignal } = conductOf(world, culprit.entry);
    const heads = parcels.filter(
      (parcel, i) => !parcels.slice(0, i).some((earlier) => this.#sameLane(earlier, parcel)),
    );
    const events = world.plan.exactlyOnce ? parcels.map(({ entry }) => ({ entry, finished: false })) : [];
    const awaitsKafka = style !== 'compute' && forMs > 0 && culprit.entry.offset % 2 === 0;
    const call = { ticket, parcels, heads, heedsSignal, awaitsKafka, events };
    if (events.length > 0) this.#written.set(ticket, [...(this.#written.get(ticket) ?? []), { place, events }]);
    if (place > 0) world.reached.add('run:goes-on');
    this.#member.threads.checkStart(parcels);
    this.#calls.set(ticket, call);
    for (const head of heads) this.#record('start', head);
    if (parcels.length > 1) world.reached.add('batch');
    if (style === 'return' && !failure) return this.#end(call, undefined);
    if (style === 'compute') this.#loop.block(forMs);
    const named = parcels.length > 1 && world.random.chance(0.4) ? culprit : undefined;
    if (style === 'exit') this.#loop.after(forMs, () => this.#member.threads.die(this.#index, 'ThreadDied'));
    else if (style === 'fatal') this.#loop.after(forMs, () => world.killedBy(this.#member));
    else this.#loop.after(style === 'compute' ? 0 : forMs, () => this.#end(call, failure, named));
  }

  takeOutput(ticket: number, calls: number): SimOutput | undefined {
    const all = this.#written.get(ticket) ?? [];
    const taken = all.splice(0, all.filter(({ place }) => place < calls).length);
    return outputOf(taken.flatMap(({ events }) => events));
  }

  /** Ends its calls where they stand. */
  halt(): void {
    for (const call of this.#calls.values()) this.#failAll(call, 'error');
    this.#calls.clear();
  }

  waits(ticket: number): boolean {
    return this.#calls.get(ticket)?.awaitsKafka === true;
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
    this.#loop.after(0, callback);
  }

  afterTurn(callback: () => void): void {
    this.#loop.after(0.01, callback);
  }

  afterMs(delayMs: number, callback: () => void): void {
    this.#loop.after(delayMs, callback);
  }

  /** With `named`, the handler has given that record to `fail`, and returned. */
  #end(call: Call, thrown: Failure | undefined, named?: Parcel): void {
    const { ticket, parcels, events } = call;
    if (this.#calls.get(ticket) !== call) return;
    this.#calls.delete(ticket);
    const failure = (named ? undefined : thrown) ?? call.aborted;
    if (failure) {
      this.#failAll(call, failure.kind);
      this.failures.set(ticket, failure);
      return this.#runner.settle(ticket, FAILED);
    }
    const failed = thrown && named;
    const place = failed ? parcels.indexOf(failed) : Infinity;
    parcels.forEach((parcel, i) => {
      if (i > place && this.#sameLane(parcels[place], parcel)) return;
      if (i === place) this.#blame(parcel);
      else if (events[i]) events[i].finished = true;
      this.#record(i === place ? 'fail' : 'finish', parcel);
    });
    // The handler is called again, without the records that have not finished.
    events.splice(0, Infinity, ...events.filter(({ finished }) => finished));
    if (failed) this.#world.reached.add('fail()');
    if (failed) this.failures.set(ticket, { kind: 'report', failed: [[place, thrown]], duplicates: [] });
    this.#runner.settle(ticket, failed ? FAILED : FINISHED);
  }

  #failAll({ parcels, heads }: Call, kind: Failure['kind']): void {
    for (const head of heads) {
      if (parcels.length === 1 || kind === 'retry-later') this.#blame(head);
      this.#record('fail', head);
    }
  }

  #blame({ entry }: Parcel): void {
    const { failures } = this.#world;
    failures.set(entry, [...(failures.get(entry) ?? []), this.nowMs()]);
  }

  #record(type: 'start' | 'finish' | 'fail', { entry, attempt }: Parcel): void {
    this.#world.recordRun(type, this.#member.name, this.#index, entry, attempt);
  }

  #sameLane(a: Parcel, b: Parcel): boolean {
    return this.#world.sameLane(a.entry, b.entry);
  }
}
