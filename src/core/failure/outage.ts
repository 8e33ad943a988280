import { NONE } from '../../protocol/slab.js';
import { backoffMs, type RouteSettings } from '../common/index.js';

const SLOWEST_PROBE_MS = 5000;
/** A probe that hangs does not hold up the next for longer. */
const PROBE_PATIENCE_MS = 30_000;

/** Whether work is held for a dependency that is down, and the pace of the probes while it is. */
export class Outage {
  active = false;

  readonly #settings: RouteSettings;
  readonly #random: () => number;
  /** One, unless a slow one is still out. */
  readonly #out = new Set<number>();
  #probes = 0;
  #nextProbeMs = 0;

  constructor(settings: RouteSettings, random: () => number) {
    this.#settings = settings;
    this.#random = random;
  }

  begin(nowMs: number): void {
    this.active = true;
    this.#probes = 0;
    this.#wait(nowMs);
  }

  /** Only a probe ends an outage: a record that started before it proves nothing. True when it ends. */
  succeeded(id: number): boolean {
    if (!this.active || !this.#out.has(id)) return false;
    this.end();
    return true;
  }

  /** The record came back unfinished, or has left. */
  ended(id: number, nowMs: number): void {
    if (this.#out.delete(id)) this.#wait(nowMs);
  }

  /** A probe that was recalled before it started will never come back. */
  checkProbes(isInThread: (id: number) => boolean, nowMs: number): void {
    for (const id of this.#out) if (!isInThread(id)) this.ended(id, nowMs);
  }

  end(): void {
    this.#out.clear();
    this.active = false;
  }

  /** `send` returns the record that it sent, or NONE. Fresh keys and failed ones take turns. */
  probe(nowMs: number, send: (preferFresh: boolean) => number): void {
    if (nowMs < this.#nextProbeMs) return;
    const id = send(this.#probes % 2 === 0);
    if (id === NONE) return;
    this.#out.add(id);
    this.#probes++;
    this.#nextProbeMs = nowMs + PROBE_PATIENCE_MS;
  }

  #wait(nowMs: number): void {
    const { retryBackoffMs, retryBackoffMaxMs } = this.#settings;
    const mostMs = Math.min(retryBackoffMaxMs, SLOWEST_PROBE_MS);
    this.#nextProbeMs = nowMs + backoffMs(this.#probes + 1, retryBackoffMs, mostMs, this.#random());
  }
}
