import { spawn, type ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { TALLY_FD, type Call, type Tally } from './job.js';

/** A contender that makes no progress for this long, or takes this long to stop, has failed. */
const PATIENCE_MS = 60_000;

/** A contender's process, and what it has reported. */
export class Contender {
  readonly latenciesMs: number[] = [];
  readonly startsMs: number[] = [];
  readonly calls: Call[] = [];
  readonly #tallies = new Map<number, Tally>();
  readonly #child: ChildProcess;
  readonly #exited: Promise<void>;
  #status: number | string | undefined;
  #output = '';
  #onNews: (() => void) | undefined;

  /** It inherits no KAFKA_* or KEYLANE_* variable. */
  constructor(args: readonly string[], env: Record<string, string>, program: string) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(KAFKA|KEYLANE)_/.test(name));
    const child = spawn(program, args, {
      env: { ...Object.fromEntries(inherited), ...env },
      stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    });
    this.#child = child;
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on('data', (chunk: Buffer) => (this.#output = (this.#output + chunk.toString()).slice(-2000)));
    }
    createInterface({ input: child.stdio[TALLY_FD] as Readable }).on('line', (line) => {
      const tally = JSON.parse(line) as Tally;
      this.#tallies.set(tally.thread, tally);
      for (const latencyMs of tally.latenciesMs) this.latenciesMs.push(latencyMs);
      for (const startMs of tally.startsMs) this.startsMs.push(startMs);
      for (const call of tally.calls ?? []) this.calls.push(call);
      this.#onNews?.();
    });
    this.#exited = new Promise((resolve) =>
      child.on('close', (code, signal) => {
        this.#status = code ?? signal ?? 'unknown';
        this.#onNews?.();
        resolve();
      }),
    );
  }

  get pid(): number {
    return this.#child.pid ?? NaN;
  }

  /** Its exit status or signal, once it has ended. */
  get status(): number | string | undefined {
    return this.#status;
  }

  get tallies(): Tally[] {
    return [...this.#tallies.values()];
  }

  get count(): number {
    return this.tallies.reduce((sum, { count }) => sum + count, 0);
  }

  /** From the start of its first record to the end of its last. */
  get spanMs(): number {
    const { tallies } = this;
    return Math.max(...tallies.map((t) => t.lastAtMs)) - Math.min(...tallies.map((t) => t.firstAtMs));
  }

  /** Over that span. */
  get cpuMicros(): number {
    const { tallies } = this;
    return Math.max(...tallies.map((t) => t.lastCpuMicros)) - Math.min(...tallies.map((t) => t.firstCpuMicros));
  }

  throwIfExited(): void {
    if (this.#status !== undefined) throw this.#failure('it exited');
  }

  /** Resolves when its first record has started. */
  started(): Promise<void> {
    return this.#until(() => this.#tallies.size > 0, 'it started no record');
  }

  handled(count: number): Promise<void> {
    return this.#until(() => this.count >= count, `it did not get to ${count} records`);
  }

  /** Throws unless it stops cleanly. */
  async stop(): Promise<void> {
    await this.end();
    if (this.#status !== 0) throw this.#failure('it did not stop cleanly');
  }

  async end(): Promise<void> {
    this.#child.kill('SIGTERM');
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), PATIENCE_MS);
    await this.#exited;
    clearTimeout(timer);
  }

  async kill(): Promise<void> {
    this.throwIfExited();
    this.#child.kill('SIGKILL');
    await this.#exited;
  }

  async #until(condition: () => boolean, otherwise: string): Promise<void> {
    while (!condition()) {
      if (this.#status !== undefined) throw this.#failure(otherwise);
      await new Promise<void>((resolve, reject) => {
        const timer = setTimeout(() => reject(this.#failure(otherwise)), PATIENCE_MS);
        this.#onNews = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  }

  #failure(what: string): Error {
    const state = this.#status === undefined ? 'still running' : `exit status ${this.#status}`;
    return new Error(`${what} (${this.count} handled, ${state})\n${this.#output}`.trim());
  }
}
