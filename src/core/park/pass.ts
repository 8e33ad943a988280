import type { RecordColumns } from '../../protocol/record-columns.js';
import type { ParkedKey, Partition } from '../group/index.js';
import { chargeFor } from '../records/index.js';
import type { ParkingParts } from './host.js';

const ERROR_BACKOFF_MS = 1000;
/** A reader that brings nothing is started again. That wait doubles, so that a fetch that is merely slow gets through. */
const FIRST_SILENCE_MS = 5000;
const LONGEST_SILENCE_MS = 60_000;
const SMALLEST_RECORD_BYTES = 32;

/** The second reader's way through one partition. It serves every key that it has not passed yet. */
export class Pass {
  /** All from where it started up to here has been read. Undefined while it does not read. */
  position: number | undefined;
  /** After an error it does not start before this. */
  notBeforeMs = 0;
  /** Since when it has been asked for records and has brought none, and why, if that is known. */
  silentSinceMs: number | undefined;
  problem: string | undefined;
  /** The mean of what it last read. */
  recordBytes = SMALLEST_RECORD_BYTES;

  readonly #parts: ParkingParts;
  readonly #partition: Partition;
  readonly #columns: RecordColumns;
  /** The newest leader that the first reader had read from when this one started. */
  #leaderEpoch = -1;
  #heardAtMs = 0;
  #silences = 0;

  constructor(parts: ParkingParts, partition: Partition, columns: RecordColumns) {
    this.#parts = parts;
    this.#partition = partition;
    this.#columns = columns;
  }

  start(offset: number): void {
    const { ports, host } = this.#parts;
    const { topic, partition, tracker } = this.#partition;
    this.stop();
    this.#leaderEpoch = tracker.leaderEpochAt(tracker.next);
    ports.secondReader.start(this.#partition, offset);
    ports.emit({ type: 'rereading', topic, partition, offset });
    this.position = offset;
    this.#heardAtMs = host.nowMs;
  }

  stop(): void {
    if (this.position !== undefined) this.#parts.ports.secondReader.stop(this.#partition);
    this.position = undefined;
  }

  /** Nobody waits for it. */
  rest(): void {
    this.silentSinceMs = undefined;
    this.#heardAtMs = this.#parts.host.nowMs;
  }

  /**
   * Gives `served` their next records, and returns whether more are ready. None may be behind its position. A key for
   * which `took` says false is taken out of them.
   */
  read(served: Map<number, ParkedKey>, roomBytes: number, took: (key: ParkedKey, id: number) => boolean): boolean {
    const { ports, buffer, host } = this.#parts;
    const partition = this.#partition;
    const columns = this.#columns;
    // What it has fetched ahead may be an older leader's, in whose place the first reader has found other records.
    if (partition.tracker.leaderEpochAt(partition.tracker.next) > this.#leaderEpoch) {
      this.stop();
      return true;
    }
    const maxBytes = Math.ceil((roomBytes * this.recordBytes) / chargeFor(this.recordBytes));
    const { count, empty, position, topicId, error } = ports.secondReader.dequeue(partition, maxBytes, columns);
    const sameTopic = host.isSameTopic(partition, topicId);
    if (!sameTopic || this.#isRewritten(count, served)) {
      ports.kafka.release(columns.ids.subarray(0, count));
      this.#fail(sameTopic ? 'the log was truncated' : 'it has read another topic of the same name');
      return false;
    }
    const { fence } = partition.tracker.parked;
    let unwanted = 0;
    let bytes = 0;
    for (let place = 0; place < count; place++) {
      const key = served.get(columns.hashes[place]);
      const offset = columns.offsets[place];
      bytes += columns.sizes[place];
      if (!key || offset < key.readFrom || offset >= Math.min(key.readUntil, fence)) {
        columns.ids[unwanted++] = columns.ids[place];
        continue;
      }
      const id = buffer.takeParked(partition, key, columns, place);
      host.run(partition, id);
      if (!took(key, id)) served.delete(key.hash);
    }
    if (unwanted > 0) ports.kafka.release(columns.ids.subarray(0, unwanted));
    if (count > 0) this.recordBytes = bytes / count;
    partition.stats.reread += count;

    const reached = Math.max(position?.offset ?? 0, count > 0 ? columns.offsets[count - 1] + 1 : 0);
    this.#advance(Math.min(reached, fence), served);
    // What it has dropped must be read again.
    if (reached > fence) this.stop();
    if (error) {
      this.#fail(error.message);
      const { topic } = partition;
      // Retention and truncation put it out of range, and both are reported by what finds them.
      if (error.kind !== 'reset')
        ports.emit({ type: 'fetch-error', topic, partition: partition.partition, offset: lowest(served), error });
    }
    return !empty && !error;
  }

  /**
   * Whether it has read, in a stretch that was passed over, a record of a newer leader than was seen there. The first
   * reader will find where the log was truncated. Until then no key may run ahead into what was written since.
   */
  #isRewritten(count: number, served: ReadonlyMap<number, ParkedKey>): boolean {
    const { tracker } = this.#partition;
    const { offsets, leaderEpochs } = this.#columns;
    const top = Math.max(tracker.next, ...[...served.values()].map(({ readUntil }) => readUntil));
    const seenEpoch = tracker.leaderEpochAt(top);
    const last = offsets.subarray(0, count).findLastIndex((offset) => offset < top);
    return seenEpoch >= 0 && last >= 0 && leaderEpochs[last] > seenEpoch;
  }

  #advance(offset: number, served: ReadonlyMap<number, ParkedKey>): void {
    const { nowMs } = this.#parts.host;
    if (this.position !== undefined && offset > this.position) {
      this.position = offset;
      for (const key of served.values()) this.#partition.tracker.parked.skipTo(key, offset);
      this.problem = undefined;
      this.#silences = 0;
      return this.rest();
    }
    this.silentSinceMs ??= nowMs;
    if (nowMs - this.#heardAtMs < Math.min(LONGEST_SILENCE_MS, FIRST_SILENCE_MS * 2 ** this.#silences)) return;
    this.#silences++;
    this.stop();
  }

  #fail(problem: string): void {
    const { nowMs } = this.#parts.host;
    this.stop();
    this.problem = problem;
    this.silentSinceMs ??= nowMs;
    this.notBeforeMs = nowMs + ERROR_BACKOFF_MS;
  }
}

export function lowest(keys: ReadonlyMap<number, ParkedKey> | readonly ParkedKey[]): number {
  return Math.min(...[...keys.values()].map(({ readFrom }) => readFrom));
}
