import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { monotonicMs } from '../../src/protocol/clock.js';
import type { Figures } from '../results.js';
import { percentile } from '../statistics.js';

/** A mock on loopback that serves so many calls at once, and queues the rest in order. A call is a line, which it echoes. */
export class Dependency {
  readonly #serviceMs: number;
  readonly #server = createServer({ noDelay: true }, (socket) => this.#accept(socket));
  readonly #sockets = new Set<Socket>();
  readonly #queue: { socket: Socket; line: string; cameAtMs: number }[] = [];
  readonly #answers: { atMs: number; latencyMs: number }[] = [];
  #capacity: number;
  #serving = 0;

  constructor(capacity: number, serviceMs: number) {
    this.#capacity = capacity;
    this.#serviceMs = serviceMs;
  }

  /** Resolves with its port. */
  async listen(): Promise<number> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return (this.#server.address() as AddressInfo).port;
  }

  /** Calls that are being served finish. */
  resize(capacity: number): void {
    this.#capacity = capacity;
    this.#serve();
  }

  /** Of the calls answered in this time. Their latency includes the queue. */
  figuresBetween(fromMs: number, toMs: number): Figures {
    const latenciesMs = this.#answers
      .filter(({ atMs }) => atMs >= fromMs && atMs < toMs)
      .map(({ latencyMs }) => latencyMs);
    const seconds = (toMs - fromMs) / 1000;
    if (latenciesMs.length === 0) return { seconds, recordsPerSecond: 0 };
    return {
      seconds,
      recordsPerSecond: latenciesMs.length / seconds,
      latencyMeanMs: latenciesMs.reduce((sum, latencyMs) => sum + latencyMs) / latenciesMs.length,
      latencyP99Ms: percentile(latenciesMs, 99),
    };
  }

  async close(): Promise<void> {
    this.#queue.length = 0;
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#server.close(), 'close');
  }

  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    // A caller may go away with calls unanswered.
    socket.on('error', () => undefined);
    createInterface({ input: socket })
      .on('error', () => undefined)
      .on('line', (line) => {
        this.#queue.push({ socket, line, cameAtMs: monotonicMs() });
        this.#serve();
      });
  }

  #serve(): void {
    for (const { socket, line, cameAtMs } of this.#queue.splice(0, Math.max(0, this.#capacity - this.#serving))) {
      this.#serving++;
      setTimeout(() => {
        const atMs = monotonicMs();
        this.#answers.push({ atMs, latencyMs: atMs - cameAtMs });
        socket.write(`${line}\n`);
        this.#serving--;
        this.#serve();
      }, this.#serviceMs);
    }
  }
}
