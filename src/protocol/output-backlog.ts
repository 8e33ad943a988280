import { writeSync } from 'node:fs';
import { Turn } from './output-turns.js';

export const MOST_UNWRITTEN_BYTES = 8 * 1024 * 1024;
/** About what a waiting line takes beside its text. */
const LINE_BYTES = 128;

type Stream = NodeJS.WriteStream & { fd: number; _handle?: { setBlocking?(blocking: boolean): void } };

interface Line {
  bytes: Uint8Array;
  next?: Line;
}

/** What the main thread has yet to write to stdout or stderr. It never waits: when it is full, its oldest lines go. */
export class Backlog {
  readonly #stream: Stream;
  readonly #turns: Int32Array;
  readonly #countDropped: () => void;
  #first: Line | undefined;
  #last: Line | undefined;
  #bytes = 0;
  /** The line that is under way, which is never dropped, since the reader may have a part of it. */
  #current: { rest: Uint8Array; turn: Turn } | undefined;
  #unreported = 0;

  constructor(stream: Stream, turns: Int32Array, countDropped: () => void) {
    this.#stream = stream;
    this.#turns = turns;
    this.#countDropped = countDropped;
  }

  add(bytes: Uint8Array): void {
    while (this.#bytes + bytes.length > MOST_UNWRITTEN_BYTES && this.#shift()) {
      this.#unreported++;
      this.#countDropped();
    }
    const line = { bytes };
    if (this.#last) this.#last.next = line;
    else this.#first = line;
    this.#last = line;
    this.#bytes += bytes.length + LINE_BYTES;
  }

  /** Writes what the reader has room for. True when nothing is left. */
  write(): boolean {
    for (;;) {
      if (!this.#current) {
        const rest = this.#takeReport() ?? this.#shift();
        if (!rest) return true;
        this.#current = { rest, turn: new Turn(this.#turns) };
      }
      const current = this.#current;
      if (!current.turn.hasCome()) return false;
      current.rest = current.rest.subarray(this.#writeSome(current.rest));
      current.turn.keep();
      if (current.rest.length > 0) return false;
      current.turn.end();
      this.#current = undefined;
    }
  }

  #writeSome(bytes: Uint8Array): number {
    const { fd, isTTY, _handle: handle } = this.#stream;
    // Node has a terminal block, and a child process that inherits a pipe makes that block too. A file has no handle.
    handle?.setBlocking?.(false);
    try {
      return writeSync(fd, bytes);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return 0;
      this.#countDropped();
      return bytes.length;
    } finally {
      if (isTTY) handle?.setBlocking?.(true);
    }
  }

  #shift(): Uint8Array | undefined {
    const line = this.#first;
    if (!line) return undefined;
    this.#first = line.next;
    if (!line.next) this.#last = undefined;
    this.#bytes -= line.bytes.length + LINE_BYTES;
    return line.bytes;
  }

  /** A log line that stands where the dropped ones would. */
  #takeReport(): Uint8Array | undefined {
    const lines = this.#unreported;
    if (lines === 0) return undefined;
    this.#unreported = 0;
    const msg = 'Lines are missing here, because this output was read too slowly: check what reads it';
    const line = { level: 40, time: Date.now(), pid: process.pid, event: 'log-lines-dropped', lines, msg };
    return Buffer.from(`${JSON.stringify(line)}\n`);
  }
}
