import { RetryLaterError } from '../src/handler/errors.js';
import type { Failure, FromThread, OutgoingRecord } from '../src/protocol/messages.js';

const MOST_RECORDS = 4096;
const MOST_BYTES = 4 * 1024 * 1024;

interface Letter {
  id: number;
  record: OutgoingRecord;
  bytes: number;
  done: (error?: Error) => void;
}

export function bytesOf({ key, value, headerBlock }: OutgoingRecord): number {
  return (key?.length ?? 0) + (value?.length ?? 0) + headerBlock.length;
}

/** Passes what handlers produce to the main thread, in order and in bulk. Past its bounds, they wait here. */
export class Sender {
  readonly #post: (message: FromThread) => void;
  readonly #waiting = new Set<Letter>();
  readonly #sent = new Map<number, Letter>();
  #sentBytes = 0;
  #lastId = 0;
  #flushDue = false;

  constructor(post: (message: FromThread) => void) {
    this.#post = post;
  }

  /** Returns a function that withdraws the record, if it has not left yet. */
  send(record: OutgoingRecord, done: (error?: Error) => void): () => void {
    const letter = { id: ++this.#lastId, record, bytes: bytesOf(record), done };
    this.#waiting.add(letter);
    if (!this.#flushDue) setImmediate(() => this.#flush());
    this.#flushDue = true;
    return () => this.#waiting.delete(letter);
  }

  acknowledge(results: readonly { id: number; failure?: Failure }[]): void {
    for (const { id, failure } of results) {
      const letter = this.#sent.get(id);
      if (!letter) continue;
      this.#sent.delete(id);
      this.#sentBytes -= letter.bytes;
      letter.done(failure && new (failure.kind === 'retry-later' ? RetryLaterError : Error)(failure.message));
    }
    this.#flush();
  }

  #flush(): void {
    this.#flushDue = false;
    const records: (OutgoingRecord & { id: number })[] = [];
    for (const letter of this.#waiting) {
      if (this.#sent.size >= MOST_RECORDS || this.#sentBytes >= MOST_BYTES) break;
      this.#waiting.delete(letter);
      this.#sent.set(letter.id, letter);
      this.#sentBytes += letter.bytes;
      records.push({ ...letter.record, id: letter.id });
    }
    if (records.length > 0) this.#post({ type: 'produce', records });
  }
}
