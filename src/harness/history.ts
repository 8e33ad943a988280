/** What workers did, as one file that all of them append to. Its order is the order in which things happened. */
import { closeSync, openSync, readSync, writeSync } from 'node:fs';
import type { TopicPartition } from '../protocol/messages.js';

export interface RecordEvent extends TopicPartition {
  type: 'start' | 'finish' | 'fail';
  member: string;
  thread: number;
  offset: number;
  /** Records that share it must run in order. Null for one that is unordered. */
  key: string | null;
  attempt: number;
}

export type Happening =
  | RecordEvent
  | { type: 'assigned' | 'revoked' | 'lost' | 'sought'; member: string; partitions: TopicPartition[] }
  | { type: 'died' | 'frozen'; member: string }
  /** Seen at the broker, at some time before this. */
  | ({ type: 'commit'; offset: number; metadata: string } & TopicPartition);

export type HistoryEvent = Happening & { atMs: number };

/** The clock of `atMs`, which all processes of one machine share. */
export function historyNowMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

export class HistoryFile {
  readonly path: string;
  readonly #fd: number;
  readonly #events: HistoryEvent[] = [];
  #readBytes = 0;
  #chunk: Buffer | undefined;

  constructor(path: string) {
    this.path = path;
    this.#fd = openSync(path, 'a+');
  }

  /** At once and in one write, so that kill -9 loses no line. */
  append(happening: Happening): void {
    writeSync(this.#fd, `${JSON.stringify({ ...happening, atMs: historyNowMs() })}\n`);
  }

  /** All events so far. It reads only what is new. */
  read(): readonly HistoryEvent[] {
    const chunk = (this.#chunk ??= Buffer.allocUnsafe(1024 * 1024));
    for (;;) {
      const read = readSync(this.#fd, chunk, 0, chunk.length, this.#readBytes);
      const end = chunk.subarray(0, read).lastIndexOf('\n');
      if (end < 0) return this.#events;
      // The kernel can stop a killed writer between two pages. Its half line then runs into the next.
      for (const line of chunk.toString('utf8', 0, end).split('\n')) {
        this.#events.push(JSON.parse(line.slice(line.lastIndexOf('{"type":'))) as HistoryEvent);
      }
      this.#readBytes += end + 1;
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
