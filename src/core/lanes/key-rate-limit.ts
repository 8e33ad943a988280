import { NO_KEY } from '../../protocol/record-columns.js';

/** A start that is this late keeps its place in the rhythm, so that timers do not lower the rate. */
const SLACK_MS = 5;

/** By partition id and then by the key's hash. */
type Times = Map<number, Map<number, number>>;

/** Spaces each key's starts evenly. A lane ends with its last record, so this goes by the key. */
export class KeyRateLimit {
  readonly #intervalMs: number;
  /** When each key may next start. A key is dropped with the older half, by when its time has passed. */
  #newer: Times = new Map();
  #older: Times = new Map();
  #turnsAtMs = 0;

  constructor(perSecond: number) {
    this.#intervalMs = 1000 / perSecond;
  }

  dueAtMs(scope: number, key: number): number {
    return this.#newer.get(scope)?.get(key) ?? this.#older.get(scope)?.get(key) ?? -Infinity;
  }

  /** Takes a call that has ended. Its own start counts, and not when it was sent, since a busy thread starts it late. */
  started(scope: number, key: number, atMs: number): void {
    if (key === NO_KEY) return;
    const dueAtMs = this.dueAtMs(scope, key);
    const keys = this.#newer.get(scope) ?? new Map<number, number>();
    this.#newer.set(scope, keys.set(key, (atMs - dueAtMs <= SLACK_MS ? dueAtMs : atMs) + this.#intervalMs));
  }

  expire(nowMs: number): void {
    if (nowMs < this.#turnsAtMs) return;
    this.#turnsAtMs = nowMs + this.#intervalMs + SLACK_MS;
    this.#older = this.#newer;
    this.#newer = new Map();
  }
}
