import {
  OUTCOME_BITS,
  OVERDUE,
  phaseOf,
  QUEUED,
  RECALLED,
  RUN_WAITS,
  RUNNING,
  runState,
  type CallTable,
} from '../../protocol/call-table.js';
import type { AbortReason } from '../../protocol/messages.js';
import {
  ENTRY_AFTER,
  ENTRY_ATTEMPT,
  ENTRY_ASSIGNMENT,
  ENTRY_RECORD,
  ENTRY_TICKET,
  ENTRY_WORDS,
  NONE,
  type RunHead,
} from '../../protocol/slab.js';
import { invariant, type ThreadsPort } from '../common/index.js';

const SLAB_RECORDS = 1024;
const MOST_SLAB_CHARGE = 256 * 1024;
/** A thread is sent what it has been getting through in this time, beyond its slots. */
const LOOKAHEAD_MS = 20;
/** More would only push the tables out of the processor's cache. */
const MOST_LOOKAHEAD = 2048;
/** About what it takes to wake a thread. */
const WAKE_MS = 0.1;

const Use = { Free: 0, Call: 1, Run: 2, RecalledRun: 3 } as const;

/** How many of a route's calls a thread may run at once. Each route's odd slots begin at another thread. */
export function slotsOf(thread: number, threads: number, concurrency: number, route = 0): number {
  return Math.floor(concurrency / threads) + ((thread + route) % threads < concurrency % threads ? 1 : 0);
}

/** How many tickets a thread's call table needs. */
export function ticketsFor(slots: number): number {
  return 3 * slots + 3 * MOST_LOOKAHEAD;
}

/** What was running in a thread when it died, over all routes. */
export interface LastCalls {
  running: number;
  /** Those that ignored their timeout signal, in a thread that was being killed for that. */
  overdue: number;
}

/** One life of a thread, which the routes' queues share. */
export class SharedThread {
  readonly queues: ThreadQueue[] = [];
  /** How many of them have reserved it, or retired it for good. */
  reservations = 0;
  #lastCalls: LastCalls | undefined;

  /** Its lanes and its runs. */
  get work(): number {
    return this.queues.reduce((sum, queue) => sum + queue.work, 0);
  }

  /** Ask when it has died and every ring has been read. The answer stays, while the routes take their records back. */
  get lastCalls(): LastCalls {
    const count = (queues: ThreadQueue[], ...states: number[]): number =>
      queues.reduce((sum, queue) => sum + queue.tickets(...states).length, 0);
    const timedOut = this.queues.filter(({ reserved }) => reserved === 'timeout');
    return (this.#lastCalls ??= { running: count(this.queues, RUNNING, OVERDUE), overdue: count(timedOut, OVERDUE) });
  }
}

/** Where a queue is. */
export interface QueuePlace {
  thread: number;
  route: number;
  shared: SharedThread;
}

/**
 * What one route has sent to one living thread, and how much more it should. A call in it is known by a ticket. A batch
 * counts as one lane, and its first record stands for it.
 */
export class ThreadQueue {
  readonly thread: number;
  readonly route: number;
  readonly shared: SharedThread;
  readonly slots: number;
  readonly callTable: CallTable;
  /** By ticket. NONE when the ticket is free, or when its record was taken back and it has not come back yet. */
  readonly recordOf: Int32Array;
  /** Every ticket in use is below this. */
  ticketEnd = 0;
  ticketsOut = 0;
  /** Tickets that are out with no record. Many of them mark a thread that is not listening. */
  takenBack = 0;
  /** How many lanes it has. Written by Placement. */
  lanes = 0;
  /** How many runs it has, and the records that they were sent with. Their tickets have no record. */
  runs = 0;
  recordsInRuns = 0;
  /** The most that a slab's records may count for, unless they are a batch. */
  readonly slabCharge: number;
  /** How many lanes it should have. */
  targetLanes: number;
  /** Set while its thread takes no ordinary work of any route: it is about to be replaced, or runs suspects alone. */
  reserved: 'timeout' | 'quarantine' | undefined;

  readonly #threads: ThreadsPort;
  /** By ticket, what it is out for. */
  readonly #use: Uint8Array;
  #recalledRuns = 0;
  /** The last is the likeliest to be in the processor's cache. */
  readonly #freeRunSlots: number[];
  #cursor = 0;
  #read = 0;
  readonly #outbox: Int32Array;
  #outboxWords = 0;
  #outboxCharge = 0;
  #lookahead = 0;
  #measuredAtMs = 0;
  #readAtMeasure = 0;
  /** A moving mean. Until it is known, calls count as slow. */
  #callMs = 10 * WAKE_MS;

  /** A running record pins its slab in the thread, so `slabCharge` is what each slot may cost, in charged bytes. */
  constructor(
    place: QueuePlace,
    slots: number,
    callTable: CallTable,
    threads: ThreadsPort,
    slabCharge = MOST_SLAB_CHARGE,
  ) {
    this.slabCharge = Math.min(slabCharge, MOST_SLAB_CHARGE);
    this.thread = place.thread;
    this.route = place.route;
    this.shared = place.shared;
    this.shared.queues.push(this);
    this.slots = slots;
    this.callTable = callTable;
    this.targetLanes = slots;
    this.#threads = threads;
    this.recordOf = new Int32Array(callTable.states.length).fill(NONE);
    this.#use = new Uint8Array(callTable.states.length);
    this.#freeRunSlots = [...callTable.runTimesMs.keys()];
    this.#outbox = new Int32Array(Math.min(SLAB_RECORDS, callTable.states.length) * ENTRY_WORDS);
  }

  get wantsLanes(): boolean {
    return this.lanes < this.targetLanes && this.shared.reservations === 0 && this.ticketsOut < this.recordOf.length;
  }

  /** Records that are sent ahead leave enough tickets to fill every slot. */
  get takesMoreAhead(): boolean {
    return this.shared.reservations === 0 && this.ticketsOut < this.recordOf.length - this.slots;
  }

  get work(): number {
    return this.lanes + this.runs;
  }

  /** It takes ordinary work, and has answered each recalled run. A lane's recalled record is answered only in its turn. */
  get listens(): boolean {
    return this.slots > 0 && this.shared.reservations === 0 && this.#recalledRuns === 0;
  }

  get takesRun(): boolean {
    return this.listens && this.takesMoreAhead && this.#freeRunSlots.length > 0;
  }

  get mostRunCalls(): number {
    return this.callTable.runTimesMs[0].length / 2;
  }

  /** How many new lanes it takes in a row. Only a fast thread takes many: slow records are dealt out one by one. */
  get lanesPerTurn(): number {
    return 1 + (Math.max(0, this.targetLanes - this.slots) >> 5);
  }

  /** It is about to be woken, and will be through with one more call sooner than another thread could wake. */
  get takesOneMore(): boolean {
    const words = this.#outboxWords;
    return words > 0 && words * this.#callMs < WAKE_MS * ENTRY_WORDS && this.lanes < this.slots;
  }

  get load(): number {
    return (this.lanes + this.takenBack) / this.slots;
  }

  reserve(reason: ThreadQueue['reserved']): void {
    this.shared.reservations += Number(reason !== undefined) - Number(this.reserved !== undefined);
    this.reserved = reason;
  }

  retire(): void {
    this.shared.reservations++;
  }

  setLease(untilMs: number): void {
    this.callTable.leaseMs[0] = untilMs;
  }

  /** True when the thread may have kept an end to itself that is now waited for. */
  setAllSent(allSent: boolean): boolean {
    return Atomics.exchange(this.callTable.allSent, 0, Number(allSent)) === 1 && !allSent && this.unread() > 0;
  }

  noteCall(durationMs: number): void {
    this.#callMs += (durationMs - this.#callMs) / 16;
  }

  /** Puts a record in the next slab, and returns its ticket. */
  send(id: number, after: number, attempt: number, assignmentId: number, charge: number, nowMs: number): number {
    const ticket = this.#issue(id, nowMs);
    const outbox = this.#outbox;
    const at = this.#outboxWords;
    outbox[at + ENTRY_RECORD] = id;
    outbox[at + ENTRY_TICKET] = ticket;
    outbox[at + ENTRY_AFTER] = after;
    outbox[at + ENTRY_ATTEMPT] = attempt;
    outbox[at + ENTRY_ASSIGNMENT] = assignmentId;
    this.#outboxWords += ENTRY_WORDS;
    this.#outboxCharge += charge;
    if (this.#outboxWords === outbox.length || this.#outboxCharge >= this.slabCharge) this.flush();
    return ticket;
  }

  /** Sends a batch in a slab of its own, and returns its ticket. `entries` lack only that. */
  sendBatch(entries: Int32Array, nowMs: number): number {
    const ticket = this.#issue(entries[ENTRY_RECORD], nowMs);
    for (let at = 0; at < entries.length; at += ENTRY_WORDS) entries[at + ENTRY_TICKET] = ticket;
    this.#threads.send(this.thread, entries, this.route);
    return ticket;
  }

  /** A run starts when the run `after` has ended whole. */
  sendRun(entries: Int32Array, entryWords: number, assignmentId: number, after: number, nowMs: number): RunHead {
    const ticket = this.#issue(NONE, nowMs);
    const slot = this.#freeRunSlots.pop() ?? NONE;
    this.callTable.states[ticket] = runState(0, RUN_WAITS);
    this.#use[ticket] = Use.Run;
    this.runs++;
    this.recordsInRuns += entries.length / entryWords;
    const head = { entryWords, ticket, assignmentId, slot, after };
    this.#threads.send(this.thread, entries, this.route, head);
    return head;
  }

  isRun(ticket: number): boolean {
    return this.#use[ticket] === Use.Run;
  }

  stateOf(ticket: number): number {
    return Atomics.load(this.callTable.states, ticket);
  }

  /** Lets a run start no further call, even in a thread that is busy computing. Returns its last state as a run. */
  stopRun(ticket: number): number {
    for (;;) {
      const state = this.stateOf(ticket);
      const stopped = phaseOf(state) === RUN_WAITS ? RECALLED : RUNNING;
      if (Atomics.compareExchange(this.callTable.states, ticket, state, stopped) === state) return state;
    }
  }

  /** Its ticket is an ordinary one from now on: that of the call which has `id` first, or with NONE of no call. */
  endRun(ticket: number, slot: number, records: number, id: number): void {
    this.#use[ticket] = id === NONE ? Use.RecalledRun : Use.Call;
    this.#freeRunSlots.push(slot);
    this.runs--;
    this.recordsInRuns -= records;
    this.recordOf[ticket] = id;
    if (id !== NONE) return;
    this.takenBack++;
    this.#recalledRuns++;
  }

  abort(ticket: number, reason: AbortReason): void {
    this.#threads.abort(this.thread, ticket, reason, this.route);
  }

  flush(): void {
    if (this.#outboxWords > 0) this.#threads.send(this.thread, this.#outbox.subarray(0, this.#outboxWords), this.route);
    this.#outboxWords = 0;
    this.#outboxCharge = 0;
  }

  /** True when the record is sure never to start. It needs no answer, so it works on a thread that is busy computing. */
  recall(ticket: number): boolean {
    return Atomics.compareExchange(this.callTable.states, ticket, QUEUED, RECALLED) === QUEUED;
  }

  takeBack(ticket: number): void {
    this.recordOf[ticket] = NONE;
    this.takenBack++;
  }

  /** How many ring entries are waiting. */
  unread(): number {
    return (Atomics.load(this.callTable.written, 0) - this.#read) | 0;
  }

  read(): number {
    const entry = this.callTable.ring[this.#read & (this.callTable.ring.length - 1)];
    this.#read = (this.#read + 1) | 0;
    return entry;
  }

  /** Frees a ticket that came back, and returns its record or NONE. */
  freeTicket(ticket: number): number {
    const id = this.recordOf[ticket];
    if (id === NONE) this.takenBack--;
    this.recordOf[ticket] = NONE;
    if (this.#use[ticket] === Use.RecalledRun) this.#recalledRuns--;
    this.#use[ticket] = Use.Free;
    if (--this.ticketsOut === 0) this.ticketEnd = 0;
    return id;
  }

  /** The tickets that have a record, in one of these states. */
  tickets(...states: number[]): number[] {
    const found: number[] = [];
    for (let ticket = 0; ticket < this.ticketEnd; ticket++) {
      if (this.recordOf[ticket] !== NONE && states.includes(this.callTable.states[ticket])) found.push(ticket);
    }
    return found;
  }

  /** A ticket stays RUNNING until its outcome has been read, so those in the ring are left out. */
  running(): number[] {
    const started = this.tickets(RUNNING, OVERDUE);
    const { ring } = this.callTable;
    const ended = Array.from({ length: this.unread() }, (_, i) => ring[(this.#read + i) & (ring.length - 1)]);
    const over = new Set(ended.map((entry) => entry >> OUTCOME_BITS));
    return started.filter((ticket) => !over.has(ticket));
  }

  /** Fits its target to the thread's pace, so that a freed slot never waits for a round trip. */
  measure(nowMs: number): void {
    const elapsedMs = nowMs - this.#measuredAtMs;
    const done = (this.#read - this.#readAtMeasure) | 0;
    this.#lookahead = Math.max(this.#lookahead, (done * LOOKAHEAD_MS) / Math.max(elapsedMs, LOOKAHEAD_MS));
    if (elapsedMs >= LOOKAHEAD_MS) {
      this.#lookahead *= 0.9 ** (elapsedMs / LOOKAHEAD_MS);
      this.#measuredAtMs = nowMs;
      this.#readAtMeasure = this.#read;
    }
    this.targetLanes = this.slots === 0 ? 0 : this.slots + Math.min(MOST_LOOKAHEAD, Math.round(this.#lookahead));
  }

  /** In the place of `measure`. Calls that have had their token and pile up in a busy thread would start together. */
  boundUnstarted(most: number): void {
    this.targetLanes = Math.min(this.slots, this.lanes - this.tickets(QUEUED).length + most);
  }

  /** `calls` is how many the lanes take it to have. */
  audit(calls: number): void {
    let out = 0;
    let withRecord = 0;
    for (let ticket = 0; ticket < this.ticketEnd; ticket++) {
      if (this.#use[ticket] !== Use.Free) out++;
      if (this.recordOf[ticket] !== NONE) withRecord++;
    }
    const counted = out === this.ticketsOut && withRecord === calls && out === calls + this.takenBack + this.runs;
    invariant(counted, "a thread's tickets are miscounted", this.thread);
  }

  #issue(id: number, nowMs: number): number {
    const ticket = this.#nextTicket();
    this.recordOf[ticket] = id;
    this.callTable.states[ticket] = QUEUED;
    this.callTable.sinceMs[ticket] = nowMs;
    return ticket;
  }

  /** Tickets go round in order, so that the two threads do not fight over the call table's cache lines. */
  #nextTicket(): number {
    const use = this.#use;
    let ticket = this.#cursor;
    while (ticket < this.ticketEnd && use[ticket] !== Use.Free) ticket++;
    if (ticket >= this.ticketEnd) {
      const crowded = 2 * this.ticketsOut >= this.ticketEnd && this.ticketEnd < use.length;
      ticket = crowded ? this.ticketEnd++ : use.indexOf(Use.Free);
    }
    use[ticket] = Use.Call;
    this.#cursor = ticket + 1;
    this.ticketsOut++;
    return ticket;
  }
}
