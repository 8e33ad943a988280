import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Dispatcher } from '../../../src/core/schedule/dispatcher.js';
import { LaneRunner } from '../../../src/core/schedule/lane-runner.js';
import { LaneTable } from '../../../src/core/schedule/lane-table.js';
import { Partition } from '../../../src/core/group/partition.js';
import type { CoreSettings, ThreadsPort } from '../../../src/core/common/ports.js';
import { RecordBuffer } from '../../../src/core/records/record-buffer.js';
import { RecordTable } from '../../../src/core/records/record-table.js';
import { Seat } from '../../../src/core/schedule/thread-queue.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';
import { createRecordColumns, NO_KEY } from '../../../src/protocol/record-columns.js';
import { createBoard, FAILED, FINISHED, OUTCOME_BITS } from '../../../src/protocol/board.js';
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
      records.reserve(steps.length);
      steps.forEach(([kind, scope, hash, pick], id) => {
        if (kind === 'append') {
          const name = hash === NO_KEY ? `alone ${id}` : `${scope} ${hash}`;
          model.set(name, [...(model.get(name) ?? []), id]);
          lanes.append(id, scope, hash);
        } else if (model.size > 0) {
          const [name, ids] = [...model][pick % model.size];
          const lane = records.lane[ids[0]];
          const removed = ids.splice(0, kind === 'shift' ? 1 : ids.length);
          if (kind === 'shift') expect(lanes.shift(lane)).toBe(ids.length > 0);
          else lanes.dropUnsent(lane);
          expect(removed.every((each) => records.lane[each] === NONE)).toBe(true);
          if (ids.length === 0) model.delete(name);
        }
      });
      expect(lanes.count).toBe(model.size);
      for (const ids of model.values()) {
        const lane = records.lane[ids[0]];
        const found = [];
        for (let id = lanes.head[lane]; id !== NONE; id = records.nextInLane[id]) found.push(id);
        expect([found, lanes.depth[lane]]).toEqual([ids, ids.length]);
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
  #closed: number[] = [];
  #ordering: CoreSettings['ordering'];

  constructor(ordering: CoreSettings['ordering'], slots: number[], spareTickets: number) {
    this.#ordering = ordering;
    this.dispatcher = new Dispatcher(this.buffer, ordering);
    this.partitions = [0, 1].map((id) => {
      const partition = new Partition({ topic: 't', partition: id, id }, id, this.buffer.table, new TopicStats());
      partition.tracker.start(0, 0, []);
      return partition;
    });
    this.inboxes = slots.map(() => []);
    slots.forEach((count, thread) => this.#seat(thread, count, 3 * count + spareTickets));
  }

  add(partition: number, key: number) {
    const id = this.#names.length;
    const alone = this.#ordering === 'none' || (this.#ordering === 'key' && key === NO_KEY);
    const name = alone ? `alone ${id}` : this.#ordering === 'key' ? `${partition} ${key}` : `${partition}`;
    const batch = createRecordColumns(1);
    [batch.ids[0], batch.offsets[0], batch.hashes[0]] = [id, id, key];
    this.buffer.take(this.partitions[partition], batch, 1);
    this.#names.push(name);
    this.model.set(name, [...(this.model.get(name) ?? []), id]);
  }

  dispatch() {
    const { dispatcher } = this;
    dispatcher.nowMs += 5;
    for (const seat of dispatcher.living) {
      while (seat.unread() > 0) {
        const entry = seat.read();
        const outcome = entry % 2 ** OUTCOME_BITS;
        const id = seat.redeem(entry >> OUTCOME_BITS);
        if (id === NONE) continue;
        if (outcome === FINISHED) {
          dispatcher.advance(id, seat);
          this.buffer.owners[id].tracker.finish(id);
        } else {
          this.#closed.push(dispatcher.close(id, seat));
        }
      }
      seat.measure(dispatcher.nowMs);
    }
    dispatcher.dispatch(this.partitions, 4096);
    dispatcher.balance();
    for (const seat of dispatcher.living) seat.flush();
  }

  reopen() {
    for (const lane of this.#closed.splice(0)) this.dispatcher.reopen(lane);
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
      this.reopen();
      this.dispatch();
      this.inboxes.forEach((_, thread) => this.turn(thread));
    }
  }

  #seat(thread: number, slots: number, tickets: number) {
    const board = createBoard(tickets);
    const inbox = this.inboxes[thread];
    const records: number[] = [];
    board.leaseMs[0] = Infinity;
    const runner = new LaneRunner(board, slots, {
      nowMs: () => this.dispatcher.nowMs,
      start: (ticket) => {
        const id = records[ticket];
        expect(id, 'the oldest unfinished record of its key').toBe(this.model.get(this.#names[id])![0]);
        expect(this.running.some((other) => other.id === id)).toBe(false);
        this.running.push({ id, thread, settle: (outcome) => runner.settle(ticket, outcome) });
        expect(this.running.filter((each) => each.thread === thread).length).toBeLessThanOrEqual(slots);
      },
      discard: () => undefined,
      notify: () => undefined,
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
    this.dispatcher.setSeat(thread, new Seat(thread, slots, board, { send } as ThreadsPort));
  }
}

test.each(['key', 'partition', 'none'] as const)(
  'with ordering by %s, each record finishes once and in its turn, whatever fails or is recalled',
  (ordering) => {
    const kinds = ['add', 'add', 'dispatch', 'dispatch', 'turn', 'turn', 'finish', 'fail', 'reopen', 'recall', 'lease'];
    const steps = fc.array(fc.tuple(fc.constantFrom(...kinds), fc.nat(59)), { maxLength: 200, size: 'max' });
    const threads = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 3 });
    fc.assert(
      fc.property(threads, fc.constantFrom(1, 64), steps, (slots, spareTickets, all) => {
        const rig = new Rig(ordering, slots, spareTickets);
        for (const [kind, n] of all) {
          const seat = rig.dispatcher.living[n % slots.length];
          if (kind === 'add') rig.add(n % 2, (n % 5) - 1);
          if (kind === 'dispatch') rig.dispatch();
          if (kind === 'turn') rig.turn(seat.thread);
          if (kind === 'reopen') rig.reopen();
          if (kind === 'recall') rig.dispatcher.recallAll(seat);
          if (kind === 'lease') seat.board.leaseMs[0] = n < 15 ? -1 : Infinity;
          if ((kind === 'finish' || kind === 'fail') && rig.running.length > 0) {
            rig.end(n % rig.running.length, kind === 'fail' ? FAILED : FINISHED);
          }
        }
        for (const { board } of rig.dispatcher.living) board.leaseMs[0] = Infinity;
        for (rig.rest(); rig.running.length > 0; rig.rest()) while (rig.running.length > 0) rig.end(0, FINISHED);

        expect([...rig.model.values()].flat()).toEqual([]);
        expect(rig.dispatcher.lanes.count).toBe(0);
        for (const { tracker, busy } of rig.partitions) expect([tracker.unfinished, busy]).toEqual([0, 0]);
        for (const seat of rig.dispatcher.living)
          expect([seat.ticketsOut, seat.orphans, seat.lanes]).toEqual([0, 0, 0]);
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
