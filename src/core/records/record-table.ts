import { grown } from '../common/grow.js';

/** What the core knows of each stored record, in columns by the record's id. An object a record would cost too much. */
export class RecordTable {
  offset = new Float64Array(0);
  timestamp = new Float64Array(0);
  hash = new Float64Array(0);
  /** What it counts for against the buffer. */
  charge = new Int32Array(0);
  /** Its unfinished neighbours in its partition, by offset. */
  previous = new Int32Array(0);
  next = new Int32Array(0);
  lane = new Int32Array(0);
  nextInLane = new Int32Array(0);
  /** NONE unless a thread has it. */
  ticket = new Int32Array(0);
  /** The attempts that it has been charged. */
  attempts = new Int32Array(0);

  reserve(id: number): void {
    if (id < this.offset.length) return;
    const length = Math.max(64, 2 * id);
    this.offset = grown(this.offset, length);
    this.timestamp = grown(this.timestamp, length);
    this.hash = grown(this.hash, length);
    this.charge = grown(this.charge, length);
    this.previous = grown(this.previous, length);
    this.next = grown(this.next, length);
    this.lane = grown(this.lane, length);
    this.nextInLane = grown(this.nextInLane, length);
    this.ticket = grown(this.ticket, length);
    this.attempts = grown(this.attempts, length);
  }
}
