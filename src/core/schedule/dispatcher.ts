import { NO_KEY } from '../../protocol/record-columns.js';
import { OVERDUE, QUEUED, RUNNING } from '../../protocol/board.js';
import { NONE } from '../../protocol/slab.js';
import { IntQueue } from '../common/int-queue.js';
import { LaneTable } from './lane-table.js';
import type { Untried } from '../failure/outage-evidence.js';
import type { Partition } from '../group/partition.js';
import type { CoreSettings } from '../common/ports.js';
import type { RecordBuffer } from '../records/record-buffer.js';
import type { RecordTable } from '../records/record-table.js';
import type { Seat } from './thread-queue.js';

/** How many records a partition admits before the next has its turn. */
const TURN_RECORDS = 64;
const MOST_ALLOWANCE = 2048;
/** A record that has waited this long in one thread may go to another that has nothing to start. */
const STEAL_AFTER_MS = 5;
const MOST_AVOIDED = 1024;

/**
 * Decides which lane goes to which thread, oldest work first. A lane that is with no thread is either in the ready
 * queue, or closed by a failure until `reopen`.
 */
export class Dispatcher {
  readonly lanes: LaneTable;
  /** By thread. A thread that is being replaced has none. */
  readonly seats: (Seat | undefined)[] = [];
  nowMs = 0;

  readonly #buffer: RecordBuffer;
  readonly #table: RecordTable;
  readonly #ordering: CoreSettings['ordering'];
  readonly #ready = new IntQueue();
  /** Lanes whose thread may have room for more of their records. */
  readonly #thirsty = new IntQueue();
  #living: Seat[] = [];
  #turn = 0;

  constructor(buffer: RecordBuffer, ordering: CoreSettings['ordering']) {
    this.#buffer = buffer;
    this.#table = buffer.table;
    this.#ordering = ordering;
    this.lanes = new LaneTable(buffer.table);
  }

  get living(): readonly Seat[] {
    return this.#living;
  }

  setSeat(thread: number, seat: Seat | undefined): void {
    this.seats[thread] = seat;
    this.#living = this.seats.filter((each) => each !== undefined);
  }

  /** Gives every thread what it wants. `metadataBytes` bounds how far a partition may run ahead of its commit point. */
  dispatch(partitions: readonly Partition[], metadataBytes: number): void {
    while (this.#thirsty.length > 0) this.#feed(this.#thirsty.shift());
    let seat = this.#hungriest();
    for (; seat && this.#ready.length > 0; seat = this.#hungriest()) {
      const lane = this.#ready.shift();
      this.place(lane, seat);
      this.#feed(lane);
    }
    for (let idle = 0; seat && idle < partitions.length;) {
      const partition = this.#nextTurn(partitions);
      let left = partition.tracker.admissible(TURN_RECORDS, metadataBytes);
      idle = left === 0 ? idle + 1 : 0;
      for (; seat && left > 0; seat = this.#hungriest()) {
        left -= this.#serve(seat, partition, Math.min(left, seat.helping));
      }
    }
  }

  /**
   * Sends a single record, and returns it or NONE. If `preferFresh`, its key has not failed, or else it is none to
   * `avoid`, as far as there is a choice. `random` picks among the lanes that wait, because bad records bunch together.
   */
  dispatchOne(
    partitions: readonly Partition[],
    metadataBytes: number,
    preferFresh: boolean,
    random = 0,
    avoid: (id: number) => boolean = () => false,
  ): number {
    const seat = this.#hungriest();
    if (!seat) return NONE;
    const ready = this.#ready;
    let lane = preferFresh || ready.length === 0 ? this.#admitNewLane(partitions, metadataBytes) : NONE;
    if (lane === NONE && ready.length > 0) {
      for (let turns = Math.floor(random * ready.length); turns > 0; turns--) ready.push(ready.shift());
      let turns = preferFresh ? Math.min(ready.length, MOST_AVOIDED) : 0;
      for (; turns > 0 && avoid(this.lanes.head[ready.peek()]); turns--) ready.push(ready.shift());
      lane = ready.shift();
    }
    if (lane === NONE) return NONE;
    this.place(lane, seat);
    return this.lanes.head[lane];
  }

  /** Sends the first record of a lane that is with no thread. */
  place(lane: number, seat: Seat): void {
    this.lanes.thread[lane] = seat.thread;
    seat.lanes++;
    this.#send(lane, this.lanes.head[lane], NONE, seat);
  }

  reopen(lane: number): void {
    this.#ready.push(lane);
  }

  /** Takes the first record off a lane that is with no thread, and lets the rest go on. */
  skip(lane: number): void {
    if (this.lanes.shift(lane)) this.#ready.push(lane);
  }

  /** A lane's first record has finished in this thread. */
  advance(id: number, seat: Seat): void {
    const { lanes } = this;
    const lane = this.#table.lane[id];
    this.#table.ticket[id] = NONE;
    this.#buffer.owners[id].busy--;
    if (--lanes.sent[lane] > 0) {
      lanes.shift(lane);
      if (lanes.depth[lane] > lanes.sent[lane]) this.#thirsty.push(lane);
      return;
    }
    seat.lanes--;
    lanes.thread[lane] = NONE;
    if (!lanes.shift(lane)) return;
    // It ran dry with records waiting, so send further ahead.
    lanes.allowance[lane] = Math.min(MOST_ALLOWANCE, 2 * lanes.allowance[lane]);
    this.#ready.push(lane);
  }

  /** A lane's first record came back unfinished. Nothing behind it will start, and the lane is closed. */
  close(id: number, seat: Seat): number {
    const lane = this.#table.lane[id];
    this.#table.ticket[id] = NONE;
    this.#buffer.owners[id].busy--;
    this.#takeBack(lane, id, 0, seat);
    return lane;
  }

  /** Takes back what has not started of a lane that is with a thread. True when that was all: it is then closed. */
  recall(lane: number): boolean {
    const { lanes } = this;
    const seat = this.seatOf(lane);
    let id = lanes.head[lane];
    for (let kept = 0, last = NONE; kept < lanes.sent[lane]; kept++, last = id, id = this.#table.nextInLane[id]) {
      if (!seat.recall(this.#table.ticket[id])) continue;
      lanes.lastSent[lane] = last;
      this.#takeBack(lane, id, kept, seat);
      return kept === 0;
    }
    return false;
  }

  /** Takes back all that has not started in a thread, for others to run. In quarantine that is only a suspect, which stays. */
  recallAll(seat: Seat): void {
    if (seat.reserved === 'quarantine') return;
    for (const ticket of seat.tickets(QUEUED)) {
      const id = seat.recordOf[ticket];
      if (id === NONE) continue;
      const lane = this.#table.lane[id];
      if (this.recall(lane)) this.#ready.push(lane);
    }
  }

  /** Takes a partition's records out of their lanes, but for those that have started. */
  withdraw(partitions: readonly Partition[]): void {
    const { lanes } = this;
    for (const { tracker } of partitions) {
      for (const id of tracker.ids()) {
        if (id === tracker.waiting) break;
        const lane = this.#table.lane[id];
        if (lane === NONE) continue;
        if (lanes.thread[lane] !== NONE) this.recall(lane);
        lanes.dropUnsent(lane);
      }
    }
    this.#ready.retain((lane) => lanes.depth[lane] > 0);
  }

  /** Moves lanes that wait in one thread to another that has free slots and nothing to start. */
  balance(): void {
    if (this.#living.length < 2 || !this.#living.some((seat) => seat.hungry && seat.lanes < seat.slots)) return;
    const waiting = this.#living.map((seat) => this.#waitingLanes(seat));
    this.#living.forEach((thief, index) => {
      if (waiting[index].length > 0) return;
      const longest = waiting.reduce((a, b) => (b.length > a.length ? b : a));
      for (let left = Math.ceil(longest.length / 2); left > 0 && thief.hungry && thief.lanes < thief.slots; left--) {
        const lane = longest.pop() ?? NONE;
        if (this.recall(lane)) this.place(lane, thief);
        this.#feed(lane);
      }
    });
  }

  /** Records that wait behind another of their lane are left out: they cannot start. */
  untried(partitions: readonly Partition[], metadataBytes: number, isTried: (id: number) => boolean): Untried {
    let waiting = this.#ready.length > 0 || partitions.some(({ tracker }) => tracker.admissible(1, metadataBytes) > 0);
    const startsMs: number[] = [];
    for (const seat of this.#living) {
      for (const ticket of seat.tickets(QUEUED, RUNNING, OVERDUE)) {
        const id = seat.recordOf[ticket];
        if (isTried(id)) continue;
        if (Atomics.load(seat.board.states, ticket) !== QUEUED) startsMs.push(seat.board.sinceMs[ticket]);
        else waiting ||= this.lanes.head[this.#table.lane[id]] === id;
      }
    }
    return { waiting, startsMs };
  }

  seatOf(lane: number): Seat {
    const seat = this.seats[this.lanes.thread[lane]];
    if (!seat) throw new Error(`lane ${lane} is with no thread`);
    return seat;
  }

  #waitingLanes(seat: Seat): number[] {
    if (seat.reserved === 'quarantine') return [];
    const { lane } = this.#table;
    return seat
      .tickets(QUEUED)
      .filter((ticket) => seat.board.sinceMs[ticket] <= this.nowMs - STEAL_AFTER_MS)
      .map((ticket) => seat.recordOf[ticket])
      .filter((id) => this.lanes.head[lane[id]] === id)
      .map((id) => lane[id]);
  }

  #hungriest(): Seat | undefined {
    const living = this.#living;
    let best: Seat | undefined;
    for (let i = 0; i < living.length; i++) {
      if (living[i].hungry && (best === undefined || living[i].load < best.load)) best = living[i];
    }
    return best;
  }

  #nextTurn(partitions: readonly Partition[]): Partition {
    this.#turn = (this.#turn + 1) % partitions.length;
    return partitions[this.#turn];
  }

  /** Admits up to `most` records, and gives their new lanes to this thread. Returns how many it admitted. */
  #serve(seat: Seat, partition: Partition, most: number): number {
    let admitted = 0;
    for (; admitted < most && seat.hungry; admitted++) {
      const lane = this.#admit(partition);
      if (this.lanes.depth[lane] > 1) this.#feed(lane);
      else this.place(lane, seat);
    }
    return admitted;
  }

  #admit(partition: Partition): number {
    const id = partition.tracker.admit();
    const key = this.#ordering === 'key' ? this.#table.hash[id] : this.#ordering === 'none' ? NO_KEY : 0;
    return this.lanes.append(id, partition.id, key);
  }

  #admitNewLane(partitions: readonly Partition[], metadataBytes: number): number {
    for (let tried = 0; tried < partitions.length; tried++) {
      const partition = this.#nextTurn(partitions);
      while (partition.tracker.admissible(1, metadataBytes) > 0) {
        const lane = this.#admit(partition);
        if (this.lanes.depth[lane] === 1) return lane;
      }
    }
    return NONE;
  }

  /** Sends a lane's next records ahead, so that a hot key pays no round trip. */
  #feed(lane: number): void {
    const { lanes } = this;
    if (lanes.thread[lane] === NONE) return;
    const seat = this.seatOf(lane);
    while (lanes.sent[lane] < Math.min(lanes.depth[lane], lanes.allowance[lane]) && seat.takesMoreAhead) {
      this.#send(lane, lanes.unsent(lane), this.#table.ticket[lanes.lastSent[lane]], seat);
    }
  }

  #send(lane: number, id: number, after: number, seat: Seat): void {
    const table = this.#table;
    const owner = this.#buffer.owners[id];
    table.ticket[id] = seat.send(id, after, table.attempts[id] + 1, owner.epoch, table.charge[id], this.nowMs);
    owner.busy++;
    this.lanes.sent[lane]++;
    this.lanes.lastSent[lane] = id;
  }

  /** Leaves the thread with the lane's first `kept` records; `first` is the one after those. */
  #takeBack(lane: number, first: number, kept: number, seat: Seat): void {
    const { lanes } = this;
    const { ticket, nextInLane } = this.#table;
    for (let id = first, left = lanes.sent[lane] - kept; left > 0; left--, id = nextInLane[id]) {
      if (ticket[id] === NONE) continue;
      seat.orphan(ticket[id]);
      ticket[id] = NONE;
      this.#buffer.owners[id].busy--;
    }
    lanes.sent[lane] = kept;
    if (kept > 0) return;
    lanes.thread[lane] = NONE;
    seat.lanes--;
  }
}
