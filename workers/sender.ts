import { RetryLaterError } from '../src/handler/errors.js';
import type { Failure, FromThread } from '../src/protocol/messages.js';
import {
  recordsOf,
  SLAB_RECORDS,
  SlabWriter,
  type OutgoingSlab,
  type Sendable,
} from '../src/protocol/outgoing-slab.js';

const MOST_RECORDS = 4096;
/** With so many on their way, a thread has enough to do while they wait for fuller batches. */
const PATIENT_RECORDS = 1024;
const MOST_BYTES = 4 * 1024 * 1024;

/** Whoever waits for one record. */
export interface Receipt {
  /** Written by Sender. */
  number: number;
  settle(error?: Error): void;
}

/** One slab's records. Those that have settled or were withdrawn have no receipt. */
interface Load {
  id: number;
  receipts: (Receipt | undefined)[];
  left: number;
  bytes: number;
}

/** Passes what handlers produce to the main thread, in order and in bulk. Past its bounds, they wait here. */
export class Sender {
  readonly #post: (message: FromThread) => void;
  readonly #writer = new SlabWriter();
  #open: Load = { id: 0, receipts: [], left: 0, bytes: 0 };
  readonly #waiting = new Map<number, Load & { slab: OutgoingSlab }>();
  readonly #sent = new Map<number, Load>();
  #sentRecords = 0;
  #sentBytes = 0;
  #flushDue = false;

  constructor(post: (message: FromThread) => void) {
    this.#post = post;
  }

  /** The record is copied before this returns. */
  send(record: Sendable, receipt: Receipt): void {
    const open = this.#open;
    this.#writer.add(record);
    receipt.number = open.id * SLAB_RECORDS + open.left++;
    open.receipts.push(receipt);
    if (this.#writer.full) this.#flush();
    if (!this.#flushDue) setImmediate(this.#endTurn);
    this.#flushDue = true;
  }

  /** The record is not sent, unless it has left already. */
  withdraw({ number }: Receipt): void {
    const id = Math.floor(number / SLAB_RECORDS);
    if (id === this.#open.id) this.#close();
    const load = this.#waiting.get(id);
    if (!load) return;
    load.receipts[number % SLAB_RECORDS] = undefined;
    if (--load.left === 0) this.#waiting.delete(id);
  }

  acknowledge(written: Float64Array, failed: readonly [number: number, failure: Failure][]): void {
    for (let i = 0; i < written.length; i++) this.#settle(written[i]);
    for (const [number, { kind, message }] of failed)
      this.#settle(number, new (kind === 'retry-later' ? RetryLaterError : Error)(message));
    this.#postWaiting();
  }

  #settle(number: number, error?: Error): void {
    const id = Math.floor(number / SLAB_RECORDS);
    const place = number - id * SLAB_RECORDS;
    const load = this.#sent.get(id);
    const receipt = load?.receipts[place];
    if (!load || !receipt) return;
    load.receipts[place] = undefined;
    this.#sentRecords--;
    // In step, or one record for a broker that is away would hold its whole slab's room.
    const bytes = Math.floor(load.bytes / load.left--);
    load.bytes -= bytes;
    this.#sentBytes -= bytes;
    if (load.left === 0) this.#sent.delete(load.id);
    receipt.settle(error);
  }

  readonly #endTurn = (): void => {
    this.#flushDue = false;
    this.#flush();
  };

  #flush(): void {
    this.#close();
    this.#postWaiting();
  }

  #close(): void {
    const { id, receipts, left } = this.#open;
    if (left === 0) return;
    const slab = this.#writer.take();
    this.#waiting.set(id, { id, receipts, left, bytes: slab.bytes.length, slab });
    this.#open = { id: id + 1, receipts: [], left: 0, bytes: 0 };
  }

  #postWaiting(): void {
    for (const { id, receipts, left, bytes, slab } of this.#waiting.values()) {
      if (this.#sentRecords >= MOST_RECORDS || this.#sentBytes >= MOST_BYTES) break;
      if (left < slab.count) recordsOf(slab).forEach((record, i) => receipts[i] ?? record.strikeOut());
      this.#waiting.delete(id);
      this.#sent.set(id, { id, receipts, left, bytes });
      this.#sentRecords += left;
      this.#sentBytes += bytes;
      this.#post({ type: 'produce', id, slab: { ...slab, patient: this.#sentRecords >= PATIENT_RECORDS } });
    }
  }
}
