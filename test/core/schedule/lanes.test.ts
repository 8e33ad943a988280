import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { RouteSettings, ThreadsPort } from '../../../src/core/common/index.js';
import { OffsetLinks } from '../../../src/core/group/offset-tracker.js';
import { Partition } from '../../../src/core/group/partition.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';
import { RecordBuffer } from '../../../src/core/records/record-buffer.js';
import { RecordState, RecordTable } from '../../../src/core/records/record-table.js';
import { balance } from '../../../src/core/lanes/balance.js';
import { Dispatcher } from '../../../src/core/lanes/dispatcher.js';
import { Runner } from '../../../src/core/threads/runner.js';
import { LaneTable } from '../../../src/core/lanes/lane-table.js';
import { SharedThread, ThreadQueue } from '../../../src/core/threads/thread-queue.js';
import { createCallTable, FAILED, FINISHED, OUTCOME_BITS } from '../../../src/protocol/call-table.js';
import { createRecordColumns, NO_KEY } from '../../../src/protocol/record-columns.js';
import { ENTRY_AFTER, ENTRY_RECORD, ENTRY_TICKET, ENTRY_WORDS, NONE } from '../../../src/protocol/slab.js';

test('the lane table holds what a map of lists would, through collisions and growth', () => {
  // Keys that differ only above bit 32 share a bucket.
  const key = fc.oneof(
    fc.constant(NO_KEY),
    fc.nat(20),
    fc.nat(5).map((n) => n * 2 ** 32),
  );
  const step = fc.tuple(fc.constantFrom('append', 'append', 'append', 'shift', 'drop'), fc.nat(2), key, fc.nat(100));
  fc.assert(
    fc.property(fc.array(step, { maxLength: 250, size: 'max' }), (steps) => {
      const records = new RecordTable();
      const lanes = new LaneTable(records);
      const model = new Map<string, number[]>();
      steps.forEach(([kind, scope, hash, pick], id) => {
        if (kind === 'append') {
          const name = hash === NO_KEY ? `alone ${id}` : `${scope} ${hash}`;
          model.set(name, [...(model.get(name) ?? []), id]);
          records.add(id, 0, hash, 0);
          lanes.append(id, scope, hash);
        } else if (model.size > 0) {
          const [name, ids] = [...model][pick % model.size];
          const lane = lanes.laneOf(ids[0]);
          const removed = ids.splice(0, kind === 'shift' ? 1 : ids.length);
          if (kind === 'shift') expect(lanes.removeFirst(lane)).toBe(ids.length > 0);
          else lanes.removeUnsent(lane);
          expect(removed.every((each) => records.stateOf(each) === RecordState.Retired)).toBe(true);
          if (ids.length === 0) model.delete(name);
        }
      });
      expect(lanes.count).toBe(model.size);
      for (const ids of model.values()) {
        const lane = lanes.laneOf(ids[0]);
        const found = [];
        for (let id = lanes.headOf(lane); id !== NONE; id = lanes.nextOf(id)) found.push(id);
        expect([found, lanes.depthOf(lane)]).toEqual([ids, ids.length]);
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

/** The dispatcher and real lane runners, which move only when they are told to. The model is a list for each key. */
class Rig {
  buffer = new RecordBuffer();
  dispatcher: Dispatcher;
  partitions: Partition[];
  /** The unfinished records, by what orders them. */
  model = new Map<string, number[]>();
  running: { id: number; thread: number; settle: (outcome: typeof FINISHED | typeof FAILED) => void }[] = [];
  /** By thread: what its event loop has to do. */
  inboxes: (() => void)[][];
  #names: string[] = [];
  #waiting: number[] = [];
  #ordering: RouteSettings['ordering'];

  constructor(ordering: RouteSettings['ordering'], slots: number[], spareTickets: number) {
    this.#ordering = ordering;
    this.dispatcher = new Dispatcher(this.buffer, { ordering }, undefined);
    const links = new OffsetLinks();
    this.partitions = [0, 1].map((id) => {
      const partition = new Partition({ topic: 't', partition: id, id }, id, links, new TopicStats());
      partition.tracker.start(0, 0, []);
      return partition;
    });
    this.inboxes = slots.map(() => []);
    slots.forEach((count, thread) => this.#addThread(thread, count, 3 * count + spareTickets));
  }

  add(partition: number, key: number) {
    const id = this.#names.length;
    const alone = this.#ordering === 'none' || (this.#ordering === 'key' && key === NO_KEY);
    const name = alone ? `alone ${id}` : this.#ordering === 'key' ? `${partition} ${key}` : `${partition}`;
    const columns = createRecordColumns(1);
    [columns.ids[0], columns.offsets[0], columns.hashes[0]] = [id, id, key];
    this.buffer.take(this.partitions[partition], columns, 1);
    this.#names.push(name);
    this.model.set(name, [...(this.model.get(name) ?? []), id]);
  }

  dispatch() {
    const { dispatcher } = this;
    dispatcher.setTime(dispatcher.placement.nowMs + 5);
    for (const queue of dispatcher.placement.queues) {
      while (queue.unread() > 0) {
        const entry = queue.read();
        const outcome = entry % 2 ** OUTCOME_BITS;
        const id = queue.freeTicket(entry >> OUTCOME_BITS);
        if (id === NONE) continue;
        if (outcome === FINISHED) {
          dispatcher.placement.finishFirst(id, queue);
          this.buffer.ownerOf(id).tracker.finish(id);
        } else {
          const lane = dispatcher.placement.takeBackAll(id, queue);
          dispatcher.placement.hold(lane, 'retry');
          this.#waiting.push(lane);
        }
      }
      queue.measure(dispatcher.placement.nowMs);
    }
    dispatcher.dispatch(this.partitions, 4096);
    balance(dispatcher.placement);
    for (const queue of dispatcher.placement.queues) queue.flush();
  }

  resume() {
    for (const lane of this.#waiting.splice(0)) this.dispatcher.placement.resume(lane);
  }

  turn(thread: number) {
    for (const task of this.inboxes[thread].splice(0)) task();
  }

  end(index: number, outcome: typeof FINISHED | typeof FAILED) {
    const [{ id, settle }] = this.running.splice(index, 1);
    if (outcome === FINISHED) this.model.get(this.#names[id])!.shift();
    settle(outcome);
  }

  /** Lets all happen that can without a handler ending. */
  rest() {
    for (let round = 0; round < 20; round++) {
      this.resume();
      this.dispatch();
      this.inboxes.forEach((_, thread) => this.turn(thread));
    }
  }

  #addThread(thread: number, slots: number, tickets: number) {
    const callTable = createCallTable(tickets);
    const inbox = this.inboxes[thread];
    const records: number[] = [];
    callTable.leaseMs[0] = Infinity;
    const runner = new Runner(callTable, slots, {
      nowMs: () => this.dispatcher.placement.nowMs,
      start: (ticket) => {
        const id = records[ticket];
        expect(id, 'the oldest unfinished record of its key').toBe(this.model.get(this.#names[id])![0]);
        expect(this.running.some((other) => other.id === id)).toBe(false);
        this.running.push({ id, thread, settle: (outcome) => runner.settle(ticket, outcome) });
        expect(this.running.filter((each) => each.thread === thread).length).toBeLessThanOrEqual(slots);
      },
      discard: () => undefined,
      notify: () => undefined,
      waits: () => false,
      afterMicrotasks: (callback) => inbox.push(callback),
      afterTurn: (callback) => inbox.push(callback),
    });
    const send = (_: number, entries: Int32Array) => {
      const slab = entries.slice();
      inbox.push(() => {
        for (let at = 0; at < slab.length; at += ENTRY_WORDS) {
          records[slab[at + ENTRY_TICKET]] = slab[at + ENTRY_RECORD];
          runner.accept(slab[at + ENTRY_TICKET], slab[at + ENTRY_AFTER]);
        }
        runner.run();
      });
    };
    this.dispatcher.placement.setQueue(
      thread,
      new ThreadQueue({ thread, route: 0, shared: new SharedThread() }, slots, callTable, { send } as ThreadsPort),
    );
  }
}

test.each(['key', 'partition', 'none'] as const)(
  'with ordering by %s, each record finishes once and in its turn, whatever fails or is recalled',
  (ordering) => {
    const kinds = ['add', 'add', 'dispatch', 'dispatch', 'turn', 'turn', 'finish', 'fail', 'resume', 'recall', 'lease'];
    const steps = fc.array(fc.tuple(fc.constantFrom(...kinds), fc.nat(59)), { maxLength: 200, size: 'max' });
    const threads = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(threads, fc.constantFrom(1, 64), steps, (slots, spareTickets, all) => {
        const rig = new Rig(ordering, slots, spareTickets);
        for (const [kind, n] of all) {
          const queue = rig.dispatcher.placement.queues[n % slots.length];
          if (kind === 'add') rig.add(n % 2, (n % 5) - 1);
          if (kind === 'dispatch') rig.dispatch();
          if (kind === 'turn') rig.turn(queue.thread);
          if (kind === 'resume') rig.resume();
          if (kind === 'recall') rig.dispatcher.placement.recallAll(queue);
          if (kind === 'lease') queue.setLease(n < 15 ? -1 : Infinity);
          if ((kind === 'finish' || kind === 'fail') && rig.running.length > 0) {
            rig.end(n % rig.running.length, kind === 'fail' ? FAILED : FINISHED);
          }
        }
        for (const { callTable } of rig.dispatcher.placement.queues) callTable.leaseMs[0] = Infinity;
        for (rig.rest(); rig.running.length > 0; rig.rest()) while (rig.running.length > 0) rig.end(0, FINISHED);

        expect([...rig.model.values()].flat()).toEqual([]);
        expect(rig.dispatcher.placement.lanes.count).toBe(0);
        for (const { tracker, busy } of rig.partitions) expect([tracker.unfinished, busy]).toEqual([0, 0]);
        for (const queue of rig.dispatcher.placement.queues)
          expect([queue.ticketsOut, queue.takenBack, queue.lanes]).toEqual([0, 0, 0]);
      }),
      { seed: 1, numRuns: 150 },
    );
  },
);

test('a key that is stuck with records behind it holds up no other key', () => {
  const rig = new Rig('key', [2], 64);
  for (let i = 0; i < 100; i++) rig.add(0, 7);
  for (let i = 0; i < 10; i++) rig.add(0, i % 3);
  for (rig.rest(); rig.running.length > 1; rig.rest()) rig.end(1, FINISHED);
  expect([...rig.model.values()].map((ids) => ids.length)).toEqual([100, 0, 0, 0]);
});
