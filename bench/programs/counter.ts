import { writeSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import { monotonicMs } from '../../src/protocol/clock.js';
import { TALLY_FD, type Tally } from '../job.js';

const SEND_AFTER_MS = 50;

/** One thread's tally. It reads the clock once in each turn of the event loop, and never for a record. */
export class Counter {
  readonly tally: Tally = {
    thread: threadId,
    count: 0,
    checksum: 0,
    firstAtMs: 0,
    lastAtMs: 0,
    firstCpuMicros: 0,
    lastCpuMicros: 0,
    latenciesMs: [],
    startsMs: [],
  };
  #started = false;
  #stampDue = false;
  #sendDue = false;

  constructor() {
    // A record that is handled again at the very end must not go unseen.
    process.on('exit', () => this.flush());
  }

  flush(): void {
    if (this.#sendDue) this.#send();
  }

  /** Before a record's work. */
  start(): void {
    if (this.#started) return;
    this.#started = true;
    this.tally.firstCpuMicros = cpuMicros();
    this.tally.firstAtMs = monotonicMs();
    this.#send();
  }

  finish(count: number): void {
    this.tally.count += count;
    if (!this.#stampDue) setImmediate(this.#stamp);
    this.#stampDue = true;
    if (this.#sendDue) return;
    this.#sendDue = true;
    setTimeout(this.#send, SEND_AFTER_MS);
  }

  readonly #stamp = (): void => {
    this.#stampDue = false;
    this.tally.lastAtMs = monotonicMs();
  };

  readonly #send = (): void => {
    this.#sendDue = false;
    if (this.#stampDue) this.tally.lastAtMs = monotonicMs();
    this.tally.lastCpuMicros = cpuMicros();
    writeSync(TALLY_FD, `${JSON.stringify(this.tally)}\n`);
    this.tally.latenciesMs.length = 0;
    this.tally.startsMs.length = 0;
    this.tally.calls?.splice(0);
  };
}

function cpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}
