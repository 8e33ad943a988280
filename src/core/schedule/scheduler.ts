import { DUPLICATE, FAILED, OUTCOME_BITS, OVERDUE, RETURNED, RUNNING, type Board } from '../../protocol/board.js';
import type { AbortReason, Failure } from '../../protocol/messages.js';
import { NONE } from '../../protocol/slab.js';
import { Dispatcher } from './dispatcher.js';
import { OutageEvidence } from '../failure/outage-evidence.js';
import { Outage } from '../failure/outage.js';
import type { Partition } from '../group/partition.js';
import type { CoreSettings, Ports } from '../common/ports.js';
import { Quarantine } from '../failure/quarantine.js';
import type { RecordBuffer } from '../records/record-buffer.js';
import { Retries } from '../failure/retries.js';
import { Seat, slotsOf } from './thread-queue.js';
import type { Timers } from '../common/timers.js';
import { Watchdog } from '../failure/watchdog.js';

const BALANCE_INTERVAL_MS = 10;

/** Takes buffered records to their end: it hears what the threads did with each, and decides what follows. */
export class Work {
  readonly dispatcher: Dispatcher;
  readonly outage: Outage;
  readonly retries: Retries;

  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #buffer: RecordBuffer;
  readonly #evidence: OutageEvidence;
  readonly #quarantine: Quarantine;
  readonly #watchdog: Watchdog;
  #balancedAtMs = 0;

  constructor(settings: CoreSettings, ports: Ports, timers: Timers, buffer: RecordBuffer) {
    this.#settings = settings;
    this.#ports = ports;
    this.#buffer = buffer;
    this.dispatcher = new Dispatcher(buffer, settings.ordering);
    this.outage = new Outage(settings, () => ports.random());
    this.#evidence = new OutageEvidence(settings.concurrency);
    this.#quarantine = new Quarantine(this.dispatcher, buffer.table);
    this.#watchdog = new Watchdog(settings.handlerTimeoutMs, this.dispatcher, ports.threads);
    this.retries = new Retries(settings, ports, timers, buffer, this.outage, this.#evidence, {
      runAgain: (id) => this.#runAgain(id),
      deadLettered: (id) => {
        if (buffer.table.lane[id] !== NONE) this.dispatcher.skip(buffer.table.lane[id]);
        buffer.owners[id].stats.deadLettered++;
        this.#finish(id, buffer.owners[id]);
      },
      outageBegan: () => {
        for (const seat of this.dispatcher.living) this.dispatcher.recallAll(seat);
        ports.emit({ type: 'outage', active: true });
      },
    });
  }

  get busy(): boolean {
    return this.dispatcher.living.some((seat) => seat.lanes > 0);
  }

  threadUp(thread: number, board: Board): void {
    const slots = slotsOf(thread, this.#settings.threads, this.#settings.concurrency);
    const slabCharge = this.#settings.bufferBytes / this.#settings.concurrency;
    this.dispatcher.setSeat(thread, new Seat(thread, slots, board, this.#ports.threads, slabCharge));
  }

  /** The thread must have stopped, not just been told to. */
  threadDown(thread: number, failure: Failure): void {
    const seat = this.dispatcher.seats[thread];
    if (!seat) return;
    this.#collect(seat);
    const { states, sinceMs } = seat.board;
    const running = seat.tickets(RUNNING, OVERDUE).sort((a, b) => sinceMs[b] - sinceMs[a]);
    // A thread that fired a signal was listening, so the handlers that ignored it are the cause. Otherwise any might be.
    const overdue = seat.reserved === 'condemned' ? running.filter((ticket) => states[ticket] === OVERDUE) : [];
    const guilty = running.length === 1 ? running : overdue;
    this.#quarantine.recall(seat);
    this.dispatcher.recallAll(seat);

    const suspects: number[] = [];
    for (const ticket of running) {
      const id = this.#bringHome(seat.redeem(ticket), seat);
      if (id === NONE) continue;
      if (guilty.includes(ticket)) {
        if (states[ticket] !== OVERDUE) this.#quarantine.convict(id);
        this.retries.failed(id, failure, sinceMs[ticket]);
      } else if (guilty.length > 0) {
        this.#runAgain(id);
      } else {
        suspects.push(id);
      }
    }
    this.#quarantine.suspect(suspects);
    this.dispatcher.setSeat(thread, undefined);
  }

  collect(nowMs: number): void {
    this.dispatcher.nowMs = nowMs;
    for (const seat of this.dispatcher.living) {
      this.#collect(seat);
      seat.measure(nowMs);
    }
    this.#watchdog.check(nowMs);
  }

  dispatch(active: readonly Partition[], leaseUntilMs: number, metadataBytes: number): void {
    const { dispatcher, retries } = this;
    this.setLease(leaseUntilMs);
    retries.meet(active);
    this.#send(active, leaseUntilMs, metadataBytes);
    // Only after that is it known whether any record waits for a slot.
    if (!retries.troubled) return;
    const released = retries.review(dispatcher.nowMs, (isTried) => dispatcher.untried(active, metadataBytes, isTried));
    if (released) this.#send(active, leaseUntilMs, metadataBytes);
  }

  setLease(untilMs: number): void {
    for (const seat of this.dispatcher.living) seat.board.leaseMs[0] = untilMs;
  }

  flush(): void {
    for (const seat of this.dispatcher.living) seat.flush();
  }

  /** Nothing more of these partitions starts once this returns. They must not be active any more. */
  stop(partitions: readonly Partition[]): void {
    this.dispatcher.withdraw(partitions);
    this.#quarantine.retain((id) => this.#buffer.owners[id].state === 'active');
  }

  /** Stops counting completions, and fires the signals of what still runs. Returns how many that is. */
  seal(partitions: readonly Partition[], reason: AbortReason): number {
    const { ticket, lane } = this.#buffer.table;
    let running = 0;
    for (const partition of partitions) {
      if (partition.sealed) continue;
      partition.sealed = true;
      for (const id of partition.busy > 0 ? partition.tracker.ids() : []) {
        if (ticket[id] === NONE) continue;
        this.#ports.threads.abort(this.dispatcher.seatOf(lane[id]).thread, ticket[id], reason);
        running++;
      }
    }
    return running;
  }

  /** Frees a sealed partition's records. One that still runs is freed when it comes back. */
  discard(partition: Partition): void {
    for (const id of partition.tracker.ids()) {
      this.outage.ended(id, this.dispatcher.nowMs);
      if (this.#buffer.table.ticket[id] === NONE) this.#release(id);
      else this.retries.forget(id);
    }
    if (!this.outage.active || this.retries.troubled) return;
    // Every record that failed has left with its partition, so nothing is known to be wrong any more.
    this.outage.end();
    this.#ports.emit({ type: 'outage', active: false });
  }

  #send(active: readonly Partition[], leaseUntilMs: number, metadataBytes: number): void {
    const { dispatcher } = this;
    const { nowMs } = dispatcher;
    if (nowMs >= leaseUntilMs) return;
    this.#quarantine.step();
    if (this.outage.active) {
      this.outage.checkProbe(this.#buffer.table.ticket, nowMs);
      this.outage.probe(nowMs, (preferFresh) =>
        dispatcher.dispatchOne(active, metadataBytes, preferFresh, this.#ports.random(), (id) =>
          this.retries.likelyBad(id),
        ),
      );
      return;
    }
    dispatcher.dispatch(active, metadataBytes);
    if (nowMs - this.#balancedAtMs < BALANCE_INTERVAL_MS) return;
    this.#balancedAtMs = nowMs;
    dispatcher.balance();
  }

  #collect(seat: Seat): void {
    const { owners } = this.#buffer;
    for (let left = seat.unread(); left > 0; left--) {
      const entry = seat.read();
      const ticket = entry >> OUTCOME_BITS;
      const outcome = entry & ((1 << OUTCOME_BITS) - 1);
      const id = seat.redeem(ticket);
      if (id === NONE) continue;
      if (outcome === RETURNED) {
        this.#returned(id, seat);
        continue;
      }
      const owner = owners[id];
      owner.stats.observe(seat.board.durationsMs[ticket]);
      if (outcome === FAILED) {
        const failure = this.#ports.threads.takeFailure(seat.thread, ticket);
        if (this.#bringHome(id, seat) !== NONE) this.retries.failed(id, failure, seat.board.sinceMs[ticket]);
        continue;
      }
      this.dispatcher.advance(id, seat);
      if (owner.sealed) {
        if (owner.state === 'gone') this.#release(id);
        continue;
      }
      if (outcome === DUPLICATE) owner.stats.duplicate++;
      else owner.stats.processed++;
      this.#finish(id, owner);
      this.#evidence.succeeded(seat.board.sinceMs[ticket]);
      if (this.outage.succeeded(id)) {
        this.retries.hurry();
        this.#ports.emit({ type: 'outage', active: false });
      }
    }
  }

  #returned(id: number, seat: Seat): void {
    if (this.#bringHome(id, seat) !== NONE && !this.#quarantine.returned(id)) this.#runAgain(id);
  }

  /** Closes the lane of a record that came back unfinished. Returns the record, or NONE if it is no longer ours to run. */
  #bringHome(id: number, seat: Seat): number {
    const lane = this.dispatcher.close(id, seat);
    const owner = this.#buffer.owners[id];
    this.outage.ended(id, this.dispatcher.nowMs);
    if (owner.state === 'active') return id;
    this.dispatcher.skip(lane);
    if (owner.state === 'gone') this.#release(id);
    return NONE;
  }

  #runAgain(id: number): void {
    if (this.#quarantine.isGuilty(id)) this.#quarantine.suspect([id]);
    else this.dispatcher.reopen(this.#buffer.table.lane[id]);
  }

  #finish(id: number, owner: Partition): void {
    owner.tracker.finish(id);
    this.#release(id);
  }

  #release(id: number): void {
    this.retries.forget(id);
    this.#quarantine.forget(id);
    this.#buffer.release(id);
  }
}
